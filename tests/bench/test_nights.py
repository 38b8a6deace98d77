"""Which night a run goes on with, what it pays for, and what it is held to."""

import json
import resource
import shutil
import signal
import subprocess
import time
import uuid

import pytest

from harness.agents.skill import load_skill
from harness.bench.night import Night
from harness.bench.plan import draw
from harness.bench.resume import drawn_before
from harness.runs.config import Sample
from harness.runs.store.run import load_run
from harness.runs.versions import load_version
from harness.tasks.task import TaskSet
from tests.analysis.made_up import save_run
from tests.engines import eventually
from tests.projects import containers, copies, write_set
from tests.support import HARNESS, ROOT, harness

OUTAGE = "if job.prompt.startswith('sums-1') and 'OUTAGE' in __import__('os').environ: raise {}('down')".format(
    "__import__('harness.errors').errors.InfraError"
)
PARSER = """
from outcomes import word
def parse_log_mine(log):
    return {line.split()[1]: word for line in log.splitlines() if line.startswith("PASSED ")}
"""


def unfinished(nightly, **fields):
    nightly.agent(extra=OUTAGE)
    nightly.configure(**fields)
    nightly.env["OUTAGE"] = "1"
    nightly.run(status=3)
    del nightly.env["OUTAGE"]


def test_a_config_that_states_nothing_only_measures_and_is_then_watched(nightly):
    nightly.configure(trials_per_eval=2)
    assert "MEASURED" in nightly.run() and not nightly.read(1, "gate.json")["approved"]
    assert harness("gate", nightly.iteration(1)).returncode == 3
    nightly.agent(fixes="False")
    nightly.run(status=1)
    assert harness("gate", nightly.iteration(2)).returncode == 1


def test_gate_uses_the_nights_own_thresholds(nightly):
    nightly.agent(fixes="job.prompt.startswith('sums-0')")
    nightly.configure(
        skill_path="skill", baseline_type="none", thresholds={"min_pass_rate": 0.5, "max_avg_tokens": None}
    )
    nightly.run()
    stored = nightly.read(1, "gate.json")["checks"]
    assert harness("gate", nightly.iteration(1)).returncode == 0 and nightly.read(1, "gate.json")["checks"] == stored


def test_a_moved_project_pays_only_for_what_is_missing(nightly, tmp_path_factory):
    unfinished(nightly)
    moved = shutil.copytree(nightly.folder, tmp_path_factory.mktemp("moved") / "project")
    assert harness("bench", "config.json", "--workspace", "workspace", cwd=moved).returncode == 0
    assert sorted(nightly.calls) == ["sums-0 1 False", "sums-1 1 False", "sums-1 1 False"]
    for name in ("run.json", "bench.json", "../workspace.json", "versions/agent/version.json"):
        assert str(moved) not in (moved / "workspace/iteration-1" / name).read_text()


def test_an_interrupted_trial_keeps_its_trajectory_and_its_cost(nightly):
    unfinished(nightly)
    (lost,) = [row for row in nightly.rows(1) if row.status == "infra_error"]
    assert (lost.resolved, lost.cost) == (None, 1.0)
    nightly.run()
    assert nightly.read(1, "eval-sums-1/agent/interrupted-1/agent.json")["record"]["cost"] == 1.0
    assert nightly.read(1, "bench.json")["spent"] == 3.0


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_stopped_agent_keeps_its_trajectory_and_its_cost(engine, nightly, started, number):
    nightly.agent(extra="job.journal.log('action', 'a long think'); job.box.exec('sleep 500', timeout=500)")
    nightly.configure(tasks=1)
    process = started(*nightly.line)
    eventually(lambda: nightly.calls)
    process.send_signal(number)
    time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130 and containers(engine, process.pid) == []
    steps = nightly.read(1, "eval-sums-0/agent/interrupted-1/trajectory.json")["steps"]
    assert "a long think" in str(steps) and nightly.read(1, "bench.json")["spent"] == 1.0


def test_a_night_that_goes_on_by_the_other_rule_keeps_its_patches(nightly):
    nightly.configure()
    assert "of which proved" not in nightly.run("--leaderboard")
    assert nightly.read(1, "run.json")["rule"]["name"] == "leaderboard"
    said = nightly.run("--resume")
    assert "keeps its patches" in said and "of which proved" in said
    assert (nightly.read(1, "run.json")["rule"]["name"], len(nightly.calls)) == ("strict", 2)
    assert {(row.resolved, row.leaderboard_resolved) for row in nightly.rows(1)} == {(True, True)}


def test_a_mended_parser_grades_the_kept_patches_again(nightly, sums):
    nightly.env |= {"HARNESS_PARSERS": str(nightly.write("parsers/mine.py", PARSER))}
    nightly.env["PYTHONPATH"] = str(nightly.write("parsers/outcomes.py", "word = 'FAILED'\n").parent)
    nightly.task = sums.model_copy(update={"log_parser": "mine"})
    unfinished(nightly)
    assert [row.status for row in nightly.rows(1)] == ["unresolved", "infra_error"]
    nightly.write("parsers/outcomes.py", "word = 'PASSED'  # mended\n")
    assert "the parser of 2 tasks" in nightly.run()
    assert [row.resolved for row in nightly.rows(1)] == [True, True] and len(nightly.calls) == 3


def test_a_changed_module_of_the_agents_starts_a_new_night_and_says_so(nightly):
    nightly.write("helper.py", "WORKS = True\n")
    nightly.agent(fixes="helper.WORKS", extra=f"import helper\n        {OUTAGE}")
    nightly.configure()
    nightly.env["OUTAGE"] = "1"
    nightly.run(status=3)
    del nightly.env["OUTAGE"]
    nightly.write("helper.py", "WORKS = False\n")
    assert "It differs in: code" in nightly.run(status=3)
    assert [row.resolved for row in nightly.rows(2)] == [False, False]


def test_an_agent_that_changes_while_it_runs_is_not_approved(nightly):
    nightly.write("prompt.md", "")
    nightly.agent(extra="__import__('pathlib').Path(__file__).with_name('prompt.md').write_text('new')")
    nightly.configure(tasks=1, thresholds={"min_pass_rate": 1})
    assert "file prompt.md changed while the night ran" in nightly.run(status=3)
    assert harness("gate", nightly.iteration(1)).returncode == 3


def test_a_stuck_trial_holds_a_night_for_one_more_try(nightly):
    unfinished(nightly)
    nightly.env["OUTAGE"] = "1"
    assert "next run starts a new night" in nightly.run(status=3)
    nightly.run("--resume", status=3)
    assert nightly.nights == 1
    nightly.run()
    assert nightly.nights == 2 and nightly.calls.count("sums-0 1 False") == 2


def test_a_night_that_was_decided_despite_a_gap_is_not_taken_up_again(nightly):
    nightly.agent(extra=OUTAGE)
    nightly.configure(thresholds={"min_pass_rate": 0.5})
    nightly.env["OUTAGE"] = "1"
    nightly.run()
    nightly.run()
    assert nightly.nights == 2


def test_a_workspace_keeps_to_its_images(engine, nightly, sums, base_image):
    repository, tag = "swe-harness-tests/moving", uuid.uuid4().hex
    engine.api.tag(sums.image, repository, tag)
    try:
        nightly.task = sums.model_copy(update={"image": f"{repository}:{tag}"})
        nightly.configure(tasks=1)
        nightly.run()
        engine.api.tag(base_image, repository, tag, force=True)
        assert "is now another image" in nightly.run()
    finally:
        engine.api.remove_image(f"{repository}:{tag}")
    assert nightly.rows(2)[0].resolved and nightly.rows(2)[0].image == nightly.rows(1)[0].image


def test_two_configs_of_one_name_do_not_share_a_history(nightly):
    nightly.configure(tasks=1, agent={"type": "nothing"}, eval_set_path="../set.jsonl")
    for name in ("large", "small"):
        nightly.write(f"{name}/nightly.json", (nightly.folder / "config.json").read_text())
    assert harness("bench", "large/nightly.json", cwd=nightly.folder).returncode == 0
    refused = harness("bench", "small/nightly.json", cwd=nightly.folder)
    assert refused.returncode == 2 and "holds the nights of large/nightly.json" in refused.stderr
    assert harness("bench", nightly.folder / "large/nightly.json", cwd=nightly.folder).returncode == 0


@pytest.mark.parametrize("seed", range(5))
def test_one_more_task_does_not_redraw_a_sample(sums, seed):
    tasks, sample = copies(sums, 41), Sample(size=8, seed=seed)
    first = draw(TaskSet("s", tuple(tasks[1:])), sample, []).by_id.keys()
    assert len(first) == 8 and draw(TaskSet("s", tuple(tasks)), sample, first).by_id.keys() == first
    assert len(draw(TaskSet("s", tuple(tasks)), sample, []).by_id.keys() & first) >= 7


def test_a_run_of_some_ids_does_not_redraw_a_sample(tmp_path):
    Night(sample_seed=1).save(save_run(tmp_path / "iteration-1", "P P"))
    Night(is_subset=True).save(save_run(tmp_path / "iteration-2", "P"))
    assert drawn_before(tmp_path, Sample(size=2, seed=1)) == ["t0", "t1"]


def test_a_workspace_keeps_its_sample(nightly):
    drawn = []
    for tasks, seed in ((2, 1), (30, 1), (30, 2)):
        nightly.configure(tasks, agent={"type": "nothing"}, sample={"size": 2, "seed": seed}, fail_on_regression=False)
        nightly.run()
        drawn.append({row.instance_id for row in nightly.rows(nightly.nights)})
    assert drawn[0] == drawn[1] != drawn[2]


@pytest.mark.parametrize("counts", [False, True])
def test_the_patch_left_at_a_limit_is_graded(nightly, counts):
    fix = "job.box.exec(\"sed -i 's/a - b/a + b/' sums.py\", timeout=60) if job.trial == 1 else None"
    nightly.agent(extra=f"{fix}; job.journal.step()")
    agent = {"type": "python", "path": "agent.py", "limits": {"steps": 1}}
    nightly.configure(tasks=1, trials_per_eval=2, agent=agent, count_at_limit=counts)
    nightly.run()
    found = [(row.status, row.would_resolve) for row in nightly.rows(1)]
    assert found == ([("resolved", None), ("empty_patch", None)] if counts else [("agent_failed", n) for n in (1, 0)])
    assert nightly.read(1, "eval-sums-0/agent_1/report.json")["sums-0"]["resolved"] is counts


def test_a_patch_that_a_power_cut_emptied_is_not_graded(nightly):
    unfinished(nightly)
    nightly.write("workspace/iteration-1/eval-sums-0/agent/patch.diff", "")
    nightly.run()
    assert [row.resolved for row in nightly.rows(1)] == [True, True]


@pytest.mark.slow
def test_reruns_clear_nothing_where_the_references_version_fails_too(nightly):
    nightly.agent(fixes="'BROKEN' not in __import__('os').environ")
    nightly.configure(tasks=1, trials_per_eval=4)
    nightly.run()
    nightly.env["BROKEN"] = "1"
    assert "0.0% on its version now" in nightly.run("--confirm", status=1)
    assert harness("gate", nightly.iteration(2)).returncode == 1


@pytest.mark.slow
def test_tools_are_part_of_the_agent(nightly):
    tool = nightly.write("tools/bin/solve", "#!/bin/sh\nsed -i 's/a - b/a + b/' sums.py\n")
    tool.chmod(0o755)
    nightly.configure(tasks=1, trials_per_eval=4, agent={"type": "command", "command": "solve", "tools": "tools"})
    nightly.run()
    tool.write_text("#!/bin/sh\n")
    said = nightly.run("--confirm", status=1)
    assert "cannot be run again" in said and "in the agent: tools" in said


@pytest.fixture
def project(demo, tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures/v1/project", tmp_path / "project")


@pytest.mark.slow
def test_a_workspace_of_the_first_release_is_resumed_and_serves_as_the_reference(project):
    def night():
        return harness("bench", "nightly.json", "--workspace", "workspace", cwd=project, env={"CALLS": "calls"})

    assert harness("gate", project / "workspace/iteration-1").returncode == 0
    done = night()
    assert done.returncode == 0 and "grades them again" in done.stderr, done.stdout + done.stderr
    assert sorted((project / "calls").read_text().splitlines()) == ["pages 1", "pages 2", "pages 3"]
    assert [row.resolved for row in load_run(project / "workspace/iteration-2").trials] == [True] * 6
    (project / "agent.py").write_text("class Agent:\n    def run(self, job):\n        return ''\n")
    assert night().returncode == 1
    compared = json.loads((project / "workspace/iteration-3/gate.json").read_text())["comparison"]
    assert len(compared["old"]["runs"]) == 2


def test_an_edited_dockerfile_starts_a_new_night(engine, nightly, sums):
    def rows(edition):
        nightly.write("box/Dockerfile", f"FROM {sums.image}\nENV EDITION={edition}\n")
        lines = write_set(nightly.folder / "set.jsonl", copies(sums, 2)).read_text().splitlines()
        changed = {"image": None, "dockerfile": "box/Dockerfile"}
        tasks = [json.loads(line) | changed | {"problem_statement": f"sums-{n} is"} for n, line in enumerate(lines)]
        nightly.write("set.jsonl", "\n".join(map(json.dumps, tasks)))

    nightly.agent(extra=OUTAGE)
    nightly.configure(fail_on_regression=False)
    rows(1)
    assert harness(*nightly.line, env={"OUTAGE": "1"}).returncode == 3
    rows(2)
    assert "the image of 2 tasks" in nightly.run()
    assert nightly.rows(1)[0].image not in {row.image for row in nightly.rows(2)}


def test_two_agents_whose_modules_clash_are_refused(nightly):
    for side in ("new", "old"):
        nightly.write(f"{side}/agent.py", "import helper\nclass Agent:\n    def run(self, job): ...\n")
        nightly.write(f"{side}/helper.py", f"SIDE = {side!r}\n")
    new, old = ({"type": "python", "path": f"{side}/agent.py"} for side in ("new", "old"))
    nightly.configure(agent=new, baseline_type="agent", baseline_agent=old)
    assert "import helper" in nightly.run(status=2)


def test_a_stop_does_not_hide_that_the_agent_changed(nightly, started):
    prompt = nightly.write("prompt.md", "first")
    nightly.agent(extra="'prompt.md'; job.box.exec('sleep 500', timeout=500)")
    nightly.configure(tasks=1)
    process = started(*nightly.line)
    eventually(lambda: nightly.calls)
    prompt.write_text("second")
    process.terminate()
    assert process.wait() == 130
    assert (
        nightly.read(1, "bench.json")["finished"] and "prompt.md" in nightly.read(1, "bench.json")["changed_meanwhile"]
    )


def test_paid_patches_are_graded_after_the_budget_is_spent(nightly):
    nightly.configure(max_cost=2)
    nightly.run()
    for name in ("eval-sums-0/agent/trial.json", "gate.json"):  # as if it was killed before the last grading
        (nightly.iteration(1) / name).unlink()
    nightly.write("workspace/iteration-1/bench.json", json.dumps(nightly.read(1, "bench.json") | {"finished": False}))
    nightly.run()
    assert nightly.nights == 1 and len(nightly.calls) == 2


def test_a_disk_too_full_for_the_reports_changes_no_verdict(nightly):
    nightly.configure(tasks=1, agent={"type": "nothing"}, thresholds={"min_pass_rate": 1})

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    done = subprocess.run([*HARNESS, *nightly.line], capture_output=True, text=True, preexec_fn=little_room)
    assert done.returncode == 1 and "not every report was written" in done.stderr


def test_a_set_a_key_and_a_workspace_in_the_skills_folder_are_no_part_of_it(nightly):
    agent = {"type": "command", "command": 'cd "$HARNESS_SKILL"; find . -type f'}
    nightly.configure(tasks=1, agent=agent, skill_path="skill", baseline_type="none", eval_set_path="skill/set.jsonl")
    (nightly.folder / "set.jsonl").rename(nightly.folder / "skill/set.jsonl")
    nightly.write("skill/.env", "KEY=1")
    nightly.line = (*nightly.line[:-1], nightly.folder / "skill/nights")
    assert "set.jsonl holds tasks" in nightly.run(status=1)
    night = nightly.folder / "skill/nights/iteration-1"
    (record,) = night.glob("eval-*/*/agent.json")
    assert '"./SKILL.md\\n"' in record.read_text()
    assert load_skill(nightly.folder / "skill") == load_version(night / "versions/with_skill").skill
