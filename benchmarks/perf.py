"""Times ours, the official harness and the bare test commands on one set's gold patches, within one run.

The default rule and --leaderboard take turns: in a first run and in a warm one, and then on one task with ever more
FAIL_TO_PASS tests. Beside swebench, further predictions can be graded, and the two harnesses' verdicts are compared.

The images must be here. Tasks that need a network are left out. Run it on an idle machine.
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

from harness.grading.install.need import InstallNeed
from harness.grading.install.script import steps_script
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
from harness.tasks.formats.swebench import row_from_task
from harness.tasks.formats.swebench.eval_script import eval_script
from harness.tasks.sets import load_set

HARNESS = [sys.executable, "-m", "harness"]
OPEN_AT_ONCE = 50
TRIVIAL_TRIALS = 20
RULES = {"default": (), "--leaderboard": ("--leaderboard",)}
# The most that each ratio is meant to be.
TARGETS = {
    ("ours, first run, default", "test commands"): 1.3,
    ("ours, first run, --leaderboard", "test commands"): 1.2,
    ("ours, warm, default", "floor"): 1.25,
    ("ours, warm, --leaderboard", "floor"): 1.1,
    ("ours, warm, default", "ours, warm, --leaderboard"): 1.15,
}


def timed(command, **options):
    begun = time.monotonic()
    subprocess.run(list(map(str, command)), check=True, capture_output=True, **options)
    return time.monotonic() - begun


def ours(rows, folder, workers, *flags, predictions="gold", out=None, first=False):
    """A `first` run has an empty cache."""
    out = out or tempfile.mkdtemp(dir=folder)
    command = [*HARNESS, "eval", "--set", rows, "--predictions", predictions, "--workers", workers, "--out", out]
    cache = {"HARNESS_CACHE": tempfile.mkdtemp(dir=folder)} if first else {}
    seconds = timed([*command, *flags], env=os.environ | cache)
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
        rows = write_rows(folder / "many.jsonl", [task_with_many_tests(worker, count)])
        ours(rows, folder, 1, "--no-cache", "--warm")  # what is done once for a task is not counted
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


def peer(rows, folder, workers, predictions):
    """The seconds that swebench takes, and the ids that it resolves."""
    place, ids = Path(tempfile.mkdtemp(dir=folder)), {json.loads(row)["instance_id"] for row in rows.open()}
    if predictions != "gold":
        # It refuses predictions for tasks outside the set.
        with Path(predictions).open() as file:
            asked = [line for line in file if json.loads(line)["instance_id"] in ids]
        (predictions := place / "predictions.jsonl").write_text("".join(asked))
    options = ["-d", rows, "-p", predictions, "--max_workers", workers, "-id", place.name]
    seconds = timed([sys.executable, "-m", "swebench.harness.run_evaluation", *options], cwd=place)
    summary = json.loads(next(place.rglob(f"*.{place.name}.json")).read_text())
    return seconds, set(summary["resolved_ids"])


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
    if plan.build or not preparation.editable or preparation.build.inputs(task.gold):
        steps = (*plan.setup, *plan.build)
        box.exec(
            steps_script(preparation.shell, steps, InstallNeed(), install_may_fail=True, online=False), timeout=3600
        )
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
    _, one, more = (
        ours(rows, folder, 1, "--no-cache", "--no-warm", "--repeat", n)[0] for n in (1, 1, 1 + TRIVIAL_TRIALS)
    )
    plain = ["docker", "run", "--rm", "--pull=never", "--network=none", task.image, "true"]
    return (more - one) / TRIVIAL_TRIALS, statistics.mean(timed(plain) for _ in range(TRIVIAL_TRIALS))


def write_rows(path, tasks):
    path.write_text("".join(json.dumps(row_from_task(task)) + "\n" for task in tasks))
    return path


def remove_layers(worker, tasks):
    for task in tasks:
        worker.backend.images.remove(layer_name(task, worker.supply.present(task)))


def time_rules(worker, tasks, folder, workers, rounds, note):
    """Each round has the bare commands, and each rule's first and warm run. Copies of the tasks hold the layers."""
    copies = [task.model_copy(update={"instance_id": f"{task.instance_id}-warm"}) for task in tasks]
    rows, warm_rows = write_rows(folder / "tasks.jsonl", tasks), write_rows(folder / "warm.jsonl", copies)
    try:
        note("ours, making warm layers", *ours(warm_rows, folder, workers, "--warm"))
        for number in range(rounds):
            for rule, flags in in_turn(number):
                note(f"ours, first run, {rule}", *ours(rows, folder, workers, *flags, first=True))
            for name, seconds in zip(("test commands", "floor"), bare(worker, tasks, workers), strict=True):
                note(name, seconds)
            for rule, flags in in_turn(number):
                note(f"ours, warm, {rule}", *ours(warm_rows, folder, workers, "--no-cache", *flags))
        # By now more than one run has reached each verdict, so the cache serves it.
        note("ours, cached", *ours(warm_rows, folder, workers))
    finally:
        remove_layers(worker, copies)


def beside_peer(tasks, folder, workers, files, note):
    """Times a first run of each harness on each predictions file, and prints where their verdicts differ."""
    rows = write_rows(folder / "tasks.jsonl", tasks)
    for file in files:
        name, out = Path(file).stem, Path(tempfile.mkdtemp(dir=folder))
        note(f"ours, {name}", *ours(rows, folder, workers, predictions=file, out=out, first=True))
        seconds, resolved = peer(rows, folder, workers, file)
        note(f"swebench, {name}", seconds, f"{len(resolved)} resolved")
        for row in load_run(out).trials:
            theirs = row.instance_id in resolved
            if not row.resolved == row.leaderboard_resolved == theirs:
                print(
                    f"  {row.instance_id}: swebench {theirs}, leaderboard_resolved {row.leaderboard_resolved}, ", end=""
                )
                print(f"{row.status}: {row.note}")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3, help="of the floor and of each rule; the median counts")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth task")
    parser.add_argument("--tests", type=int, nargs="*", default=[100, 1000, 10_000], help="in the generated task")
    parser.add_argument("--predictions", type=os.path.abspath, nargs="*", default=[], help=".jsonl files for swebench")
    parser.add_argument("--no-peer", action="store_true", help="leave out swebench, which takes most of the time")
    return parser.parse_args()


def main():
    options = parse_options()
    workers, rounds, counts, taken = options.workers, options.rounds, sorted(set(options.tests)), {}
    files = [] if options.no_peer else ["gold", *options.predictions]

    def note(name, seconds, detail=""):
        taken.setdefault(name, []).append(seconds)
        print(f"{name:<32}{seconds:>9.2f} s  {detail}", flush=True)

    with tempfile.TemporaryDirectory() as scratch, open_worker(RunSettings()) as worker:
        folder, tasks = Path(scratch), []
        os.environ["HARNESS_CACHE"] = str(folder / "cache")
        for task in [task for task in load_set(options.set).tasks if not task.hosts][:: options.every]:
            with worker.image(task):
                tasks.append(task.model_copy(update={"image": worker.supply.name(task), "recipe": None}))
        # The harness starts with the longest, and the bare commands should not lose by their order.
        tasks.sort(key=lambda task: -len(task.pass_to_pass))
        remove_layers(worker, tasks)
        print(f"{len(tasks)} tasks, {workers} workers, {os.cpu_count()} cores, {worker.backend.name}")
        if rounds:
            time_rules(worker, tasks, folder, workers, rounds, note)
            for name, seconds in zip(("a trivial trial", "docker run true"), own_cost(tasks[0], folder), strict=True):
                note(name, seconds)
            time_many_tests(worker, folder, counts, rounds, note)
        beside_peer(tasks, folder, workers, files, note)
    for (above, below), most in TARGETS.items() if rounds else ():
        each = [one / other for one, other in zip(taken[above], taken[below], strict=True)]
        print(
            f"{above} / {below}: {statistics.median(each):.2f}, from {min(each):.2f} to {max(each):.2f} (aim: {most})"
        )
    for name in (Path(file).stem for file in files):
        print(f"swebench / ours, {name}: {taken[f'swebench, {name}'][0] / taken[f'ours, {name}'][0]:.2f}")
    if rounds:
        print_growth({name: statistics.median(seconds) for name, seconds in taken.items()}, counts)


if __name__ == "__main__":
    main()
