import json
import lzma
import random
import shutil

import pytest

from harness.bench.gate import gate_run
from harness.cli.results import import_
from harness.errors import Exit, InputError
from harness.runs.config import Config
from harness.runs.formats.registry import load_results
from harness.runs.store.run import load_run
from harness.runs.store.trajectories import read_trajectory
from harness.tasks.formats.demo import load_demo
from harness.tasks.task import Task, TaskSet
from harness.tasks.verification.reward import ByReward
from harness.workflows.results.compare import compare_runs
from harness.workflows.results.importing import Labels, import_run
from harness.workflows.results.rank import rank_runs
from harness.workflows.results.report import build_report
from tests.runs.formats.harbor_jobs import atif, trial, write_job
from tests.support import shared

VENDORS_KEY = "sk-ant-" + "x7Qm2Lp9Zr4Tk8Vb1Nc6Hd3J"


@pytest.fixture
def job(tmp_path):
    return tmp_path / "job"


@pytest.fixture
def imported(tmp_path):
    def run(*sources, spec=None, ids=()):
        import_run(sources, spec, tmp_path / "run", Labels(), ids=ids)
        return load_run(tmp_path / "run")

    return run


def statuses(run):
    return {(row.arm, row.instance_id, row.trial): str(row.status) for row in run.trials}


def harbor_set(*names):
    return TaskSet("shop", tuple(Task(instance_id=name, base_commit="", verification=ByReward()) for name in names))


@pytest.mark.parametrize(
    ("reward", "fault", "status", "credit"),
    [
        (1, None, "resolved", 1),
        (0, None, "unresolved", 0),
        (0.999, None, "unresolved", 0.999),
        ({"style": 1, "speed": 0.5}, None, "unresolved", 0.75),
        ({"reward": 1, "speed": 0}, None, "resolved", 1),
        (1, "AgentTimeoutError", "resolved", 1),
        (0, "AgentTimeoutError", "unresolved", 0),
        (0, "NonZeroAgentExitCodeError", "unresolved", 0),
        (0, "ContextWindowExceededError", "unresolved", 0),
        (None, "AgentTimeoutError", "infra_error", None),
        (None, None, "infra_error", None),
        ({}, None, "infra_error", None),
        (0, "ApiRateLimitError", "infra_error", None),
        (0, "AgentAuthenticationError", "infra_error", None),
        (0, "SomethingNewError", "infra_error", None),
        (None, "VerifierTimeoutError", "infra_error", None),
        (None, "RewardFileNotFoundError", "infra_error", None),
    ],
)
def test_only_the_agents_own_faults_count_against_it(job, reward, fault, status, credit):
    (row,) = load_results(write_job(job, [trial("a", reward, fault)])).trials
    assert (row.status, row.credit, row.leaderboard_resolved) == (status, credit, None)
    assert not fault or row.note.endswith(f"{fault}: no c")


@pytest.mark.parametrize(("output", "status"), [("API Error: 529 Overloaded", "infra_error"), ("Killed", "unresolved")])
def test_an_older_harbor_reports_an_outage_as_a_crash(job, output, status):
    message = f"Command failed (exit 1): agent 'mend the rate limit'\nstdout: {output}\nstderr: None"
    fault = {"exception_type": "NonZeroAgentExitCodeError", "exception_message": message}
    assert load_results(write_job(job, [trial("a", 0, exception_info=fault)])).trials[0].status == status


def test_an_import_brings_usage_and_evidence_without_secrets(job, imported, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", own := "9fK2mQ7xLp4Zr8Tb")
    steps = atif(
        [{"type": "text", "text": f"I see {VENDORS_KEY}"}, {"type": "image"}], continued_trajectory_ref="2.json"
    )
    call = {"tool_call_id": "1", "function_name": "login", "arguments": {"api_key": "b7Hq2Mx9Kd4Wz8Rt3Yp6"}}
    steps["steps"][1] |= {"tool_calls": [call], "observation": {"results": [{"content": None}, {"content": own}]}}
    files = {
        "agent/trajectory.json": steps,
        "agent/2.json": atif("Done", continued_trajectory_ref="trajectory.json"),
        "verifier/test-stdout.txt": f"1 failed with {own} and {VENDORS_KEY}",
    }
    usage = {"n_input_tokens": 100, "n_cache_tokens": 60, "n_output_tokens": 7, "cost_usd": 0.25}
    span = {"started_at": "2026-01-01T00:00:00Z", "finished_at": "2026-01-01T00:01:30"}
    write_job(job, [trial("a", {"reward": 0.5}, agent_result=usage, agent_execution=span, verifier=span)], files=files)
    run = imported(job / "result.json")
    (row,), (arm,) = run.trials, run.info.arms
    assert (run.info.rule.name, arm.name, arm.agent, arm.model) == ("reward", "terminus__m1", "terminus 2.0", "m1")
    assert (row.instance_id, row.rewards, row.tokens, row.cost, row.steps) == ("a", {"reward": 0.5}, 107, 0.25, 2)
    assert row.seconds == {"agent": 90, "test": 90}
    said = [event.text for event in read_trajectory(run.path / row.folder).events() if event.kind == "model"]
    assert said == ["I see [redacted]\n[image]", "Done"]
    assert (run.path / row.folder / "test_output.txt").read_text() == "1 failed with [redacted] and [redacted]"
    stored = "".join(file.read_text() for file in run.path.rglob("*") if file.is_file())
    assert not [secret for secret in (own, VENDORS_KEY, call["arguments"]["api_key"]) if secret in stored]


def test_a_link_or_a_damaged_trajectory_is_left_out_and_the_verdict_stands(job, imported, tmp_path):
    (tmp_path / "private").write_text("of the host")
    write_job(job, [result := trial("a", 1)], files={"agent/trajectory.json": '{"steps": [', "verifier/other": ""})
    (job / result["trial_name"] / "verifier/test-stdout.txt").symlink_to(tmp_path / "private")
    (row,) = imported(job).trials
    assert (row.resolved, row.steps, row.folder) == (True, None, None)


def test_a_task_with_steps_adds_them_up(job, imported):
    steps = [{"step_name": name, "agent_result": {"n_input_tokens": 5}} for name in ("two", "one")]
    broken = [steps[0] | {"exception_info": {"exception_type": "ApiOverloadedError"}}]
    files = {f"steps/{name}/agent/trajectory.json": atif(name) for name in ("one", "two")}
    run = imported(write_job(job, [trial("a", 1, step_results=steps), trial("b", 0, step_results=broken)], files=files))
    whole, cut = run.trials
    assert (whole.tokens, whole.steps, cut.resolved) == (10, 2, None)
    assert [step.message for step in read_trajectory(run.path / whole.folder).steps[1::2]] == ["two", "one"]


def test_agents_models_and_settings_are_arms_and_attempts_are_trials(job, imported):
    systems = [{"model": "m2"}, {"agent": "codex"}, {"settings": {"effort": "low"}}, {"settings": {"effort": "high"}}]
    starts = {0: "2026-01-02T00:00:00Z", 1: "2026-01-01T00:00:00Z"}
    write_job(job, [trial("a", reward, started_at=at, **system) for system in systems for reward, at in starts.items()])
    run = imported(job)
    names = [arm.name for arm in run.info.arms]
    assert [name.partition("-")[0] for name in names] == ["codex__m1", "terminus__m1", "terminus__m1", "terminus__m2"]
    assert statuses(run) == {(name, "a", n): end for name in names for n, end in [(1, "resolved"), (2, "unresolved")]}


def test_the_lock_names_what_an_unfinished_job_still_owes(job, imported):
    write_job(job, [trial("a", 1)], total=8)
    (job / "b__running").mkdir()
    agents = [{"name": name, "model_name": "lab/m1"} for name in ("terminus", "codex")]
    planned = [{"task": {"name": task}, "agent": agent} for task in ("a", "acme/b") for agent in agents] * 2
    (job / "lock.json").write_text(json.dumps({"trials": planned}))
    for run in (imported(job), load_results(job)):
        assert [(arm.name, arm.trials) for arm in run.info.arms] == [("codex__m1", 2), ("terminus__m1", 2)]
        assert ([task.instance_id for task in run.info.set.tasks], run.planned, run.ungraded) == (["a", "b"], 8, 7)


def test_no_unfinished_job_passes_for_a_whole_one(tmp_path):
    chance = random.Random(1)
    for number in range(60):
        attempts, tasks, models = (chance.randint(1, 3) for _ in range(3))
        planned = [
            trial(f"t{t}", 1, model=f"m{m}") for _ in range(attempts) for t in range(tasks) for m in range(models)
        ]
        ended = chance.sample(planned, chance.randint(1, len(planned)))
        job = write_job(tmp_path / str(number), ended, total=len(planned))
        if chance.random() < 0.5:
            (job / "config.json").write_text(json.dumps({"n_attempts": attempts}))
        run = load_results(job)
        assert run.planned - run.ungraded == len(ended)
        assert run.planned >= len(planned) and (run.ungraded > 0) == (len(ended) < len(planned))


def test_on_a_set_its_kind_decides_the_rule_and_a_task_that_the_job_lacks_is_ungraded(job, imported):
    demo = load_demo()
    first, second, *_ = demo.by_id
    write_job(job, [trial(first, 1), trial(second, 0.5)])
    run = imported(job, spec=harbor_set(first, second, "other"))
    assert (run.info.rule.name, run.ungraded) == ("reward", 1)
    assert [(row.credit, row.leaderboard_resolved) for row in run.trials] == [(1, None), (0.5, None), (None, None)]
    run = imported(job, spec=demo)
    assert (run.info.rule.name, run.ungraded) == ("as published", 6)
    assert [(row.credit, row.leaderboard_resolved) for row in run.trials[:2]] == [(1, True), (None, False)]
    assert statuses(imported(job, ids=[second])) == {("terminus__m1", second, 1): "unresolved"}


def test_jobs_are_reported_compared_gated_and_ranked_where_they_lie(tmp_path, imported):
    names = [f"t{number}" for number in range(12)]
    old = write_job(tmp_path / "old", [trial(name, 1) for name in names])
    new = write_job(tmp_path / "new", [trial(name, 0.25, model="m2") for name in names])
    assert "25.0%" in build_report(new).render("terminal")
    assert compare_runs([imported(old, spec=harbor_set(*names)).path], new).ids == sorted(names)
    assert gate_run(new, Config(), [old]).exit_status == Exit.FAILED
    assert gate_run(old, Config(), [new]).exit_status == Exit.DONE
    assert rank_runs([old, new]).complete

    edited = write_job(tmp_path / "edited", [trial(name, 1, task_checksum="other") for name in names])
    with pytest.raises(InputError, match="same id but other content"):
        compare_runs([old], edited)
    with pytest.raises(InputError, match="different versions of the task"):
        imported(old, edited)


def test_what_would_be_miscounted_is_refused(job, imported, tmp_path):
    write_job(job, [result := trial("a", 1)])
    with pytest.raises(InputError, match="named twice"):
        imported(job, job / "result.json")
    shutil.copytree(job / result["trial_name"], job / f"{result['trial_name']} copy")
    with pytest.raises(InputError, match="is there twice"):
        imported(job)
    with pytest.raises(InputError, match="two different tasks"):
        imported(write_job(tmp_path / "two", [trial("a", 1), trial("a", 0, task_checksum="other")]))
    with pytest.raises(InputError, match="no trial of this job has ended"):
        imported(write_job(tmp_path / "none", [], total=3))
    with pytest.raises(InputError, match="finite"):
        imported(write_job(tmp_path / "nan", [trial("a", float("nan"))]))
    (tmp_path / "verdicts.json").write_text('{"a": true}')
    with pytest.raises(InputError, match="give --set"):
        imported(tmp_path / "verdicts.json")
    with pytest.raises(InputError, match="not a Harbor job"):
        imported(tmp_path / "verdicts.json", spec=harbor_set("a"))


def test_the_command_needs_no_set(job, tmp_path, capfd):
    assert import_([write_job(job, [trial("a", 1), trial("b", 0)])], tmp_path / "run") == Exit.DONE
    assert "1 of 2" in capfd.readouterr().out


def test_real_results_read_alike_from_folders_a_list_and_the_summary(job, imported):
    listed, summary = (shared(f"data/formats/harbor-{name}") for name in ("trial-results.jsonl", "job-result.json"))
    results = [json.loads(line) for line in listed.read_text().splitlines()]
    rewards = {row.instance_id: row.rewards for row in imported(listed).trials if row.rewards}
    assert rewards == {result["task_name"]: result["verifier_result"]["rewards"] for result in results}

    alone = statuses(imported(summary))
    steps = lzma.decompress(shared("data/formats/atif/swe-agent-pydantic.json.xz").read_bytes()).decode()
    shutil.copy(summary, write_job(job, results[:3], files={"agent/trajectory.json": steps}) / "result.json")
    run = imported(job)
    assert statuses(run) == alone and list(alone.values()) == ["unresolved", "resolved", "unresolved"]
    assert (sum(row.tokens for row in run.trials), run.ungraded) == (711420 + 37587, 0)
    assert len(read_trajectory(run.path / run.trials[0].folder).steps) == len(json.loads(steps)["steps"])


def test_a_folder_of_jobs_is_answered_with_one_of_them(job):
    write_job(job, [trial("a", 1)])
    with pytest.raises(InputError, match=f"give one job, such as {job}"):
        load_results(job.parent)
