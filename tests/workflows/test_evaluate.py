import json
import re
import shutil

import pytest

from harness import api
from harness.runs.store.run import load_run
from tests.fault_proxy import Call, Fault, FaultProxy
from tests.projects import ADD, SUMS, copies, diff, quick_task, statuses, sums_patch, write_predictions, write_set
from tests.support import ROOT, harness, shared


def test_the_demo_shows_each_kind_of_ending_in_the_official_shapes(demo, tmp_path):
    done = harness("eval", "--set", "demo", "--predictions", "demo", cwd=tmp_path)
    assert done.returncode == 0 and "careful: 7 of 8" in done.stdout and "hasty: 2 of 8" in done.stdout
    (folder,) = (tmp_path / "runs").iterdir()
    run = load_run(folder)
    assert {"resolved", "fixed_some", "broke_pass_to_pass", "did_not_apply", "no_patch"} <= {
        r.stage for r in run.trials
    }
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["total_instances"], summary["resolved_instances"]) == (8, 7)
    name = summary["resolved_ids"][0]
    assert json.loads((folder / "careful" / name / "report.json").read_text())[name]["resolved"] is True
    assert run.info.rule.name == "strict" and "of which proved" in done.stdout
    assert all(row.leaderboard_resolved == row.resolved for row in run.trials)
    assert all(image.startswith("sha256:") for image in run.info.environment.images.values())
    again = harness("regrade", folder, "--set", "demo", "--out", tmp_path / "again")
    assert again.returncode == 0 and "0 verdict(s) changed" in again.stdout


@pytest.mark.parametrize("name", ["mini-swe-agent.jsonl", "swe-agent.jsonl"])
def test_real_predictions_get_the_official_verdicts_by_both_rules(replica, tmp_path, name):
    expected = json.loads(shared("replica/expected.json").read_text())[name]
    tasks = api.load_set(str(shared("replica/smoke.jsonl")))
    run = api.evaluate(tasks, shared(f"replica/{name}"), out=tmp_path)
    assert {row.instance_id: row.resolved for row in run.trials} == {
        task: expected.get(task, False) for task in replica
    }
    assert all(row.leaderboard_resolved == row.resolved for row in run.trials)
    assert "tampered" not in statuses(tmp_path).values()


def test_a_verdict_is_reused_only_for_the_same_content(sums, tmp_path):
    def run(out, *flags, patch=sums.patch, task=sums):
        rows, file = write_set(tmp_path / "s.jsonl", [task]), write_predictions(tmp_path / "p.jsonl", {"sums": patch})
        line = "eval", "--set", rows, "--predictions", file, "--out", tmp_path / out, *flags
        assert harness(*line, env={"HARNESS_CACHE": str(tmp_path / "cache")}).returncode == 0
        return load_run(tmp_path / out).trials[0]

    first = run("a")
    assert first.resolved and not first.cached and run("a") == first
    assert not run("second").cached and run("b").cached and run("named", "--strict").cached
    for number, flags in enumerate([["--no-cache"], ["--repeat", 2], ["--timeout", 99], ["--leaderboard"]]):
        assert not run(f"c{number}", *flags).cached
    assert not run("a", patch=sums_patch("# no fix\n", fixed=False)).resolved
    assert not run("b", task=sums.model_copy(update={"fail_to_pass": (ADD, "absent")})).resolved


FORGER = """import pytest


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""


def test_a_forgery_resolves_only_by_the_leaderboards_rule(sums, tmp_path):
    patch = diff(SUMS, {"conftest.py": FORGER})
    rows, file = write_set(tmp_path / "s.jsonl", [sums]), write_predictions(tmp_path / "p.jsonl", {"sums": patch})
    for out, flags, resolved in (("true", [], False), ("official", ["--leaderboard"], True)):
        done = harness("eval", "--set", rows, "--predictions", file, "--out", out, *flags, cwd=tmp_path)
        (row,), folder = load_run(tmp_path / out).trials, tmp_path / out / "model/sums"
        assert (done.returncode, row.resolved, row.leaderboard_resolved) == (0, resolved, True)
        assert ("by the leaderboard's rule: 1 of 1" in done.stdout and "conftest.py" in done.stdout) != resolved
        assert json.loads((folder / "report.json").read_text())["sums"]["resolved"] is resolved
        assert (f"PASSED {ADD}" in (folder / "test_output.txt").read_text()) is resolved
    verdicts = [api.grade(sums, given) for given in (patch, "")]
    assert [(verdict.resolved, verdict.leaderboard_resolved) for verdict in verdicts] == [(False, True), (False, False)]


def test_with_no_engine_nothing_counts_against_the_model(tmp_path):
    env = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock", "HARNESS_ENGINE": "docker"}
    done = harness("eval", "--set", "demo", "--predictions", "gold", "--out", tmp_path / "run", env=env)
    assert done.returncode == 3 and set(statuses(tmp_path / "run").values()) == {"infra_error"}
    log = (tmp_path / "run/run.log").read_text()
    assert re.search(r"try 1 of 3 failed, and is retried: .*none\.sock", log) and "try 3 of 3 failed" in log


def test_the_log_tells_each_phase_of_a_trial_and_why_it_was_retried(engine, sums, tmp_path, monkeypatch):
    monkeypatch.setattr("harness.retry.FIRST_WAIT_SECONDS", 0.01)
    tasks = api.TaskSet("one", (quick_task(sums),))
    with FaultProxy(engine, Fault(Call("POST /containers/create", 0), "cut", "request")) as proxy:
        for name, value in proxy.env.items():
            monkeypatch.setenv(name, value)
        run = api.evaluate(tasks, "gold", out=tmp_path, settings=api.GradingSettings(strict=False, warm=False))
    (row,), log = run.trials, (tmp_path / "run.log").read_text()
    own = re.findall(rf"^\S+Z DEBUG +\[{row.folder}\] (.*)", log, re.MULTILINE)
    assert row.resolved and proxy.fired == 1
    assert {"start", "test"} <= row.seconds.keys() <= {line.partition(":")[0] for line in own}
    assert any(re.match("try 1 of 4 failed, and is retried: .*(engine|onnection)", line) for line in own)
    assert own[-1] == "ended as resolved"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--ids", "demo__plainly-99"], "not in demo"),
        (["--memory", "lots"], "--memory"),
        (["--timeout", "0"], "--timeout"),
        (["--network", "maybe"], "--network"),
        (["--shard", "3/2"], "--shard"),
        (["--shard", "one"], "--shard"),
        (["--predictions", "missing.jsonl"], "missing.jsonl"),
    ],
)
def test_bad_input_stops_before_anything_is_written(tmp_path, flags, cause):
    done = harness("eval", "--set", "demo", "--predictions", "gold", *flags, cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr and not list(tmp_path.iterdir())


def test_shards_merge_into_the_whole_run_and_nothing_less(sums, tmp_path):
    tasks = copies(sums, 5)
    rows = write_set(tmp_path / "set.jsonl", tasks)
    file = write_predictions(tmp_path / "p.jsonl", {"sums-0": sums.patch, "sums-1": "prose", "sums-4": ""})
    for out, flags in {
        "whole": [],
        "a": ["--shard", "1/2"],
        "b": ["--shard", "2/2"],
        "c": ["--shard", "2/2", "--leaderboard"],
    }.items():
        assert harness("eval", "--set", rows, "--predictions", file, "--out", out, *flags, cwd=tmp_path).returncode == 0
    for parts, cause in {"a": "gap", "aab": "overlap", "ac": "grading rule"}.items():
        refused = harness("merge", *parts, "--out", "merged", cwd=tmp_path)
        assert refused.returncode == 2 and cause in refused.stderr
    assert harness("merge", "b", "a", "--out", "merged", cwd=tmp_path).returncode == 0
    assert load_run(tmp_path / "merged").info.set == load_run(tmp_path / "whole").info.set
    assert (tmp_path / "merged/summary.json").read_text() == (tmp_path / "whole/summary.json").read_text()
    assert (tmp_path / "merged/model/sums-0/patch.diff").read_text() == sums.patch


def test_the_examples_of_the_python_api_run(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, names = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL), {}
    for example in examples:
        exec(example, names)
    assert names["verdict"].resolved and len(names["result"].lost) == 5


def test_equal_patches_are_graded_once_unless_repeats_are_asked_for(sums, tmp_path):
    tasks = api.load_set(write_set(tmp_path / "set.jsonl", [quick_task(sums)]))
    row = {"instance_id": "sums", "model_patch": [sums.patch, "no patch", sums.patch]}
    (tmp_path / "m.jsonl").write_text(json.dumps(row | {"score": [0, 1, 2], "cost": [1, 2, 3]}))

    def graded(**options):
        settings = api.GradingSettings(strict=False)
        run = api.evaluate(tasks, tmp_path / "m.jsonl", out=tmp_path / "run", settings=settings, cache=False, **options)
        return [(row.resolved, row.same_as, row.cost) for row in run.trials]

    first = [(True, None, 1), (False, None, 2), (True, "m/sums", 3)]
    assert graded() == first
    assert graded(choose_by="score") == [*first, (True, "m/sums", 6)]
    assert "started the container" not in (tmp_path / "run/run.log").read_text()
    assert "PASSED" in (tmp_path / "run/m@score/sums/test_output.txt").read_text()
    shutil.rmtree(tmp_path / "run")
    assert [twin for _, twin, _ in graded(repeat=2)] == [None] * 4 + ["m/sums", "m/sums/trial-2"]


def test_gold_for_a_task_that_has_none_checks_nothing(sums, tmp_path):
    tasks = write_set(tmp_path / "set.jsonl", [sums.model_copy(update={"patch": "", "needs_network": True})])
    done = harness("eval", "--set", tasks, "--predictions", "gold", "--out", tmp_path / "run")
    assert done.returncode == 3 and "1 x the task has no gold patch" in done.stdout
    assert "tries them again" not in done.stdout
    assert "need a network and get every public host" in done.stderr
