import json

import pytest
from swebench.harness.utils import get_predictions_from_file

from harness.runs.config import load_config
from harness.runs.versions import versions_of
from tests.engines import eventually
from tests.model_server import KEY, SUBMIT, ModelServer, Say
from tests.projects import containers, recorded
from tests.support import ROOT, harness

USERS_EXAMPLE = {
    "skill_name": "sums",
    "skill_path": "./skill",
    "trials_per_eval": 2,
    "baseline_type": "no_skill",
    "previous_benchmark": None,
    "thresholds": {
        "min_pass_rate": 0.8,
        "max_avg_tokens": 100000,
        "max_avg_duration_seconds": 120,
        "min_improvement_ratio": 1.0,
    },
}


@pytest.mark.slow
def test_nights_with_mini_swe_agent_a_worse_model_and_an_outage(nightly):
    def model(call, able=True):
        fix = "sed -i 's/a - b/a + b/' sums.py" if able and "SKILL.md" in call.text else "true"
        return Say("Working.", SUBMIT if call.turn else fix)

    with ModelServer(model) as server:
        agent = {"type": "mini-swe-agent", "model": "openai/scripted", "base_url": f"{server.url}/v1"}
        nightly.configure(agent=agent | {"api_key_env": "SCRIPTED", "retries": 0}, keep_logs=1, **USERS_EXAMPLE)
        nightly.run()
        summary = nightly.read(1, "benchmark.json")["summary"]
        assert (summary["with_skill"]["pass_rate"], summary["baseline"]["pass_rate"]) == (1, 0)
        timings = [json.loads(path.read_text()) for path in nightly.iteration(1).glob("eval-*/*/timing.json")]
        assert len(timings) == 8 and sum(timing["total_tokens"] for timing in timings) == server.tokens
        assert nightly.read(1, "eval-sums-0/with_skill_2/grading.json")["pass_rate"] == 1
        assert "SKILL" not in (nightly.iteration(1) / "eval-sums-0/with_skill_1/patch.diff").read_text()

        server.calls.clear()
        server.script = lambda call: (len(server.calls) > 8 and server.down()) or model(call)
        nightly.run(status=3)
        missing = sum(row.status == "infra_error" for row in nightly.rows(2))
        assert 0 < missing < 8
        server.calls.clear()
        server.script = model
        server.up()
        assert "Iteration 2 vs 1" in nightly.run()
        assert len(server.calls) == 2 * missing

        server.script = lambda call: model(call, able="sums-0" in call.text)
        assert "sums-1" in nightly.run(status=1).partition("responsible")[2]
    assert [row["eval_id"] for row in nightly.read(3, "benchmark.json")["comparison"]["new_regressions"]] == ["sums-1"]
    assert not any(KEY.encode() in path.read_bytes() for path in nightly.folder.rglob("*") if path.is_file())
    assert [bool(list(nightly.iteration(n).rglob("test_output.txt"))) for n in (1, 2, 3)] == [False, False, True]
    assert harness("report", nightly.iteration(1)).returncode == 0

    harness("export", nightly.iteration(1), "--trial", 2, "--out", file := nightly.folder / "out.jsonl")
    rows = get_predictions_from_file(str(file), "", "")
    assert [(row["instance_id"], "a + b" in row["model_patch"]) for row in rows] == [("sums-0", True), ("sums-1", True)]


@pytest.mark.slow
def test_after_kill_9_no_finished_agent_is_paid_again(engine, nightly, started):
    nightly.configure(tasks=3, trials_per_eval=2, parallel=1)
    killed = started(*nightly.line, "--no-cache")
    # Between an agent's end and its grade.
    eventually(lambda: len(list(nightly.iteration(1).rglob("agent.json"))) > recorded(nightly.iteration(1)) >= 2)
    killed.kill()
    killed.wait()
    nightly.run("--no-cache")
    assert len(nightly.calls) == len(set(nightly.calls)) == 6
    assert [row.resolved for row in nightly.rows(1)] == [True] * 6 and containers(engine, killed.pid) == []


def test_a_crash_and_a_timeout_are_the_agents_own(nightly):
    nightly.agent(extra="__import__('time').sleep(60) if job.trial == 1 else 1 / 0")
    nightly.configure(
        tasks=1, trials_per_eval=2, agent={"type": "python", "path": "agent.py", "limits": {"seconds": 1}}
    )
    nightly.run()
    assert [(row.status, row.tokens) for row in nightly.rows(1)] == [("agent_failed", 100)] * 2
    assert [nightly.read(1, f"eval-sums-0/agent_{n}/timing.json")["timed_out"] for n in (1, 2)] == [True, False]


def test_the_runs_budget_stops_it_and_a_larger_one_resumes_it(nightly):
    nightly.agent(fixes="False")
    nightly.configure(tasks=9, sample={"size": 3, "seed": 1}, parallel=1, max_cost=2)
    assert "max_cost is reached" in nightly.run(status=3) and len(nightly.calls) == 2
    nightly.configure(tasks=9, sample={"size": 3, "seed": 1}, parallel=1, max_cost=5)
    nightly.run()
    assert len(nightly.calls) == len(nightly.rows(1)) == 3


@pytest.mark.parametrize(("fixes", "status"), [("False", 1), ("__import__('os').path.exists('{lucky}')", 0)])
@pytest.mark.slow
def test_a_regression_blocks_only_if_fresh_trials_confirm_it(nightly, fixes, status):
    nightly.configure(tasks=1, trials_per_eval=4)
    nightly.run()
    # The second agent is worse for good, or only until the suspects are run again.
    nightly.agent(fixes.format(lucky=nightly.iteration(2) / "confirm"))
    said = nightly.run("--confirm", status=status)
    assert len(nightly.calls) == 4 + 4 + 20
    assert ("1 confirmed" if status else "not confirmed") in said


def test_a_run_stops_once_its_threshold_is_out_of_reach(nightly):
    nightly.agent(fixes="False")
    nightly.configure(tasks=10, parallel=1, thresholds={"min_pass_rate": 0.85})
    nightly.run("--stop-early", status=1)
    assert len(nightly.calls) == 2 and nightly.read(1, "run.json")["stopped_early"]
    nightly.configure(tasks=10, reference="workspace/iteration-1")
    assert "cannot serve as a reference" in nightly.run(status=2)


@pytest.mark.slow
def test_a_run_stops_at_a_clear_regression(nightly):
    nightly.configure(tasks=4, trials_per_eval=4, fail_on_regression=True)
    nightly.run(status=3)
    nightly.agent(fixes="False")
    nightly.configure(tasks=4, trials_per_eval=4, fail_on_regression=True, parallel=1)
    nightly.run("--stop-early", status=1)
    assert len(nightly.rows(2)) == 8


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"agent": None}, "no `agent`"),
        ({"eval_set_path": None}, "eval_set_path"),
        ({"baseline_type": "agent"}, "baseline_agent"),
        ({"skill_name": "sums"}, "skill_path"),
        ({"skill_path": "nowhere"}, "nowhere"),
        ({"reference": "nowhere"}, "nowhere"),
        ({"previous_benchmark": "nowhere.json"}, "nowhere.json"),
        ({"trails": 3}, "unknown key"),
    ],
)
def test_a_bad_config_costs_nothing(nightly, fields, cause):
    nightly.configure(**fields)
    assert cause in nightly.run(status=2) and not nightly.calls and not nightly.iteration(1).exists()


@pytest.mark.parametrize(
    ("fields", "arms"),
    [
        ({}, {"agent": ("python", False)}),
        ({"skill_path": "skill", "baseline_type": "none"}, {"with_skill": ("python", True)}),
        (
            {"skill_path": "skill", "baseline_type": "previous_version", "baseline_skill_path": "skill"},
            {"with_skill": ("python", True), "baseline": ("python", True)},
        ),
        (
            {"baseline_type": "agent", "baseline_agent": {"type": "nothing"}},
            {"agent": ("python", False), "baseline": ("nothing", False)},
        ),
    ],
)
def test_the_arms_of_a_config(nightly, fields, arms):
    nightly.configure(**fields)
    found = versions_of(load_config(nightly.folder / "config.json"))
    assert {arm: (version.agent.type, bool(version.skill)) for arm, version in found.items()} == arms


def test_the_controls_and_the_bundled_config(nightly):
    nightly.configure(tasks=1, agent={"type": "gold"}, baseline_type="agent", baseline_agent={"type": "nothing"})
    nightly.run()
    assert [row.status for row in nightly.rows(1)] == ["resolved", "empty_patch"]
    assert list(versions_of(load_config(ROOT / "images/demo/nightly.json"))) == ["with_skill", "baseline"]
