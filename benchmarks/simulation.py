"""The error rates of the gate, by seeded simulation, beside the figures that the methods were chosen for.

    python -m benchmarks.simulation [--replications 4000] [--seed 1]

A suite has 500 tasks, whose chances of passing are drawn from Beta(0.3, 0.2) anew in each replication.
A drop scales every chance alike. Exits 1 if a figure is further from its target than sampling error allows.
The rows on `--repeat` go through whole runs. The others call the statistics that a comparison calls, which is quicker.
"""

import argparse
import math
import sys
from functools import cache
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from harness.analysis.comparison import pair_up
from harness.analysis.scores import ArmScores
from harness.analysis.statistics.paired import (
    ALPHA,
    EARLY_ALPHA,
    FINAL_ALPHA,
    LOOKS,
    RERUNS,
    confirmed_worse,
    difference_interval,
    is_suspect,
    latest_look,
    regression_p,
)
from harness.analysis.statistics.power import detectable_drop
from harness.analysis.statistics.rates import rate_interval, rerun_spread
from harness.grading.status import Status
from harness.reports.blocks import terminal_table
from harness.runs.store.records import Arm, Rule, RunInfo, SetInfo, TaskInfo, TrialRecord
from harness.runs.store.run import Run

TASKS = 500
SHAPE = (0.3, 0.2)
MEAN = SHAPE[0] / sum(SHAPE)
TARGET_REPLICATIONS = 4000
BROKEN_TASKS, BROKEN_CHANCE = 10, 0.05
REPEAT, FLAKE = 5, 0.02


class Figure(NamedTuple):
    name: str
    values: list[float]
    target: str
    """As stated, so its last digit shows how it was rounded: "4.0%", "92% to 96%" or "1.26"."""

    @property
    def scale(self) -> int:
        return 100 if "%" in self.target else 1

    @property
    def mean(self) -> float:
        return fmean(self.values) * self.scale

    @property
    def error(self) -> float:
        return stdev(self.values) * self.scale / math.sqrt(len(self.values))

    @property
    def agrees(self) -> bool:
        """Within three standard errors, of both simulations, and the target's rounding."""
        ends = self.target.replace("%", "").split(" to ")
        spread = stdev(self.values) * self.scale
        if not spread:  # a rare event that never came
            share = min(float(ends[0]) / self.scale, 1)
            spread = math.sqrt(share * (1 - share)) * self.scale
        slack = 3 * spread * math.sqrt(1 / len(self.values) + 1 / TARGET_REPLICATIONS)
        slack += 0.5 * 10 ** -len(ends[0].partition(".")[2])
        return float(ends[0]) - slack <= self.mean <= float(ends[-1]) + slack


def suite(rng, tasks=TASKS):
    return rng.beta(*SHAPE, tasks)


def lowered(chances, drop):
    return chances * (1 - drop / chances.mean())


@cache
def attempts(passes, k):
    return (1,) * passes + (0,) * (k - passes)


def night(rng, before, after, k, old_k=None):
    """Each task's old and new scores."""
    old, new = rng.binomial(old_k or k, before).tolist(), rng.binomial(k, after).tolist()
    return [(attempts(was, old_k or k), attempts(now, k)) for was, now in zip(old, new, strict=True)]


def worse(pairs):
    return regression_p(pairs) <= ALPHA


def false_alarms(rng):
    for k, targets in (
        (1, ("100%", "40", "48%", "15%", "4.0%", "0.2%")),
        (3, ("100%", "27", "50%", "3%", "5.0%", "0.3%")),
    ):
        chances = suite(rng)
        pairs = night(rng, chances, chances, k)
        flips = sum(sum(old) > k / 2 > sum(new) for old, new in pairs)
        fall = sum(sum(old) - sum(new) for old, new in pairs)
        alarm = worse(pairs)
        seen = {
            "false alarms, some task went from pass to fail": flips > 0,
            "tasks that went from pass to fail": flips,
            "false alarms, the rate fell": fall > 0,
            "false alarms, the rate fell 2 points": fall * 50 >= TASKS * k,
            "false alarms, exact test": alarm,
            "false alarms, exact test and a rerun": alarm and worse(night(rng, chances, chances, k)),
        }
        yield from (
            (f"{name}, k={k}", value, target) for (name, value), target in zip(seen.items(), targets, strict=True)
        )


@cache
def row(task, number, resolved):
    status = Status.RESOLVED if resolved else Status.UNRESOLVED
    return TrialRecord(instance_id=str(task), arm="a", trial=number, status=status, resolved=resolved)


@cache
def plan():
    tasks = SetInfo(name="simulated", hash="", tasks=[TaskInfo(instance_id=str(task)) for task in range(TASKS)])
    return RunInfo(set=tasks, arms=[Arm(name="a", trials=REPEAT, repeat=REPEAT)], rule=Rule(name="strict"))


def regraded(rng, name, chances, flake):
    """A run that grades one patch for each task REPEAT times. A right patch fails with the chance `flake`."""
    verdicts = (rng.random(TASKS) < chances)[:, None] & (rng.random((TASKS, REPEAT)) >= flake)
    rows = [row(task, *verdict) for task, own in enumerate(verdicts.tolist()) for verdict in enumerate(own, 1)]
    return ArmScores(Run(Path(name), plan(), rows), plan().arms[0])


def repeats(rng):
    chances = suite(rng)
    old, new = (regraded(rng, name, chances, 0) for name in ("old", "new"))
    yield f"false alarms at --repeat {REPEAT}", pair_up([old], new).regressed, "4.0%"
    as_attempts = [(old.tasks[name].attempts[0], new.tasks[name].attempts[0]) for name in new.tasks]
    yield "the same, if each grading were an attempt", worse(as_attempts), "28%"
    old, new = (regraded(rng, name, chances, FLAKE) for name in ("old", "new"))
    yield f"false alarms at --repeat {REPEAT}, flaky tests", pair_up([old], new).regressed, "4% to 5%"


def power(rng):
    rows = ((1, 1, ("25%", "43%", "78%")), (3, 3, ("56%", "83%", "99%")), (3, 30, ("77%", "96%", "100%")))
    for k, old_k, targets in rows:
        for drop, target in zip((2, 3, 5), targets, strict=True):
            chances = suite(rng)
            pairs = night(rng, chances, lowered(chances, drop / 100), k, old_k)
            yield f"power, {drop} points, k={k} against {old_k}", worse(pairs), target


def detectable(rng):
    """A night with no change prints a drop, and then the agent falls by that much. Some small suites print none."""
    for tasks, noisy in ((TASKS, True), (50, True), (10, True), (50, False)):
        for k, old_k in ((1, 1), (3, 3), (1, 10), (3, 30)):
            chances = suite(rng, tasks) if noisy else suite(rng, tasks).round()
            if drop := detectable_drop(night(rng, chances, chances, k, old_k)):
                after = lowered(chances, min(drop, chances.mean()))
                name = f"power at the printed drop, {tasks} tasks{'' if noisy else ' with no noise'}"
                yield f"{name}, k={k} against {old_k}", worse(night(rng, chances, after, k, old_k)), "80% to 90%"


def coverage(rng):
    for tasks in (10, 50, 500):
        for k in (1, 3):
            chances = suite(rng, tasks)
            pairs = night(rng, chances, chances * 0.9, k)
            rate = rate_interval([fmean(old) for old, _ in pairs], [k] * tasks)
            # Ten single trials have only eleven outcomes. Wilson's interval covers 0.6 for 3 to 9 passes: 98.2%.
            expected = "98.2%" if tasks * k == 10 else "92% to 96%"
            yield f"coverage, {tasks} tasks, k={k}", rate.low <= MEAN <= rate.high, expected
            change = difference_interval([fmean(new) - fmean(old) for old, new in pairs])
            yield (
                f"coverage of the difference, {tasks} tasks, k={k}",
                change.low <= -0.1 * MEAN <= change.high,
                "94% to 100%",
            )
    pooled = rate_interval([score for old, _ in pairs for score in old], [1] * (tasks * k))
    yield "coverage if trials were pooled, k=3", pooled.low <= MEAN <= pooled.high, "79% to 81%"
    yield "spread of one rerun, in points", 100 * rerun_spread(old for old, _ in pairs) * math.sqrt(k), "1.26"


def shock(rng):
    """Each night, something shared moves the whole rate by a normal point."""
    chances = suite(rng)
    shocks = rng.normal(0, 0.01, 2)
    before, after = (lowered(chances, -s) if s < 0 else 1 - lowered(1 - chances, s) for s in shocks)
    yield "false alarms under a one-point shock, k=3", worse(night(rng, before, after, 3)), "16%"


def broken_tasks(rng):
    """Ten tasks that passed nine times in ten or more now pass one time in twenty."""
    before = suite(rng)
    broken = set(np.flatnonzero(before >= 0.9)[:BROKEN_TASKS].tolist())
    after = before.copy()
    after[list(broken)] = BROKEN_CHANCE
    suspects = np.flatnonzero([is_suspect(pair) for pair in night(rng, before, after, 3)])
    flagged = set(suspects[confirmed_worse(night(rng, before[suspects], after[suspects], RERUNS))].tolist())
    yield "broken tasks found by reruns", len(flagged & broken) / len(broken), "98%"
    yield "false flags a night", len(flagged - broken), "0.2"
    flagged = set(np.flatnonzero(confirmed_worse(night(rng, before, after, 3, 30))).tolist())
    yield "broken tasks found against 30 past trials", len(flagged & broken) / len(broken), "75%"


def stopping(rng):
    looks = [latest_look([place < TASKS * tenth / LOOKS for place in range(TASKS)]) for tenth in range(1, LOOKS)]
    chances = suite(rng)
    pairs = night(rng, chances, chances, 3)
    alarm = any(regression_p(pairs[:look]) <= EARLY_ALPHA for look in looks) or regression_p(pairs) <= FINAL_ALPHA
    yield "false alarms with early looks, k=3", alarm, "3.4%"
    pairs = night(rng, chances, lowered(chances, 0.1), 3)
    yield (
        "tasks run before a 10-point drop stops",
        next((n for n in looks if regression_p(pairs[:n]) <= EARLY_ALPHA), TASKS),
        "75 to 150",
    )


EXPERIMENTS = (false_alarms, power, detectable, coverage, shock, broken_tasks, stopping, repeats)


def simulate(replications, seed, experiments=EXPERIMENTS):
    figures = {}
    for experiment in experiments:
        rng = np.random.default_rng([seed, EXPERIMENTS.index(experiment)])
        for _ in range(replications):
            for name, value, target in experiment(rng):
                figures.setdefault(name, Figure(name, [], target)).values.append(float(value))
    return list(figures.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replications", type=int, default=TARGET_REPLICATIONS)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    results = simulate(options.replications, options.seed)
    rows = [(f.name, f"{f.mean:.2f}", f"{f.error:.2f}", f.target, "yes" if f.agrees else "NO") for f in results]
    print(terminal_table(("Figure", "Measured", "Standard error", "Target", "Agrees"), rows))
    sys.exit(not all(figure.agrees for figure in results))
