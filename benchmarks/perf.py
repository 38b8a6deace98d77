"""Times ours, the official harness and the bare test commands on one set's gold patches, within one run.

The default rule and --leaderboard take turns, on the set and then on one task with ever more FAIL_TO_PASS tests.

Usage: python -m benchmarks.perf SET [--workers N] [--rounds N] [--tests N ...] [--no-peer]
The images must be here. Run it on an idle machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

from harness.grading.phases.apply import TreeEdit
from harness.grading.phases.preparation import prepare, stored_preparation
from harness.grading.phases.script import read_phases
from harness.grading.phases.shell import quietly
from harness.grading.phases.warming import layer_name
from harness.runs.settings import RunSettings
from harness.runs.store.run import load_run
from harness.runs.worker import open_worker
from harness.sandbox.settings import Limits
from harness.tasks.formats.demo import load_demo
from harness.tasks.formats.eval_script import eval_script
from harness.tasks.formats.swebench import row_from_task
from harness.tasks.sets import load_set

HARNESS = [sys.executable, "-m", "harness"]
OPEN_AT_ONCE = 50
TRIVIAL_TRIALS = 20
RULES = {"default": (), "--leaderboard": ("--leaderboard",)}
MOST_OVERHEAD = 1.15


def timed(command, cwd=None):
    begun = time.monotonic()
    subprocess.run(list(map(str, command)), cwd=cwd, check=True, capture_output=True)
    return time.monotonic() - begun


def ours(rows, folder, workers, *flags):
    out = tempfile.mkdtemp(dir=folder)
    seconds = timed(
        [*HARNESS, "eval", "--set", rows, "--predictions", "gold", "--workers", workers, "--out", out, *flags]
    )
    trials, phases = load_run(Path(out)).trials, Counter()
    for row in trials:
        phases.update(row.seconds)
    by_phase = ", ".join(f"{phase} {taken:.1f}" for phase, taken in phases.items())
    resolved, proved = sum(bool(row.resolved) for row in trials), sum(bool(row.proved) for row in trials)
    return seconds, f"{resolved} of {len(trials)} resolved, {proved} proved; {by_phase}"


def in_turn(round_number):
    """The rules, each of which leads in every other round, so that a drifting machine favours neither."""
    return list(RULES.items())[:: -1 if round_number % 2 else 1]


def new_file(path, lines):
    head = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n"
    return head + f"@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}\n" for line in lines)


def task_with_many_tests(worker, count):
    """In a demo image, with a function of its own for each FAIL_TO_PASS test."""
    demo, path = load_demo().tasks[0], "tests/test_many.py"
    with worker.image(demo):
        image = worker.supply.name(demo)
    tests = [line for n in range(count) for line in (f"def test_{n}():", f"    assert twice({n}) == {2 * n}")]
    test_patch = new_file(path, ["from twice import twice", *tests])
    # With -rA, pytest itself takes quadratic time.
    command = f"python -m pytest -rpfE {path}"
    fields = {
        "image": image,
        "recipe": None,
        "patch": new_file("twice.py", ["def twice(number):", "    return 2 * number"]),
        "test_patch": test_patch,
        "eval_script": eval_script(base_commit=demo.base_commit, test_patch=test_patch, test_command=command),
        "fail_to_pass": tuple(f"{path}::test_{n}" for n in range(count)),
        "pass_to_pass": (),
    }
    return demo.model_copy(update=fields)


def time_many_tests(worker, folder, counts, rounds, note):
    for count in counts:
        (rows := folder / "many.jsonl").write_text(json.dumps(row_from_task(task_with_many_tests(worker, count))))
        ours(rows, folder, 1, "--no-cache")  # what is done once for a task is not counted
        for number in range(rounds):
            for rule, flags in in_turn(number):
                note(f"{count:,} tests, {rule}", *ours(rows, folder, 1, "--no-cache", *flags))


def print_growth(middle, counts):
    """A cost that is linear in the tests is the same for each further test, however many there are."""
    default, official = ({count: middle[f"{count:,} tests, {rule}"] for count in counts} for rule in RULES)
    for count in counts:
        print(f"{count:,} tests, default / --leaderboard: {default[count] / official[count]:.2f}")
    for few, many in pairwise(counts):
        each = [1000 * (seconds[many] - seconds[few]) / (many - few) for seconds in (default, official)]
        print(
            f"{many / few:g} times the tests, from {few:,}: the default takes {default[many] / default[few]:.2f} times "
            f"as long. A further test takes {each[0]:.2f} ms, and {each[1]:.2f} ms with --leaderboard"
        )


def peer(rows, folder, workers):
    place = Path(tempfile.mkdtemp(dir=folder))
    options = ["-d", rows, "-p", "gold", "--max_workers", workers, "-id", f"perf-{os.getpid()}-{workers}"]
    seconds = timed([sys.executable, "-m", "swebench.harness.run_evaluation", *options], cwd=place)
    summary = json.loads(next(place.rglob("gold.*.json")).read_text())
    return seconds, f"{summary['resolved_instances']} of {summary['total_instances']} resolved"


def ready_box(worker, stack, task):
    """A running container with the patch and the tests in place, and the bare test command for it."""
    plan, image = read_phases(task), worker.supply.present(task)
    box = stack.enter_context(worker.backend.start(image, Limits(), lifetime=86_400))
    preparation = stored_preparation(task, image) or prepare(box, task, plan, image, 300, {})
    edit = TreeEdit(task.workdir)
    edit.run(plan.system_steps)
    edit.apply(task.gold, ())
    edit.place(plan.test_paths, preparation.tests)
    assert box.exec(edit.script, timeout=300, stdin=edit.stdin).ok
    if plan.build or not preparation.editable:
        box.exec("\n".join([preparation.shell, *plan.setup, *plan.build]), timeout=3600)
    return box, f"{quietly(preparation.shell)}\n{plan.tests}"


def bare(worker, tasks, workers):
    """The test commands alone, and then again with the bytecode that the first pass left."""
    totals = [0.0, 0.0]
    with ThreadPoolExecutor(workers) as pool:
        for start in range(0, len(tasks), OPEN_AT_ONCE):
            with ExitStack() as stack:
                batch = tasks[start : start + OPEN_AT_ONCE]
                boxes = list(pool.map(lambda task, stack=stack: ready_box(worker, stack, task), batch))
                for number in range(2):
                    begun = time.monotonic()
                    list(pool.map(lambda ready: ready[0].exec(ready[1], timeout=3600), boxes))
                    totals[number] += time.monotonic() - begun
    return totals


def own_cost(task, folder):
    """Seconds for one more trial whose test is `echo`, and for `docker run --rm IMAGE true`."""
    script = eval_script(
        base_commit=task.base_commit, test_patch="", test_command="echo PASSED it", workdir=task.workdir
    )
    fields = {
        "eval_script": script,
        "test_patch": "",
        "log_parser": "pytest",
        "FAIL_TO_PASS": ["it"],
        "PASS_TO_PASS": [],
    }
    (rows := folder / "trivial.jsonl").write_text(json.dumps(row_from_task(task) | fields))
    _, one, more = (ours(rows, folder, 1, "--no-cache", "--repeat", n)[0] for n in (1, 1, 1 + TRIVIAL_TRIALS))
    plain = ["docker", "run", "--rm", "--pull=never", "--network=none", task.image, "true"]
    return (more - one) / TRIVIAL_TRIALS, statistics.mean(timed(plain) for _ in range(TRIVIAL_TRIALS))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3, help="of the floor and of each rule; the median counts")
    parser.add_argument("--tests", type=int, nargs="*", default=[100, 1000, 10_000], help="in the generated task")
    parser.add_argument("--no-peer", action="store_true", help="leave out swebench, which takes most of the time")
    options = parser.parse_args()
    workers, counts, taken = options.workers, sorted(set(options.tests)), {}

    def note(name, seconds, detail=""):
        taken.setdefault(name, []).append(seconds)
        print(f"{name:<28}{seconds:>9.2f} s  {detail}", flush=True)

    with tempfile.TemporaryDirectory() as scratch, open_worker(RunSettings()) as worker:
        folder, tasks = Path(scratch), []
        os.environ["HARNESS_CACHE"] = str(folder / "cache")
        for task in load_set(options.set).tasks:
            with worker.image(task) as image:
                tasks.append(task.model_copy(update={"image": worker.supply.name(task), "recipe": None}))
            if worker.backend.image_id(layer := layer_name(task, image)):
                worker.backend.api.remove_image(layer)
        (rows := folder / "tasks.jsonl").write_text("".join(json.dumps(row_from_task(task)) + "\n" for task in tasks))
        print(f"{len(tasks)} tasks, {workers} workers, {os.cpu_count()} cores, {worker.backend.name}")
        note("ours, first run", *ours(rows, folder, workers))
        ours(rows, folder, workers, "--leaderboard")  # so that neither rule has first-time work in a timed round
        for number in range(options.rounds):
            for name, seconds in zip(("test commands", "floor"), bare(worker, tasks, workers), strict=True):
                note(name, seconds)
            for rule, flags in in_turn(number):
                note(f"ours, {rule}", *ours(rows, folder, workers, "--no-cache", *flags))
        # By now more than one run has reached each verdict, so the cache serves it.
        note("ours, cached", *ours(rows, folder, workers))
        for name, seconds in zip(("a trivial trial", "docker run true"), own_cost(tasks[0], folder), strict=True):
            note(name, seconds)
        time_many_tests(worker, folder, counts, options.rounds, note)
        note("harness --help", statistics.median(timed([*HARNESS, "--help"]) for _ in range(9)))
        peers = {f"swebench, {count} workers": count for count in (() if options.no_peer else (workers, 4 * workers))}
        for name, count in peers.items():
            note(name, *peer(rows, folder, count))
    middle = {name: statistics.median(seconds) for name, seconds in taken.items()}
    ratios = [("ours, default", "floor"), ("a trivial trial", "docker run true")]
    for above, below in ratios + [(name, own) for name in peers for own in ("ours, default", "ours, first run")]:
        print(f"{above} / {below}: {middle[above] / middle[below]:.2f}")
    overhead = middle["ours, default"] / middle["ours, --leaderboard"]
    print(f"ours, default / ours, --leaderboard: {overhead:.2f} (the target is at most {MOST_OVERHEAD})")
    print_growth(middle, counts)


if __name__ == "__main__":
    main()
