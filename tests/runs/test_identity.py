"""What is, and what is not, another run."""

import json
import os
import resource
import shutil
import subprocess

import pytest

from harness.bench.plan import make_plan
from harness.runs.config import load_config
from harness.runs.identity import differences, fingerprint
from harness.runs.settings import RunSettings
from harness.runs.store.run import load_run
from tests.projects import copies, recorded, statuses, write_predictions, write_set
from tests.support import HARNESS, ROOT, harness

FILES = {
    "agent.py": "def run():\n    from parts import loop\n    open('system.md'), open('calls.txt')\n"
    "open('prompts.log'), HERE / 'texts' / 'deep' / 'task.j2', HERE / 'prompts'\n",
    "texts/deep/task.j2": "",
    "prompts/first.txt": "",
    "prompts.log": "",
    "rulings.txt": "",
    "parts/__init__.py": "",
    "parts/loop.py": "import shared\n",
    "shared.py": "",
    "unused.py": "",
    "system.md": "",
    "calls.txt": "",
    "tools/bin/solve": "",
    "skill/SKILL.md": "Be careful.\n",
    "skill/notes/more.md": "",
    "input.txt": "",
    "judge.py": "",
    "environment.toml": 'python = "3.11"\n',
    "evals.json": json.dumps(
        {
            "evals": [
                {
                    "eval_id": 0,
                    "prompt": "Go",
                    "input_files": ["input.txt"],
                    "assertions": [{"name": "a", "check": "b"}],
                }
            ]
        }
    ),
}


def described(folder, agent=None, **fields):
    command = {"type": "command", "command": "solve", "tools": "tools", "api": "openai", "model": "m"} | (agent or {})
    config = {"eval_set_path": "evals.json", "skill_path": "skill", "environment": "environment.toml", "agent": command}
    config |= {"baseline_type": "agent", "baseline_agent": {"type": "python", "path": "agent.py"}}
    config |= {"judge": {"command": f"python {folder / 'judge.py'} 2>> {folder / 'rulings.txt'}"}, **fields}
    (folder / "config.json").write_text(json.dumps(config))
    return make_plan(load_config(folder / "config.json"), RunSettings(ray="auto")).describe()


@pytest.fixture
def project(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "here" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "here" / name).write_text(text)
    return tmp_path / "here"


@pytest.mark.parametrize(
    ("file", "named"),
    [
        *((name, "code") for name in ("agent.py", "parts/loop.py", "shared.py")),
        *(
            (name, f"file {name.rpartition('/')[2]}")
            for name in ("system.md", "texts/deep/task.j2", "prompts/first.txt")
        ),
        ("prompts.log", None),
        ("rulings.txt", None),
        ("tools/bin/solve", "tools"),
        ("skill/notes/more.md", "skill"),
        ("input.txt", "content"),
        ("judge.py", "the grading rule's judge"),
        ("environment.toml", "image"),
        ("unused.py", None),
        ("calls.txt", None),
    ],
)
def test_each_file_that_can_change_a_result_is_in_the_identity(project, file, named):
    before = described(project)
    (project / file).write_text(FILES[file] + 'setup = "true"\n')
    after = described(project)
    assert [found.name for found in differences(before, after)][:1] == ([named] if named else [])
    assert (fingerprint(before) == fingerprint(after)) == (not named)


@pytest.mark.parametrize(
    ("changes", "differs"),
    [
        ({"agent": {"model": "other"}}, True),
        ({"agent": {"base_url": "http://127.0.0.1:1"}}, True),
        ({"agent": {"env": {"MODE": "fast"}}}, True),
        ({"agent": {"limits": {"steps": None}}}, True),
        ({"trials_per_eval": 4}, True),
        ({"count_at_limit": True}, True),
        ({"agent": {"api_key_env": "OTHER_KEY"}}, False),
        ({"agent": {"price": {"input": 1, "output": 2}}, "max_cost": 5}, False),
        ({"parallel": 9, "keep_logs": 1, "thresholds": {"min_pass_rate": 0.1}}, False),
    ],
)
def test_only_settings_that_can_change_a_result_are_in_the_identity(project, changes, differs):
    assert bool(differences(described(project), described(project, **changes))) == differs


def test_the_identity_holds_no_path(project):
    before = described(project)
    moved = project.rename(project.with_name("there"))
    assert differences(before, described(moved)) == [] and str(project.parent) not in before.model_dump_json()


@pytest.fixture
def grade(sums, tmp_path):
    def run(patches, *flags, model="model", out="run"):
        write_set(tmp_path / "set.jsonl", copies(sums, 2))
        write_predictions(tmp_path / "p.jsonl", {f"sums-{n}": patch for n, patch in enumerate(patches)}, model)
        return harness("eval", "--set", "set.jsonl", "--predictions", "p.jsonl", "--out", out, *flags, cwd=tmp_path)

    return run


def test_a_reused_out_moves_the_other_run_aside_and_keeps_what_still_holds(grade, sums, tmp_path):
    grade([sums.patch, "prose"], "--no-cache")
    first = load_run(tmp_path / "run").trials
    (tmp_path / "run/notes.txt").write_text("mine")
    assert "It differs in: predictions" in grade([sums.patch, ""], "--no-cache").stderr
    assert load_run(tmp_path / "run.1").trials == first and (tmp_path / "run.1/model/sums-1/patch.diff").exists()
    assert load_run(tmp_path / "run").trials[0] == first[0] and (tmp_path / "run/model/sums-0/test_output.txt").exists()
    assert "is now in" not in grade([sums.patch, ""], "--no-cache").stderr
    grade(["", ""], "--ids", "sums-1", model="other")
    assert [path.parent.name for path in (tmp_path / "run").rglob("report.json")] == ["sums-1"]
    assert (tmp_path / "run/notes.txt").exists() and recorded(tmp_path / "run.2") == 2


def test_shards_of_other_predictions_are_not_merged(grade, tmp_path):
    grade(["", "prose"], "--shard", "1/2", out="a")
    grade([" ", ""], "--shard", "2/2", out="b")
    refused = harness("merge", "a", "b", "--out", "whole", cwd=tmp_path)
    assert refused.returncode == 2 and "predictions" in refused.stderr


def test_a_run_of_the_first_release_is_moved_aside_whole(demo, tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/v1/eval", tmp_path / "run")
    ids = ",".join(statuses(tmp_path / "run"))
    done = harness("eval", "--set", "demo", "--ids", ids, "--predictions", "demo:careful", "--out", tmp_path / "run")
    assert "leaderboard → strict" in done.stderr and statuses(tmp_path / "run.1") == statuses(tmp_path / "run")


def test_the_first_releases_repeats_are_known_for_what_they_were():
    assert [load_run(ROOT / "tests/fixtures/v1" / name).info.arms[0].repeat for name in ("repeat", "eval")] == [2, 1]


@pytest.mark.parametrize("room", [0, 300, 700, 1500])
def test_a_full_disk_loses_no_row(grade, tmp_path, room):
    grade([""])
    before = load_run(tmp_path / "run").trials
    line = [*HARNESS, "eval", "--set", "set.jsonl", "--predictions", "p.jsonl", "--out", "run"]
    done = subprocess.run(
        line,
        cwd=tmp_path,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert done.returncode in (0, 3) and b"Traceback" not in done.stderr
    assert load_run(tmp_path / "run").trials == before


def test_a_torn_last_row_is_a_trial_still_to_do(grade, tmp_path):
    grade(["", ""])
    rows = tmp_path / "run/trials.jsonl"
    whole = rows.read_text()
    rows.write_text(whole[: whole.rindex("{}") + 2])
    assert load_run(tmp_path / "run").ungraded == 1


@pytest.mark.parametrize(("floor", "status"), [(0, 0), (1, 1)])
def test_a_closed_pipe_changes_no_status_and_no_file(grade, tmp_path, floor, status):
    grade(["", ""])
    (tmp_path / "gate.json").write_text(json.dumps({"thresholds": {"min_pass_rate": floor}}))
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*HARNESS, "gate", "run", "--config", "gate.json"], cwd=tmp_path, stdout=writer, stderr=writer
    )
    os.close(writer)
    assert done.returncode == json.loads((tmp_path / "run/gate.json").read_text())["exit_status"] == status


def test_one_file_named_twice_is_one_attempt_and_two_files_are_two(grade, tmp_path):
    grade(["", ""], "--predictions", "./p.jsonl", out="twice")
    shutil.copy(tmp_path / "p.jsonl", tmp_path / "q.jsonl")
    grade(["", ""], "--predictions", "q.jsonl", out="two")
    arms = [load_run(tmp_path / name).info.arms[0] for name in ("twice", "two")]
    assert [(arm.trials, arm.repeat) for arm in arms] == [(2, 2), (2, 1)]


def test_a_judge_that_is_run_as_a_module_counts_by_its_code(project, monkeypatch):
    monkeypatch.chdir(project)
    before = described(project, judge={"command": "python -m judge"})
    (project / "judge.py").write_text("import shared\n")
    assert differences(before, described(project, judge={"command": "python -m judge"}))


def test_a_workspace_inside_a_skill_is_no_part_of_it(project):
    before = described(project)
    (project / "skill/runs/night/iteration-1/eval-0").mkdir(parents=True)
    (project / "skill/runs/night/iteration-1/eval-0/eval_metadata.json").write_text("the assertions")
    assert differences(before, described(project)) == []


def test_shards_that_were_regraded_under_corrected_lists_still_merge(grade, sums, tmp_path):
    for part in (1, 2):
        grade(["", ""], "--shard", f"{part}/2", out=f"part-{part}")
    write_set(tmp_path / "set.jsonl", copies(sums.model_copy(update={"pass_to_pass": ()}), 2))
    for part in (1, 2):
        harness("regrade", f"part-{part}", "--set", "set.jsonl", "--out", f"again-{part}", cwd=tmp_path)
    assert harness("merge", "again-1", "again-2", "--out", "whole", cwd=tmp_path).returncode == 0
