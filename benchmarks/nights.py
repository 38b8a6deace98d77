"""The error rates of a workspace's reference, by seeded simulation of whole months of nights.

    python -m benchmarks.nights [--workspaces 100] [--seed 1]

Every night goes through the gate's own choice of reference and its own check. Nobody accepts a night.
"""

import argparse
from pathlib import Path
from statistics import fmean, median

import numpy as np

from benchmarks.simulation import lowered, row, suite
from harness.analysis.checks import regression_check
from harness.analysis.scores import ArmScores
from harness.bench.reference import NightHistory
from harness.reports.blocks import terminal_table
from harness.runs.store.records import Arm, Rule, RunInfo, SetInfo, TaskInfo
from harness.runs.store.run import Run

NIGHTS = 30
DECLINE = 0.005


def failures(rng, tasks, trials, decline):
    """For each night after the first, whether it failed."""
    chances, history, failed = suite(rng, tasks), NightHistory(), []
    listed = SetInfo(name="simulated", hash="", tasks=[TaskInfo(instance_id=str(task)) for task in range(tasks)])
    info = RunInfo(set=listed, arms=[Arm(name="a", trials=trials)], rule=Rule(name="strict"))
    for number in range(NIGHTS + 1):
        verdicts = rng.random((tasks, trials)) < lowered(chances, number * decline)[:, None]
        rows = [row(task, *verdict) for task, own in enumerate(verdicts.tolist()) for verdict in enumerate(own, 1)]
        night = ArmScores(Run(Path(str(number)), info, rows), info.arms[0])
        comparison = history.compare(night)
        failed.append(bool(comparison and regression_check(comparison).fails))
        history.add(night, passed=not failed[-1])
    return failed[1:]


def figures(rng, tasks, trials, workspaces):
    steady = [fmean(failures(rng, tasks, trials, 0)) for _ in range(workspaces)]
    declining = (failures(rng, tasks, trials, DECLINE) for _ in range(workspaces))
    lost = [100 * DECLINE * ([*failed, True].index(True) + 1) for failed in declining]
    shares = (fmean(steady), median(steady), fmean(share > 0.25 for share in steady))
    return (f"{tasks} x {trials}", *(f"{share:.1%}" for share in shares), f"{median(lost):.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workspaces", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    generator = np.random.default_rng(options.seed)
    header = ("Suite", "False alarms", "Median workspace", "Workspaces over 25%", "Points lost before a decline fails")
    sizes = ((50, 1), (50, 3), (500, 1))
    print(terminal_table(header, [figures(generator, *size, options.workspaces) for size in sizes]))
