"""Times `harness report` on a made-up run of 500 tasks x 10 trials x 2 arms, and on one ten times as large.

python -m benchmarks.report                  every format, at both sizes
python -m benchmarks.report --picture FILE   draw the page of a made-up run instead (needs Chromium)
"""

import argparse
import json
import random
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.measure import measure
from harness.grading.status import Stage, Status
from harness.runs.store.records import Arm, EnvironmentInfo, Rule, RunInfo, SetInfo, TaskInfo, TrialRecord
from harness.runs.store.run import Run
from harness.sandbox.settings import Limits

FORMATS = ("terminal", "json", "markdown", "junit", "csv", "html")
REPOS = ("parser", "ledger", "router", "plotting", "scheduler", "units")
FAILURES = {
    Stage.NO_PATCH: (Status.EMPTY_PATCH, 2),
    Stage.DID_NOT_APPLY: (Status.PATCH_FAILED, 1),
    Stage.TESTS_DID_NOT_RUN: (Status.TIMEOUT, 1),
    Stage.BROKE_PASS_TO_PASS: (Status.UNRESOLVED, 3),
    Stage.FIXED_NONE: (Status.UNRESOLVED, 8),
    Stage.FIXED_SOME: (Status.UNRESOLVED, 4),
}


def made_up_run(path: Path, tasks: int, lift: float = 0.9, files: bool = True) -> None:
    """`lift` is how much better with_skill is than the baseline, in log odds."""
    world, luck = random.Random(7), random.Random(path.name)
    infos, trials = [], []
    for number in range(tasks):
        repo, ease = world.choice(REPOS), world.gauss(0.6, 3.5)
        difficulty = ("hard", "medium", "easy")[sum(ease + world.gauss(0, 3) > edge for edge in (-2, 2))]
        infos.append(
            TaskInfo(instance_id=f"example__{repo}-{1000 + number}", repo=f"example/{repo}", difficulty=difficulty)
        )
        for arm, odds in (("with_skill", ease + lift), ("baseline", ease)):
            chance = 1 / (1 + 2.718**-odds)
            trials += [made_up_trial(luck, infos[-1].instance_id, arm, k, chance) for k in range(1, 11)]
    arms = [
        Arm(name=name, model="made-up-model", agent="made-up-agent", trials=10) for name in ("with_skill", "baseline")
    ]
    info = RunInfo(
        kind="bench",
        set=SetInfo(name="made-up data", hash=f"{world.getrandbits(256):064x}", tasks=infos),
        arms=arms,
        environment=EnvironmentInfo(limits=Limits(), network="never"),
        rule=Rule(name="leaderboard", version=1),
    )
    Run(path, info, trials).save()
    for trial in trials if files else ():
        write_files(luck, path / trial.folder, trial)


def made_up_trial(luck: random.Random, task: str, arm: str, number: int, chance: float) -> TrialRecord:
    resolved = luck.random() < chance
    stage = Stage.RESOLVED if resolved else luck.choices(list(FAILURES), [w for _, w in FAILURES.values()])[0]
    status = Status.RESOLVED if resolved else FAILURES[stage][0]
    steps = round(luck.lognormvariate(3.1 if resolved else 3.5, 0.5))
    return TrialRecord(
        instance_id=task, arm=arm, trial=number, status=status, resolved=resolved, stage=stage,
        credit={Stage.RESOLVED: 1, Stage.FIXED_SOME: 0.5}.get(stage, 0),
        failed_tests=[f"tests/test_core.py::test_case_{luck.randrange(200)}"] * (status is Status.UNRESOLVED),
        seconds={"agent": steps * 3.1, "test": luck.uniform(2, 20)}, tokens=steps * 1900, cost=steps * 0.011,
        steps=steps, folder=f"trials/{arm}/{task}/{number}",
    )  # fmt: skip


def write_files(luck: random.Random, folder: Path, trial: TrialRecord) -> None:
    """A patch of 1.5 kB that no other trial shares, a log of 10 kB and a report of 7 kB."""
    passed = [f"tests/test_core.py::test_case_{number}" for number in range(200)]
    added = "".join(f"+    value_{luck.getrandbits(32):x} = normalise(items, {line})\n" for line in range(35))
    failures = "".join(
        f"____ {name.split('::')[1]} ____\nE   assert 1 == 2\nFAILED {name}\n" for name in trial.failed_tests
    )
    tests = {
        "FAIL_TO_PASS": {"success": [], "failure": trial.failed_tests},
        "PASS_TO_PASS": {"success": passed, "failure": []},
    }
    folder.mkdir(parents=True)
    (folder / "patch.diff").write_text(f"--- a/core.py\n+++ b/core.py\n@@ -1 +1,35 @@\n-    pass\n{added}")
    (folder / "test_output.txt").write_text(failures + "".join(f"PASSED {name}\n" for name in passed))
    (folder / "report.json").write_text(json.dumps({trial.instance_id: {"tests_status": tests}}))


def benchmark(scratch: Path) -> None:
    # Made in other processes, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        for tasks in (500, 5000):
            pool.submit(made_up_run, scratch / str(tasks), tasks).result()
    print("format     10,000 trials: wall  CPU   memory  output | 100,000 trials, as multiples: CPU  memory")
    for form in FORMATS:
        flags = "--format", form, "--out", scratch / "out"
        wall, cpu, memory = measure("report", scratch / "500", *flags)
        size = (scratch / "out").stat().st_size / 1e6
        _, more_cpu, more_memory = measure("report", scratch / "5000", *flags)
        small = f"{wall:.1f} s {cpu:.1f} s {memory:4.0f} MB {size:5.2f} MB"
        print(f"{form:24} {small} | {more_cpu / cpu:31.1f}x {more_memory / memory:6.1f}x", flush=True)


def picture(scratch: Path, file: Path) -> None:
    from playwright.sync_api import sync_playwright

    from harness.workflows.results.report import write_page

    for number, lift in enumerate((0.1, 0.5, 0.4, 1.0, 1.4), 1):
        made_up_run(scratch / f"iteration-{number}", 500, lift, files=False)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 1280, "height": 1004})
        page.goto(write_page(scratch / "iteration-5").as_uri())
        page.screenshot(path=file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--picture", type=Path)
    file = parser.parse_args().picture
    with tempfile.TemporaryDirectory() as folder:
        picture(Path(folder), file) if file else benchmark(Path(folder))
