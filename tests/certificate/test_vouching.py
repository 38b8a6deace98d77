"""Certificates in reports and rankings."""

import json

import pytest
from typer.testing import CliRunner

from harness.certificate.record import Certificate
from harness.cli.main import app
from harness.errors import InputError
from harness.files import digest
from harness.tasks.task import Task, TaskSet
from harness.workflows.results.rank import rank_runs, render
from harness.workflows.results.report import build_report
from harness.workflows.validation.validate import Validation
from tests.reports.made_up import make_run

CHECKED = {"digest": "d", "parser": "", "image": "name"}


def stored_run(folder, words="P F F F F", **first):
    """Its tasks are as they were checked, but for these fields of the first."""
    run = make_run(folder, {folder.name: words})
    tasks = run.info.set.tasks
    tasks[:] = [task.model_copy(update=CHECKED | {"wording": digest("Fix it")}) for task in tasks]
    tasks[0] = tasks[0].model_copy(update=first)
    run.save()
    return folder


def stored_validation(folder, certified=("t0", "t1"), image_id="sha256:1"):
    ids, same = ["t0", "t1", "t2", "t3"], CHECKED | {"statement": digest("Fix it"), "image_id": image_id}
    certificates = {name: Certificate(**same, certified=name in certified, checks={}) for name in ids}
    (folder / "validation.json").write_text(Validation(valid_ids=ids, certificates=certificates).model_dump_json())
    return folder


def test_the_certified_score_stands_beside_the_full_one(tmp_path):
    built = build_report(stored_run(tmp_path / "run"), stored_validation(tmp_path))
    for form in ("terminal", "markdown", "html"):
        shown = built.render(form).lower()
        assert all(words in shown for words in ("20.0%", "25.0%", "certified tasks only", "50.0%", "1 of 2 tasks"))
    arm = json.loads(built.render("json"))["arms"][0]
    assert [arm[name]["tasks"] for name in ("score", "validated", "certified")] == [5, 4, 2]


@pytest.mark.parametrize(
    ("first", "image_id", "cause"),
    [
        ({"digest": "other"}, "sha256:1", "the task is not"),
        ({"digest": ""}, "sha256:1", "the task is not"),
        ({"parser": "other"}, "sha256:1", "the task is not"),
        ({"wording": "other"}, "sha256:1", "the statement is not"),
        ({"statement": "what an agent was told"}, "sha256:1", "the statement is not"),
        ({"wording": None}, "sha256:1", "the run recorded no statement"),
        ({"image": "other"}, "sha256:1", "the image is not"),
        ({}, "sha256:2", "the image is not"),
    ],
)
def test_a_certificate_does_not_vouch_for_what_has_changed(tmp_path, first, image_id, cause):
    report = build_report(stored_run(tmp_path / "run", **first), stored_validation(tmp_path, image_id=image_id)).figures
    assert (report.arms[0].certified.tasks, report.arms[0].certified.resolved) == (1, 0)
    assert report.warnings[0].startswith(f"1 certificate left out, as {cause}")


@pytest.mark.parametrize(("statement", "certified"), [("Fix it", 2), ("Fix that", 1)])
def test_the_set_gives_a_statement_that_the_run_did_not_record(tmp_path, statement, certified):
    tasks = TaskSet("s", (Task(instance_id="t0", base_commit="0", fail_to_pass=["a"], problem_statement=statement),))
    built = build_report(stored_run(tmp_path / "run", wording=None), stored_validation(tmp_path), tasks=tasks)
    assert built.figures.arms[0].certified.tasks == certified


def test_a_report_says_that_no_task_is_certified(tmp_path):
    built = build_report(stored_run(tmp_path / "run"), stored_validation(tmp_path, certified=()))
    assert built.figures.arms[0].certified is None and "No task of this run is certified" in built.render("terminal")


def test_a_ranking_keeps_its_order_and_adds_the_tasks_certified_in_every_run(tmp_path):
    runs = [stored_run(tmp_path / "a", "F F P P P"), stored_run(tmp_path / "b", "P P F F F", wording="other")]
    ranking = rank_runs(runs, validated=stored_validation(tmp_path))
    certified = [(system.name, system.by["validation"]["certified"]) for system in ranking.systems]
    assert [(name, score.tasks, score.rate) for name, score in certified] == [("a", 1, 0), ("b", 1, 1)]
    assert "the statement is not" in render(ranking, "txt")


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--deep", "--leaderboard"], "--leaderboard"), (["--mutants", "2"], "is for --deep")]
)
def test_flags_that_do_not_go_together_are_refused(flags, cause):
    with pytest.raises(InputError, match=cause):
        CliRunner().invoke(app, ["validate", "--set", "demo", *flags], catch_exceptions=False)
