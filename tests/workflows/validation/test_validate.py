import json

from benchmarks.harbor_shapes import GREETED, Shape, rewarding, write_task
from harness.errors import Exit
from harness.images.supply import RELAY_ENVIRONMENT
from harness.runs.settings import RunSettings
from harness.runs.store.run import Run, load_run
from harness.tasks.sets import load_set
from harness.tasks.task import TaskSet
from harness.workflows.validation.validate import validate, validation_of
from tests.projects import ADD, DOUBLE, NEW_TEST, sums_patch, with_tests, write_set
from tests.support import build_settings, harness


def ending_in(line):
    return {name: f"{text}    {line}\n" for name, text in NEW_TEST.items()}


def test_broken_and_already_passing_tasks_are_named(sums, tmp_path):
    planted = {
        "broken": {"patch": sums_patch("# no fix\n", fixed=False)},
        "passes": {"fail_to_pass": (ADD, DOUBLE), "pass_to_pass": ()},
        "never-held": {"pass_to_pass": (ADD,)},
    }
    tasks = [sums, *(sums.model_copy(update={"instance_id": name, **fields}) for name, fields in planted.items())]
    done = harness("validate", "--set", write_set(tmp_path / "s.jsonl", tasks), "--repeat", 1, "--out", tmp_path / "v")
    found = json.loads((tmp_path / "v/validation.json").read_text())
    assert (done.returncode, found["valid_ids"], list(found["broken"])) == (1, ["sums"], list(planted))
    assert f"with the gold patch: {ADD} is failing" in done.stdout
    assert f"with no patch: FAIL_TO_PASS {DOUBLE} is passing" in done.stdout
    assert found["no_proof"] == {} and "1 of the 1 allow proof" in done.stdout
    harness("eval", "--set", tmp_path / "s.jsonl", "--predictions", "gold", "--out", tmp_path / "run")
    report = harness("report", tmp_path / "run", "--validated", tmp_path / "v").stdout
    assert "75.0%" in report and "validated tasks only" in report
    run = load_run(tmp_path / "v")
    assert list(validation_of(Run(run.path, run.info, run.trials[1:])).unchecked) == ["sums"]


def test_a_task_with_no_gold_patch_is_unchecked(sums, tmp_path):
    tasks = TaskSet("s", (sums.model_copy(update={"patch": ""}),))
    _, found = validate(tasks, RunSettings(repeat=1, out=tmp_path / "v"))
    assert (found.unchecked, found.exit_status) == ({"sums": ["the task has no gold patch"]}, Exit.INCOMPLETE)


def test_a_harbor_task_with_no_solution_is_broken_only_if_it_needs_no_work(base_image, tmp_path):
    for name, test in {"unsolved": GREETED, "free": rewarding("true")}.items():
        write_task(tmp_path / "set" / name, Shape(test, solve=None), base_image, network="no-network")
    _, found = validate(load_set(tmp_path / "set"), RunSettings(repeat=1, out=tmp_path / "v"))
    assert found.unchecked == {"unsolved": ["the task has no solution/solve.sh"]}
    assert found.broken == {"free": ["with no work done: the reward is 1 (1 of 1 runs)"]}


def test_a_task_that_the_two_rules_read_differently_is_named(sums, tmp_path):
    twins = "\n\n@__import__('pytest').mark.parametrize('n', ['a 1', 'a 2'])\ndef test_twins(n):\n"
    twins += "    assert n == 'a 2'\n"
    tests = {name: text + twins + "\n\ndef test_ungraded():\n    assert 0\n" for name, text in NEW_TEST.items()}
    masked = {"instance_id": "masked", "pass_to_pass": ("tests/test_sums.py::test_twins[a",)}
    tasks = [
        with_tests(sums, NEW_TEST, command="python -m pytest -rA --color=yes tests", instance_id="coloured"),
        with_tests(sums, tests, command="python -m pytest -rfp tests", **masked),
    ]
    done = harness("validate", "--set", write_set(tmp_path / "s.jsonl", tasks), "--repeat", 1, "--out", tmp_path / "v")
    found = json.loads((tmp_path / "v/validation.json").read_text())
    assert "coloured" in found["valid_ids"] and "coloured: valid, but the rules differ" in done.stdout
    assert "not resolved by the leaderboard's rule" in found["rules_differ"]["coloured"][0]
    assert "only by the leaderboard's rule" in found["rules_differ"]["masked"][0]


def test_a_flaky_task_is_told_from_a_broken_one(sums, tmp_path):
    # Tosses can all fall alike, so a longer run follows. Thirty do once in 500 million times.
    task = with_tests(sums, ending_in("assert __import__('os').urandom(1)[0] % 2"))
    rows = write_set(tmp_path / "s.jsonl", [task])
    runs = (harness("validate", "--set", rows, "--repeat", count, "--out", tmp_path / "v") for count in (4, 12, 30))
    assert any(done.returncode == 1 and "sums: flaky" in done.stdout and ADD in done.stdout for done in runs)


def test_a_need_for_the_network_is_found_and_recorded(engine, sums, tmp_path):
    engine.images.build_environment(RELAY_ENVIRONMENT, build_settings())
    task = with_tests(sums, ending_in("__import__('socket').create_connection(('httpbin.org', 80))"))
    rows = write_set(tmp_path / "s.jsonl", [task])
    done = harness("validate", "--set", rows, "--repeat", 1, "--find-network", "--out", tmp_path / "v")
    assert done.returncode == 0 and "Need a network" in done.stdout
    assert load_set(str(rows)).tasks[0].hosts == ("httpbin.org",)
