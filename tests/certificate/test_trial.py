"""`validate --deep` on planted tasks, in real containers."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from harness.certificate.record import Fate, Result
from harness.certificate.trial import DeepTrial
from harness.cli.main import app
from harness.errors import InfraError, InputError
from harness.runs.settings import RunSettings
from harness.runs.store.run import Run, load_run
from harness.tasks.task import Task, TaskSet
from harness.tasks.verification.reward import ByReward
from harness.workflows.validation.validate import Validation, validate, validation_of
from tests.projects import FIX, PYTEST, SUMS, diff, make_task, quick_task, watched_task, write_set

CALL = "hasattr(sums, 'triple_of') and sums.triple_of(1) == 3"
TESTS = ("test_patch", "eval_script")
HELPER = {"sums.py": FIX["sums.py"] + "\n\ndef triple_of(a):\n    return 3 * a\n"}


def command(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


def certify(folder, tasks, *flags, out="v", mutants=1):
    rows = write_set(folder / "s.jsonl", tasks)
    flags += ("--deep", "--mutants", mutants, "--repeat", 1, "--workers", 2, "--no-warm")
    done = command("validate", "--set", rows, "--out", folder / out, *flags)
    return done, Validation.model_validate_json((folder / out / "validation.json").read_text()).certificates


def results(certificate):
    return {name: check.result for name, check in certificate.checks.items() if check.result is not Result.PASSED}


@pytest.fixture(scope="module")
def sound(sums):
    return watched_task(sums).model_copy(update={"fail_to_pass": ("checks.Sums::add",)})


@pytest.fixture(scope="module")
def certified(sound, tmp_path_factory):
    folder = tmp_path_factory.mktemp("certified")
    return folder, *certify(folder, [sound], mutants=2)


@pytest.fixture
def steps(monkeypatch):
    """The ids of the tasks whose deep trial took a step."""
    taken, perform = [], DeepTrial.perform

    def counted(trial, worker):
        taken.append(trial.task.instance_id)
        return perform(trial, worker)

    monkeypatch.setattr(DeepTrial, "perform", counted)
    return taken


def test_a_sound_task_is_certified_on_evidence(certified):
    _, done, certificates = certified
    assert (done.exit_code, results(certificates["sums"])) == (0, {}), done.output
    assert certificates["sums"].certified and "1 of 1 tasks are certified" in done.output
    assert [one.fate for one in certificates["sums"].variants] == [Fate.NOTICED] * 2


def test_planted_flaws_are_caught_in_shards_and_merged(sums, sound, tmp_path):
    # No test calls the second file's function.
    weak = FIX | {"NEWS.md": "add() adds\n", "more.py": "def half(a):\n    return a / 2\n"}
    unfair = watched_task(sums)
    calling = {field: getattr(unfair, field).replace("sums.add(1, 0) == 1", CALL) for field in TESTS}
    tasks = [
        sound.model_copy(update={"instance_id": "weak", "patch": diff(SUMS, weak)}),
        unfair.model_copy(update={"instance_id": "unfair", "patch": diff(SUMS, HELPER), **calling}),
    ]
    for part in 1, 2:
        certify(tmp_path, tasks, "--shard", f"{part}/2", out=f"part-{part}")
    done = command("merge", tmp_path / "part-1", tmp_path / "part-2", "--out", tmp_path / "v")
    found = Validation.model_validate_json((tmp_path / "v/validation.json").read_text())
    assert (done.exit_code, found.valid_ids) == (1, ["weak", "unfair"]), done.output
    assert results(found.certificates["weak"]) == {"tests": Result.FAILED}
    assert results(found.certificates["unfair"]) == {"names": Result.FAILED}
    assert "still pass with more.py:1: hunk dropped\n    -def half(a):" in done.output and "NEWS" not in done.output
    assert "the tests need the function triple_of (sums.py)" in done.output
    assert "0 of 2 tasks are certified" in done.output


def test_a_leak_that_the_box_closes_is_told_from_one_that_it_cannot(engine, tmp_path):
    answer = "sum([a, b], start=0)"
    fix = {"sums.py": SUMS["sums.py"].replace("a - b", answer)}
    environment = PYTEST.model_copy(update={"install": (f"sed 's/a - b/{answer}/' sums.py > /opt/sums.py",)})
    task = make_task(engine, tmp_path / "repository", fix=fix, environment=environment)
    telling = {"problem_statement": f"It should return {answer}", "fail_to_pass": ("quick::add",)}
    done, certificates = certify(tmp_path, [quick_task(task).model_copy(update=telling)])
    leaks = certificates["sums"].checks["leaks"]
    assert [cause.split(":")[0] for cause in leaks.causes] == ["the box cannot close a leak (statement)"]
    assert any("the box closes a leak (material): /opt/sums.py" in note for note in leaks.notes)
    # No witness sees these tests.
    assert (done.exit_code, results(certificates["sums"])) == (1, {"leaks": Result.FAILED, "proof": Result.FAILED})


def test_a_broken_task_takes_one_further_container(sound, tmp_path, steps):
    broken = sound.model_copy(update={"patch": diff(SUMS, {"sums.py": SUMS["sums.py"] + "x = 1\n"})})
    done, certificates = certify(tmp_path, [broken])
    assert (done.exit_code, steps, certificates["sums"].certified) == (1, ["sums"], False)


def test_a_check_that_could_not_run_is_no_pass_and_is_taken_up_again(sound, certified, tmp_path, steps, monkeypatch):
    def fail(*_):
        raise InfraError("the engine is away")

    shutil.copytree(certified[0] / "v", tmp_path / "v")
    assert certify(tmp_path, [sound], mutants=2)[0].exit_code == 0 and not steps

    file = tmp_path / "v/deep/sums/checks.json"
    stored = json.loads(file.read_text())
    file.write_text(json.dumps(stored | {"checks": {}, "variants": stored["variants"][:1]}))
    with monkeypatch.context() as patch:
        patch.setattr("harness.certificate.trial.run_gold", fail)
        done, certificates = certify(tmp_path, [sound], mutants=2)
    assert (done.exit_code, certificates["sums"].certified) == (3, False) and "the engine is away" in done.output

    steps.clear()
    assert certify(tmp_path, [sound], mutants=2)[1] == certified[2]
    assert len(steps) == 3  # gold, the image, and only the second mutant


def test_a_new_statement_is_checked_again(sound, certified, tmp_path, steps):
    shutil.copytree(certified[0] / "v", tmp_path / "v")
    done, certificates = certify(tmp_path, [sound.model_copy(update={"problem_statement": " "})], mutants=2)
    assert steps and results(certificates["sums"]) == {"names": Result.FAILED} and "no statement" in done.output


@pytest.mark.parametrize("arm", ["gold", "no_patch", "deep"])
def test_every_trial_is_needed(certified, arm):
    run = load_run(certified[0] / "v")
    found = validation_of(Run(run.path, run.info, [row for row in run.trials if row.arm != arm]))
    assert (found.exit_status, found.certificates["sums"].certified) == (3, False)


def test_a_report_of_another_run_takes_the_certificate(sound, certified, tmp_path):
    rows = write_set(tmp_path / "s.jsonl", [sound])
    command("eval", "--set", rows, "--predictions", "gold", "--no-warm", "--out", tmp_path / "run")
    assert "certified tasks only" in command("report", tmp_path / "run", "--validated", certified[0] / "v").output


def test_harbor_tasks_are_refused_by_name():
    task = Task.model_construct(instance_id="t", verification=ByReward.model_construct())
    with pytest.raises(InputError, match=r"--deep needs .* Harbor tasks"):
        validate(TaskSet("s", (task,)), RunSettings(), mutants=1)
