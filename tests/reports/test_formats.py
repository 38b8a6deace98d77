import csv
import io
import json
import os
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harness.errors import InputError
from harness.grading.status import Finding
from harness.reports.blocks import Table, as_markdown, one_line
from harness.reports.run.page import MAX_PATCH_BYTES, evidence
from harness.tasks.task import END_MARKER
from harness.workflows.results.report import SUFFIXES, build_report, chosen_format
from tests.reports.made_up import MARKUP, make_run, markup_run
from tests.runs.formats import harbor_jobs
from tests.support import harness

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.mark.parametrize("form", ["terminal", "markdown", "html"])
def test_a_score_comes_with_its_parts_and_its_caveats(tmp_path, form):
    def more(trial):
        return {"network": trial.instance_id == "t1", "findings": [Finding(kind="k", detail="d", serious=True)]}

    run = make_run(tmp_path, {"a": "P F I -", "gold": "P P P P"}, more)
    run.info.arms[0].warnings, run.info.stopped_early, run.info.shard = ["3 ids were left out"], True, (1, 2)
    run.save()
    shown = build_report(tmp_path).render(form)
    for words in (
        *("tiny, 4 tasks", "model-1", "agent-1", "1 image, 4 CPUs", "leaderboard, version 1"),
        "lowest possible score is 25.0% and its highest 75.0%",
        "a check of the environment, not a score",
        "a has 1 resolved trial with a serious finding: t0",
        *("3 ids were left out", "1 task had a network: t1", "stopped early", "part 1 of 2"),
    ):
        assert words in shown


def test_junit_tells_the_arms_faults_from_ours(tmp_path):
    make_run(tmp_path, {"a": "PF TI", "b": "P -"}, lambda trial: {"seconds": {"agent": 1, "test": 0.5}})
    root = ElementTree.fromstring(build_report(tmp_path).render("junit"))
    assert [root.get(name) for name in ("tests", "failures", "errors", "time")] == ["6", "2", "2", "7.500"]
    assert [(case.get("name"), *((end.tag, end.get("message")) for end in case)) for case in root.iter("testcase")] == [
        ("t0 [trial 1]",),
        ("t0 [trial 2]", ("failure", "tests/test_a.py::test_one")),
        ("t1 [trial 1]", ("failure", "timeout")),
        ("t1 [trial 2]", ("error", "infra_error")),
        ("t0",),
        ("t1", ("error", "not_run")),
    ]


def test_csv_has_every_planned_trial(tmp_path):
    make_run(tmp_path, {"a": "P S -"}, lambda trial: {"tokens": 12_345_678})
    rows = csv.DictReader(io.StringIO(build_report(tmp_path).render("csv")))
    assert [(row["status"], row["resolved"], row["credit"], row["tokens"]) for row in rows] == [
        ("resolved", "true", "1", "12345678"),
        ("unresolved", "false", "0.5", "12345678"),
        ("not_run", "", "", ""),
    ]


def test_markup_stays_text(tmp_path):
    markup_run(tmp_path)
    shown = {form: build_report(tmp_path).render(form) for form in SUFFIXES}
    assert not any(re.search("[\x00\x1b\u202e]", text) for text in shown.values())
    assert json.loads(shown["json"])["arms"][0]["name"] == MARKUP
    assert ElementTree.fromstring(shown["junit"]).find(".//failure").text.startswith("=1+1</script>")
    rows = list(csv.reader(io.StringIO(shown["csv"], newline="")))
    assert len(rows) == 3
    assert {cell[:5] for cell in rows[2] if "script" in cell} == {"'=1+1"}
    page = GITHUB.render(shown["markdown"])
    assert not re.search("<(img|a|script|h1)\\b|<strong>c", page)
    assert page.count("</summary>") == page.count("<summary>")
    assert not re.search("^# e", shown["terminal"], re.MULTILINE)


@given(st.text("ab_*`|\\<>[]()&~!#@:/. \n", min_size=1).filter(str.strip))
def test_a_markdown_cell_shows_its_text(text):
    page = ElementTree.fromstring(GITHUB.render(as_markdown([Table(["h"], [[text]])])))
    (cell,) = page.iter("td")
    assert (cell.text.replace("\u200b", ""), len(cell)) == (one_line(text), 0)


def test_markdown_fits_a_pull_request(tmp_path):
    make_run(tmp_path, {f"arm{n}": "PF " * 20 for n in range(12)}, lambda trial: {"failed_tests": ["x" * 300]})
    shown = build_report(tmp_path).render("markdown")
    assert len(shown) < 65_536
    assert "arm11" in shown
    assert "left out for length" in shown
    assert shown.count("<details>") == shown.count("</details>")


def stored(tmp_path, folder, files=()):
    run = make_run(tmp_path / "run", {"a": "F"}, lambda trial: {"folder": folder})
    for name, content in dict(files).items():
        (run.path / folder).mkdir(exist_ok=True)
        (run.path / folder / name).write_text(content)
    return run.path.resolve(), run.trials[0]


@pytest.mark.parametrize("folder", ["../run-2", "{tmp}/run-2", "link", "links", "pipes", "a\0b", "x" * 5000, "missing"])
def test_nothing_outside_the_run_is_read(tmp_path, folder):
    root, trial = stored(tmp_path, folder.format(tmp=tmp_path))
    for path in (tmp_path / "run-2", root / "links", root / "pipes"):
        path.mkdir()
    (root / "link").symlink_to(tmp_path / "run-2")
    for name in ("patch.diff", "test_output.txt"):
        (tmp_path / "run-2" / name).write_text("private")
        (root / "links" / name).symlink_to(tmp_path / "run-2" / name)
        os.mkfifo(root / "pipes" / name)
    found = evidence(root, trial)
    assert (found["patch"], found["log"]) == (None, None)


@pytest.mark.parametrize(
    ("test", "heading"),
    [
        ("tests/a.py::TestA::test_b[1]", "____ TestA.test_b[1] ____"),
        ("test_b (app.Tests)", "FAIL: test_b (app.Tests)"),
        ("A docstring.", "ERROR: test_b (app.Tests)\nA docstring.\n----------"),
        ("test_b", "____ sympy/tests/test_a.py:test_b ____"),
    ],
)
def test_the_excerpt_holds_the_traceback_and_the_end(tmp_path, test, heading):
    noise = "something else\n" * 2000
    log = (
        f"{test} ... FAIL\n{noise}{heading}\n\x1b[31mthe cause\x1b[0m\n{noise}1 failed\n+ : '{END_MARKER}'\nclean up\n"
    )
    tests = {"FAIL_TO_PASS": {"failure": []}, "PASS_TO_PASS": {"failure": [test]}}
    files = {"test_output.txt": log, "report.json": json.dumps({"t0": {"tests_status": tests}})}
    found = evidence(*stored(tmp_path, "f", files))
    assert found["tests"] == [("PASS_TO_PASS", test)]
    assert "\nthe cause\n" in found["log"]
    assert found["log"].endswith("1 failed\n")
    assert len(found["log"]) < 5000


def test_large_files_are_cut(tmp_path):
    found = evidence(*stored(tmp_path, "f", {"patch.diff": "+" * 10**6, "test_output.txt": "x" * 2**21 + "end"}))
    assert (len(found["patch"]), found["patchCut"]) == (MAX_PATCH_BYTES, True)
    assert len(found["log"]) < 5000
    assert found["log"].endswith("end")


def test_the_command_writes_each_format_by_its_suffix(tmp_path):
    make_run(tmp_path / "run", {"a": "P F", "b": "P P"})
    files = [tmp_path / "new" / f"report{suffix.upper()}" for suffix in SUFFIXES.values()]
    assert harness("report", tmp_path / "run", "--arm", "b", *(f"--out={file}" for file in files)).returncode == 0
    assert [file.read_text()[:5] for file in files] == ["Run: ", '{\n  "', "## Ru", "<?xml", "insta", "<!doc"]
    assert [arm["name"] for arm in json.loads(files[1].read_text())["arms"]] == ["b"]


def test_an_incomplete_run_is_shown_and_exits_3(tmp_path):
    make_run(tmp_path, {"a": "P I"})
    done = harness("report", tmp_path, "--json")
    assert (done.returncode, json.loads(done.stdout)["arms"][0]["score"]["highest"]) == (3, 1)


def test_bad_requests_are_refused_and_lose_nothing(tmp_path):
    run = make_run(tmp_path, {"a": "P"})
    before = (tmp_path / "summary.json").read_text()
    with pytest.raises(InputError, match="belongs to a run"):
        build_report(tmp_path).write("json", tmp_path / "summary.json")
    assert (tmp_path / "summary.json").read_text() == before
    with pytest.raises(InputError, match="--format takes"):
        chosen_format("pdf")
    with pytest.raises(InputError, match="no arm called 'b'"):
        build_report(tmp_path, arms=["b"])
    run.info.arms *= 2
    run.save()
    with pytest.raises(InputError, match="each listed once"):
        build_report(tmp_path)


@pytest.mark.parametrize("name", ["bench.json", "gate.json", "standing.json", "link.json"])
def test_no_report_replaces_what_a_night_was_judged_on(tmp_path, name):
    make_run(tmp_path, {"a": "P"})
    (tmp_path / "link.json").symlink_to("run.json")
    with pytest.raises(InputError, match="belongs to a run"):
        build_report(tmp_path).write("json", tmp_path / name)


def test_no_report_replaces_the_result_of_a_harbor_job(tmp_path):
    job = harbor_jobs.write_job(tmp_path, [harbor_jobs.trial("a", 1)])
    with pytest.raises(InputError, match="belongs to a run"):
        build_report(job).write("json", job / "result.json")
    build_report(job).write("json", job / "report.json")


@pytest.mark.parametrize("form", ["terminal", "markdown", "junit", "html"])
def test_the_rule_line_names_a_sets_own_rule(tmp_path, form):
    run = make_run(tmp_path, {"a": "P F"})
    assert "own rule" not in build_report(tmp_path).render(form)
    run.info.set.tasks[0].leaderboard_rule = "smith"
    run.save()
    assert "own rule: smith" in build_report(tmp_path).render(form)


@pytest.mark.parametrize("form", ["terminal", "markdown", "html"])
def test_trials_that_a_reward_grades_end_in_no_stage_of_a_patch(tmp_path, form):
    job = harbor_jobs.write_job(tmp_path, [harbor_jobs.trial("a", 0), harbor_jobs.trial("b", 0.5)])
    shown = build_report(job).render(form).partition("<script")[0]
    assert "reward of 0" in shown and "partial reward" in shown
    assert not re.search("fixed no|fixed some|no patch|did not apply|broke others|its patch", shown)
