import json
import shutil

import pytest

from harness.bench.gate import forget_gate, gate_run, save_gate
from harness.bench.night import Night
from harness.errors import InputError
from harness.reports.briefing.summary import brief, headline_of
from harness.reports.run.excerpts import own_part
from harness.runs.store.run import load_run
from harness.workflows.results.report import build_report, write_page
from tests.analysis.made_up import limits, save_run, save_trial
from tests.reports.made_up import gated
from tests.support import ROOT

GOOD, BAD = "PPP PPP PPP", "FFF FFF PPP"


def word(folder):
    return headline_of(load_run(folder)).word


def test_a_red_night_names_its_check_its_tasks_and_what_changed(tmp_path):
    for number, (words, model, line) in enumerate([(GOOD, "m1", "Be careful."), (BAD, "m2", "Be quick.")], 1):
        inputs = {"version": f"1.{number}"}
        night = save_run(tmp_path / f"iteration-{number}", words, arm={"model": model, "inputs": inputs}, kind="bench")
        (night / "versions/a/skill/s").mkdir(parents=True)
        (night / "versions/a/skill/s/SKILL.md").write_text(line)
        gated(night)
    page = write_page(night).read_text().partition("<main>")[2].partition('id="scores"')[0]
    for text in ("FAIL", "a missed no_regression", "test_t1 fails", "m1 → m2", "version 1.1 → 1.2", "+Be quick."):
        assert text in page
    assert [task.instance_id for task in brief(load_run(night), []).worse] == ["t0", "t1"]


def test_a_namesake_is_not_taken_for_the_reference(tmp_path):
    gated(save_run(tmp_path / "a/iteration-1", GOOD))
    night = gated(save_run(tmp_path / "a/iteration-2", BAD))
    other = save_run(tmp_path / "b/iteration-1", GOOD, created="2001-01-01T00:00:00Z")
    moved = shutil.move(tmp_path / "a/iteration-1", tmp_path / "a/../iteration-1")
    assert brief(load_run(night), [other]).references[0].folder is None
    assert brief(load_run(night), [other, moved]).references[0].folder == moved


def rewrite(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def as_a_link(file):
    file.symlink_to(file.rename(file.parent.parent / "elsewhere.json"))


def without_its_record(file):
    file.write_text(
        json.dumps({name: value for name, value in json.loads(file.read_text()).items() if name != "judged"})
    )


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda night: None, "PASS"),
        (lambda night: rewrite(night / "trials.jsonl", '"resolved": true', '"resolved": false'), "STALE"),
        (lambda night: rewrite(night / "trials.jsonl", '"tokens": null', '"tokens": 5'), "STALE"),
        (lambda night: (night / "trials.jsonl").write_text(""), "STALE"),
        (lambda night: save_run(night, GOOD, created="2001-01-01T00:00:00Z"), "STALE"),
        (lambda night: rewrite(night / "gate.json", '"arm": "a"', '"arm": "b"'), "STALE"),
        (lambda night: (night / "gate.json").unlink(), "NOT JUDGED"),
        (lambda night: (night / "gate.json").write_text('{"verdict": "PASS"'), "NOT JUDGED"),
        (lambda night: (night / "bench.json").write_text("{"), "NOT JUDGED"),
        (lambda night: as_a_link(night / "gate.json"), "NOT JUDGED"),
        (lambda night: Night().save(night), "UNFINISHED"),
        (lambda night: Night(verdict="FAIL").save(night), "UNCONFIRMED"),
        (lambda night: without_its_record(night / "gate.json"), "UNCONFIRMED"),
    ],
)
def test_only_a_pass_of_these_results_is_green(tmp_path, change, expected):
    night = gated(save_run(tmp_path / "iteration-1", GOOD, kind="bench"), min_pass_rate=0.5)
    change(night)
    lead = write_page(night).read_text().partition("<main>")[2].partition('id="scores"')[0]
    assert f"<strong>{expected}<" in lead
    assert (" good" in lead) == (expected == "PASS")


def test_a_run_under_way_is_not_passed_even_if_the_gate_would(tmp_path):
    save_run(tmp_path, "PPP PP-")
    decision = gate_run(tmp_path, limits(min_pass_rate=0.5))
    save_gate(decision, tmp_path)
    assert (decision.verdict, word(tmp_path)) == ("PASS", "UNFINISHED")


def test_a_nights_page_never_outlives_its_verdict(tmp_path):
    night = gated(save_run(tmp_path / "iteration-1", BAD, kind="bench"), min_pass_rate=0.1)
    page = write_page(night)
    assert "<strong>PASS<" in page.read_text()
    save_gate(gate_run(night, limits(min_pass_rate=0.9)), night)
    assert "<strong>FAIL<" in page.read_text()
    forget_gate(night)
    assert not page.exists()


def test_one_arms_page_has_the_whole_runs_verdict(tmp_path):
    night = gated(save_run(tmp_path, {"with_skill": BAD, "baseline": GOOD}))
    assert "<strong>FAIL<" in build_report(night, arms=["baseline"]).render("html")


def test_nights_of_the_first_release_show_their_verdicts():
    workspace = ROOT / "tests/fixtures/v1/project/workspace"
    assert [word(workspace / f"iteration-{number}") for number in (1, 2)] == ["UNCONFIRMED", "INCOMPLETE"]


def test_report_points_elsewhere_for_what_it_cannot_read(tmp_path):
    save_trial(tmp_path / "iteration-1/eval-1/with_skill", 1)
    with pytest.raises(InputError, match=r"harness aggregate .*harness view "):
        build_report(tmp_path / "iteration-1")
    with pytest.raises(InputError, match=r"is a workspace.*iteration-1.*harness view "):
        build_report(tmp_path)


@pytest.mark.parametrize(
    ("test", "own", "other"),
    [
        ("a.py::test_b", "___ test_b ___", "___ my_test_b ___"),
        ("a.py::test_b", "___ test_b ___\na.py:3:\n_ _ _ _ _ _ _", "___ test_b ___\nother.py:3:"),
        ("a.py::T::test_b[1]", "___ ERROR at setup of T.test_b[1] ___", "___ T.test_b[10] ___"),
        ("test_b (app.T)", "======\nFAIL: test_b (app.T)\n------", "======\nFAIL: test_c (app.T)\n------"),
        ("cart::total", "---- cart::total stdout ----", "---- cart::totals stdout ----"),
        ("TestTotal", "=== RUN   TestTotal", "=== RUN   TestTotals"),
    ],
)
def test_a_test_gets_its_own_part_of_the_log(test, own, other):
    part = own_part(f"{other}\nnot mine\n{own}\nthe cause\n{other}\nnot mine\n".encode(), test)
    assert part.endswith(b"the cause") and b"not mine" not in part


def test_a_long_part_keeps_its_end_and_an_unnamed_test_has_none():
    log = b"___ test_b ___\n" + b"a frame\n" * 10**5 + b"E   the cause\n"
    assert own_part(log, "a.py::test_b").endswith(b"the cause") and len(own_part(log, "a.py::test_b")) < 9000
    assert own_part(log, "a.py::test_c") is None


def test_a_test_never_gets_its_namesakes_traceback():
    log = b"""____ ERROR collecting tests/test_b.py ____
ImportError
____ test_x ____
pkg/tests/test_a.py:3: the other
____ test_x ____
tests/test_a.py:3: its own
"""
    assert own_part(log, "tests/test_a.py::test_x").endswith(b"its own")
    assert own_part(log, "tests/test_b.py::test_x").endswith(b"ImportError")
    assert own_part(log, "tests/test_c.py::test_x") is None
