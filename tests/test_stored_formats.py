"""What release 0.1.0 stored keeps opening. See fixtures/v1/README.md."""

import json
import shutil

import pytest

from harness.agents.record import AgentRecord
from harness.images.settings import read_lock
from harness.runs.store.run import load_run
from tests.support import ROOT, harness

NIGHT = "project/workspace/iteration-1"
UNFINISHED_NIGHT = "project/workspace/iteration-2"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures/v1", tmp_path / "v1")


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def statuses(run):
    return {(row["instance_id"], row["trial"]): row["status"] for row in lines(run / "trials.jsonl")}


def answer(stored, *args):
    done = harness(*args, "--json", cwd=stored)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("run", "tasks", "rate", "ungraded"),
    [
        ("eval", 3, 1.0, 0),
        ("repeat", 3, 0.0, 0),
        ("import", 3, 1.0, 0),
        ("shards/part-1", 2, 1.0, 0),
        (NIGHT, 2, 1.0, 0),
        (UNFINISHED_NIGHT, 2, 0.5, 3),
    ],
)
def test_each_run_is_reported_with_its_score(stored, run, tasks, rate, ungraded):
    (arm,) = answer(stored, "report", run)["arms"]
    assert (arm["score"]["tasks"], arm["score"]["rate"], arm["score"]["ungraded"]) == (tasks, rate, ungraded)


@pytest.mark.parametrize("run", ["repeat", NIGHT])
def test_the_page_is_made_again(stored, run):
    assert harness("report", run, "--out", "page.html", cwd=stored).returncode == 0
    assert "demo__plainly-3" in (stored / "page.html").read_text()


@pytest.mark.parametrize("old", ["eval", "import"])
def test_runs_are_compared(stored, old):
    comparison = answer(stored, "compare", old, "repeat")
    assert (comparison["difference"], len(comparison["lost"])) == (-1.0, 3)


def test_a_run_serves_as_a_reference(stored):
    gate = answer(stored, "gate", "repeat", "--against", "eval")
    assert not gate["passed"]
    assert [check["name"] for check in gate["checks"]] == ["no_regression"]


def test_a_night_is_gated(stored):
    shutil.copytree(stored / NIGHT, stored / "reference")
    assert harness("gate", NIGHT, "--against", "reference", cwd=stored).returncode == 0
    assert harness("gate", UNFINISHED_NIGHT, "--against", NIGHT, cwd=stored).returncode == 3


def test_a_night_is_aggregated_to_the_figures_that_it_stored(stored):
    before = json.loads((stored / NIGHT / "benchmark.json").read_text())["summary"]["with_skill"]
    after = answer(stored, "aggregate", NIGHT, "--skill-name", "nightly")["summary"]["with_skill"]
    assert {name: after[name] for name in before} == before
    assert (after["pass_rate"], after["avg_tokens"]) == (1.0, 100)


@pytest.mark.parametrize(("run", "pattern"), [("eval", "careful/*/patch.diff"), (NIGHT, "*/agent_1/patch.diff")])
def test_patches_are_exported(stored, run, pattern):
    assert harness("export", run, "--out", "patches.jsonl", cwd=stored).returncode == 0
    exported = sorted(row["model_patch"] for row in lines(stored / "patches.jsonl"))
    assert exported == sorted(path.read_text() for path in (stored / run).glob(pattern)) != []


@pytest.mark.parametrize("run", ["eval", "repeat", NIGHT])
def test_logs_are_regraded_to_the_same_verdicts(stored, run):
    done = harness("regrade", run, "--set", "demo", "--out", "again", cwd=stored)
    assert done.returncode == 0, done.stderr
    assert statuses(stored / "again") == statuses(stored / run)
    assert "0 verdict(s) changed" in done.stdout and not any(row.proved for row in load_run(stored / "again").trials)


@pytest.mark.parametrize("run", ["eval", "repeat", "import", NIGHT])
def test_rows_get_the_leaderboards_verdict_and_no_proof(stored, run):
    rows = load_run(stored / run).trials
    assert {(row.resolved, row.leaderboard_resolved, row.proved) for row in rows} == (
        {(False, False, None)} if run == "repeat" else {(True, True, False)}
    )


def test_a_night_that_put_machinery_back_has_no_verdict_by_the_leaderboards_rule(stored):
    file = stored / NIGHT / load_run(stored / NIGHT).trials[0].folder / "trial.json"
    trial = json.loads(file.read_text())
    trial["facts"]["scrutiny"]["undone"] = ["conftest.py"]
    file.write_text(json.dumps(trial))
    first, *others = load_run(stored / NIGHT).trials
    assert (first.resolved, first.leaderboard_resolved) == (True, None)
    assert {row.leaderboard_resolved for row in others} == {True}
    assert harness("regrade", NIGHT, "--set", "demo", "--out", "again", "--leaderboard", cwd=stored).returncode == 3


def test_a_run_by_the_old_default_is_compared_on_the_leaderboards_verdict(stored):
    assert answer(stored, "compare", "eval", NIGHT, "--shared-tasks")["compared_on"] == "leaderboard_resolved"


def test_shards_are_merged_into_the_whole_run(stored):
    done = harness("merge", "shards/part-1", "shards/part-2", "--out", "whole", cwd=stored)
    assert done.returncode == 0, done.stderr
    assert statuses(stored / "whole") == statuses(stored / "eval")
    assert harness("gate", "whole", "--against", "eval", cwd=stored).returncode == 0


def test_an_agents_record_keeps_its_cost(stored):
    work = json.loads((stored / NIGHT / "eval-demo__plainly-2/agent_1/agent.json").read_text())
    record = AgentRecord.model_validate(work["record"])
    assert (record.tokens, record.cost, record.known_cost) == (100, 0.01, 0.01)


def test_an_image_lock_is_read(stored):
    (pin,) = read_lock(stored / "images.lock.json").values()
    assert pin.id == json.loads((stored / "eval/run.json").read_text())["environment"]["images"]["demo__plainly-1"]
