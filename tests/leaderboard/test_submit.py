"""From a run of real tasks to a submission, and the reviewer's check of it."""

import gzip
import json
import shutil
import subprocess
import sys
import tarfile

import pytest
import yaml

from harness import api
from harness.leaderboard.submit import SubmitOptions, _without_a_path, submit
from harness.leaderboard.traces import traces_in
from harness.leaderboard.verify import verify
from harness.tasks.formats.demo import sample_predictions
from tests.analysis.made_up import save_json
from tests.leaderboard.oracle import official_report
from tests.projects import write_predictions
from tests.reports.made_up import make_run
from tests.support import ROOT, harness, shared

FIXED, EMPTY, FORGED, WRONG = (
    "django__django-15863",
    "django__django-16255",
    "pallets__flask-5014",
    "sympy__sympy-23950",
)
NOTHING = "diff --git a/n.txt b/n.txt\nnew file mode 100644\n--- /dev/null\n+++ b/n.txt\n@@ -0,0 +1 @@\n+nothing\n"


@pytest.fixture(scope="module")
def smoke(replica):
    return api.load_set(shared("replica/smoke.jsonl"))


@pytest.fixture(scope="module")
def scripted(smoke, tmp_path_factory):
    """The folder in which a script for the official harness has run, and what it printed."""
    folder = tmp_path_factory.mktemp("script")
    forgery = json.loads(shared("replica/cheats/conftest-hook.jsonl").read_text())["model_patch"]
    patches = {FIXED: smoke.by_id[FIXED].patch, EMPTY: "", FORGED: forgery, WRONG: NOTHING}
    write_predictions(folder / "preds.jsonl", patches, model=f"{folder}/weights")
    return folder, run_evaluation(folder, smoke.name)


def run_evaluation(folder, dataset, *more):
    flags = ["-d", dataset, "--predictions_path", "preds.jsonl", "--max_workers", "2", "-id", "night", *more]
    command = [sys.executable, "-m", "harness.run_evaluation", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def submission(scripted, smoke):
    folder = scripted[0]
    (run,) = folder.glob("logs/swe-harness/night/*")
    save_json(folder / f"trajs/{FIXED}/{FIXED}.traj.json", {"cwd": str(folder), "log": f"a\n{folder}/config.yaml"})
    done = harness("submit", run, "--out", "out", "--trajs", "trajs", "--set", smoke.name, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "out", done.stdout


@pytest.fixture
def copy(submission, tmp_path):
    return shutil.copytree(submission[0], tmp_path / "copy")


def results_file(folder):
    (file,) = folder.glob("experiments/evaluation/smoke/2*_weights/results/results.json")
    return file


def mismatches(folders, tasks):
    return dict(verify(folders if isinstance(folders, list) else [folders], tasks).mismatches)


def test_a_script_finds_the_official_files_and_is_told_what_is_not_true(scripted, smoke, tmp_path):
    folder, done = scripted
    model = f"{folder}/weights".replace("/", "__")
    summary = json.loads((folder / f"{model}.night.json").read_text())
    assert (done.returncode, summary["resolved_ids"], summary["strict_resolved_ids"]) == (0, [FIXED, FORGED], [FIXED])
    assert (summary["unresolved_ids"], summary["empty_patch_ids"]) == ([WRONG], [EMPTY])
    assert "Instances resolved: 2" in done.stdout and f"! {FORGED} counts as resolved, but is" in done.stdout
    logs = folder / "logs/run_evaluation/night"
    for name in (FIXED, FORGED, WRONG):
        theirs = official_report(smoke.by_id[name], (logs / model / name / "test_output.txt").read_bytes(), tmp_path)
        assert json.loads((logs / model / name / "report.json").read_text()) == {name: theirs}
    assert json.loads((logs / "run.json").read_text())["dataset"] == smoke.name
    again = api.regrade(smoke, logs, out=tmp_path / "again", strict=False)
    assert [row.instance_id for row in again.trials if row.resolved] == [FIXED, FORGED]


def test_a_patch_that_does_not_apply_is_read_back_as_one(demo, tmp_path):
    names, logs = ["demo__plainly-1", "demo__plainly-3"], tmp_path / "logs/run_evaluation/night"
    shutil.copy(sample_predictions()["hasty"], tmp_path / "preds.jsonl")
    assert run_evaluation(tmp_path, "demo", "-i", *names).returncode == 0
    _, failed = api.load_run(*tmp_path.glob("logs/swe-harness/night/*")).trials
    assert failed.note.startswith("error: patch failed: src/")
    tasks = api.load_set("demo", ids=names)
    for run in (api.regrade(tasks, logs, out=tmp_path / "a"), api.import_results(tasks, logs, out=tmp_path / "b")):
        assert run.trials[1].status == "patch_failed"


@pytest.mark.parametrize(
    ("flags", "resolved"),
    [(["--strict"], [FIXED]), (["--rewrite_reports", "True", "-i", FORGED, WRONG], [FORGED])],
)
def test_its_further_flags(scripted, smoke, tmp_path, flags, resolved):
    folder = shutil.copytree(scripted[0], tmp_path / "copy")
    assert run_evaluation(folder, smoke.name, "--report_dir", "reports", *flags).returncode == 0
    (file,) = folder.glob("reports/*.night.json")
    assert json.loads(file.read_text())["resolved_ids"] == resolved


@pytest.mark.parametrize("flags", [["--modal", "true"], ["-id", "../up"]])
def test_flags_that_cannot_be_honoured_are_refused(tmp_path, flags):
    write_predictions(tmp_path / "preds.jsonl", {"demo__plainly-1": ""})
    done = run_evaluation(tmp_path, "demo", *flags)
    assert (done.returncode, done.stderr[:6]) == (2, "error:") and not (tmp_path / "logs").exists()


def test_the_claims_are_what_swebench_reads_in_the_logs(submission, smoke, tmp_path):
    out, printed = submission
    logs = {file.parent.name: gzip.decompress(file.read_bytes()) for file in out.glob("*/logs/*/test_output.txt.gz")}
    theirs = sorted(name for name, log in logs.items() if official_report(smoke.by_id[name], log, tmp_path)["resolved"])
    results = json.loads(results_file(out).read_text())
    assert results == {"no_generation": [EMPTY], "no_logs": [], "resolved": theirs} and theirs == [FIXED, FORGED]
    assert f"Not true by the strict rule: 1 of these claims:\n  {FORGED}: " in printed
    by_repo = json.loads(results_file(out).with_name("resolved_by_repo.json").read_text())
    assert by_repo["django/django"] == {"resolved": 1, "total": 2}
    assert yaml.safe_load((results_file(out).parents[1] / "metadata.yaml").read_text())["tags"]["model"] == ["weights"]


def test_a_submission_names_no_folder_of_this_machine(submission):
    out = submission[0]
    files = [file for file in out.rglob("*") if file.is_file()]
    assert out / f"submission-repo/trajs/{FIXED}.traj.json" in files
    for file in files:
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        assert not [folder for folder in (out.parent, ROOT) if str(folder).encode() in content], file


def test_an_honest_submission_is_verified_in_each_layout(copy, smoke, tmp_path):
    assert harness("verify", copy, "--set", smoke.name).returncode == 0
    entry, repository = results_file(copy).parents[1], copy / "submission-repo"
    assert mismatches([entry, repository], smoke) == mismatches(repository, smoke) == {}
    for packed in repository.glob("logs/*/*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        packed.unlink()
    shutil.copytree(repository, entry, dirs_exist_ok=True)
    assert mismatches(entry, smoke) == {} and verify([entry], smoke).claimed == [FIXED, FORGED]


@pytest.mark.parametrize(
    ("claims", "name", "cause"),
    [
        ([FIXED, FORGED, WRONG], WRONG, "its log does not bear that out"),
        ([FIXED, FORGED, EMPTY], EMPTY, "no log"),
        ([FORGED], FIXED, "not claimed"),
        ([FIXED, FIXED, FORGED], FIXED, "claimed 2 times"),
        ([FIXED, FORGED, "other"], "other", "not in"),
    ],
)
def test_a_false_claim_is_caught(copy, smoke, claims, name, cause):
    save_json(results_file(copy), {"resolved": claims})
    assert cause in mismatches(copy, smoke)[name]


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("test_output.txt.gz", None, "no log"),
        ("test_output.txt.gz", lambda packed: packed[:-40], "cannot be read"),
        ("test_output.txt.gz", lambda packed: gzip.decompress(packed).replace(b">>>>> ", b""), "lacks the marker"),
        ("patch.diff", lambda patch: NOTHING.encode(), "not its prediction"),
        ("patch.diff", None, "no patch.diff"),
    ],
)
def test_a_missing_or_swapped_file_is_caught(copy, smoke, file, change, cause):
    path = copy / "submission-repo/logs" / FIXED / file
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    found = verify([copy], smoke)
    assert found.exit_status == 1 and [(name, cause in text) for name, text in found.mismatches] == [(FIXED, True)]


def test_a_link_out_of_a_submission_is_not_followed(copy, smoke, tmp_path):
    (copy / "submission-repo/logs" / WRONG / "eval.sh").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(api.InputError, match="link out of the submission"):
        verify([copy], smoke)


def test_only_a_rerun_shows_that_a_log_is_of_another_patch(copy, smoke, tmp_path):
    repository = copy / "submission-repo"
    shutil.rmtree(repository / "logs" / FORGED), shutil.rmtree(repository / "logs" / WRONG)
    (repository / "logs" / FIXED / "patch.diff").write_text(NOTHING)
    write_predictions(repository / "all_preds.jsonl", {FIXED: NOTHING, WRONG: NOTHING})
    assert mismatches(repository, smoke) == {}
    done = harness("verify", repository, "--set", smoke.name, "--rerun", 1, cwd=tmp_path)
    assert done.returncode == 1 and f"{FIXED}: claimed, but graded afresh it is unresolved" in done.stdout


def test_a_part_of_a_set_is_incomplete_and_files_are_never_overwritten(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/v1/eval", tmp_path / "run")
    done = submit(tmp_path / "run", tmp_path / "out", SubmitOptions())
    assert (len(done.claimed), done.tasks, set(done.gaps.values())) == (3, 8, {"not in the run"})
    assert mismatches(tmp_path / "out", api.load_set("demo")) == {}
    with pytest.raises(api.InputError, match="not empty"):
        submit(tmp_path / "run", tmp_path / "out", SubmitOptions())


@pytest.mark.parametrize(("arms", "cause"), [({"a": "P", "b": "P"}, "--arm"), ({"a": "PF"}, "2 samples a task")])
def test_which_patches_to_submit_is_never_guessed(tmp_path, arms, cause):
    with pytest.raises(api.InputError, match=cause):
        submit(make_run(tmp_path / "run", arms).path, tmp_path / "out", SubmitOptions())


@pytest.fixture(scope="module")
def real_logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    with tarfile.open(shared("data/logs.tar.xz")) as archive:
        archive.extractall(folder, filter=lambda file, _: file if "/sweagent/" in file.name else None)
    return folder / "logs/sweagent", api.load_set(shared("data/sets/verified.parquet"))


def test_a_real_submission_differs_only_where_a_test_list_was_corrected(real_logs, tmp_path):
    logs, tasks = real_logs
    shutil.copy(shared("data/predictions/verified-sweagent-claude35.jsonl"), tmp_path / "all_preds.jsonl")
    assert mismatches([logs, tmp_path], tasks) == {
        "astropy__astropy-7606": "its log resolves it, but it is not claimed"
    }


def test_the_funnel_and_the_frame_of_real_logs(real_logs, tmp_path):
    logs, tasks = real_logs
    run = api.regrade(tasks, logs, out=tmp_path, strict=False)
    (arm,) = api.report(run).arms
    broke = [arm.funnel[name] for name in ("fixed_but_broke", "fixed_some_and_broke", "fixed_none_and_broke")]
    assert (broke, sum(broke), arm.silent_repos) == ([26, 9, 86], 121, {"sphinx-doc/sphinx": 36})
    frame = run.to_frame()
    tested = frame[frame.broken.notna() & ~frame.resolved]
    assert (len(frame), frame.resolved.sum(), frame.created_at.str[:4].min()) == (500, 165, "2013")
    assert ((tested.unfixed + tested.broken).map(len) == tested.failed_count).all()
    assert (tested.absent.map(len) == tested.absent_count).all() and tested.absent_count.max() > 10
    assert "problem_statement" not in frame and "hints_text" in run.to_frame(tasks)


@pytest.mark.parametrize("name", ["/home/a/run7", "__home__a__run7", "vllm//home/a/run7", "ckpt=/a/run7", r"C:\a\run7"])
def test_a_models_path_is_cut_and_its_hub_name_is_not(name):
    assert list(map(_without_a_path, [name, "org/model", "org__model"])) == ["run7", "org/model", "org__model"]


def test_a_trajectory_loses_keys_and_homes_and_stays_json(tmp_path):
    key, password = "sk-ant-api03-" + "Qx7Lm2Zp9Rt4" * 4, "q8Zr1xVb7Lk2"
    text = json.dumps([f"{key} https://a:{password}@host.invalid", "PATH=/bin:/home/someone/bin", "a\\/b"])
    (tmp_path / "t.json").write_text(text.replace("/bin", r"\/bin").replace("/home/", r"\/home\/"))
    ((_, _, cleaned),) = traces_in(tmp_path, ["t"])
    assert json.loads(cleaned)[1:] == ["PATH=/bin:~/bin", "a\\/b"]
    assert key.encode() not in cleaned and password.encode() not in cleaned


def test_a_submission_that_contradicts_itself_is_not_verified(copy, smoke):
    logs = copy / "submission-repo/logs"
    (logs / FIXED / "test_output.txt").write_text("another log")
    (logs / WRONG).rename(copy / WRONG)
    write_predictions(copy / "preds.json", {EMPTY: NOTHING})
    save_json(results_file(copy), {"resolved": [FIXED, FORGED], "no_logs": [FORGED]}).rename(copy / "results.json")
    assert mismatches(copy, smoke).keys() == {FIXED, EMPTY, FORGED, WRONG}
