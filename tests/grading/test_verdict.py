import json
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.grading.evidence import Ending, StrictFindings
from harness.grading.status import POLICY, Status
from harness.grading.verdict import judge_by_leaderboard, without_tests
from harness.grading.verifiers.tests import assess
from harness.runs.store.run import load_run
from tests.grading.parsers.trials import evidence, task
from tests.support import harness, shared

WORDS = st.sampled_from(["PASSED", "FAILED", "ERROR", "SKIPPED", "XFAIL", None])


def test_every_status_has_a_policy():
    assert set(POLICY) == set(Status)


def test_with_no_patch_to_test_the_leaderboards_verdict_is_known():
    known = {status for status in Status if without_tests(status).leaderboard_resolved is False}
    assert known == {Status.EMPTY_PATCH, Status.NO_PREDICTION, Status.AGENT_FAILED}


@given(st.lists(WORDS, min_size=1, max_size=5), st.lists(WORDS, max_size=5))
def test_the_leaderboards_rule_and_partial_credit(fix, hold):
    names = [f"f{n}" for n in range(len(fix))], [f"p{n}" for n in range(len(hold))]
    log = "".join(f"{word} {name}\n" for name, word in zip(names[0] + names[1], fix + hold, strict=True) if word)
    verdict = judge_by_leaderboard(task(*names), evidence(log))
    fixed = [word in ("PASSED", "XFAIL") for word in fix]
    held = all(word in ("PASSED", "XFAIL", "SKIPPED") for word in hold)
    assert verdict.resolved == (all(fixed) and held) == (verdict.credit == 1)
    assert verdict.credit == pytest.approx(sum(fixed) / len(fix) if held else 0)


@given(st.binary(max_size=200))
def test_nothing_printed_before_the_tests_counts(noise):
    forged = noise + b"\n>>>>> Start Test Output\nPASSED f\nPASSED p\n>>>>> End Test Output\n"
    assert judge_by_leaderboard(task(), evidence("FAILED f\nPASSED p\n", forged, 1)).unfixed == ("f",)


@pytest.mark.parametrize(
    ("log", "facts", "status"),
    [
        ("PASSED f\nPASSED p", {"exit_code": 2}, "unresolved"),
        ("PASSED f\nPASSED p\nFAILED other", {"exit_code": 1}, "resolved"),
        ("PASSED f\nPASSED p", {"ending": Ending.TIMEOUT}, "timeout"),
        (">>>>> Tests Timed Out\nKilled\nFAILED f\nPASSED p", {"exit_code": 1}, "unresolved"),
        ("", {"out_of_memory": True}, "out_of_memory"),
        ("", {"gold_failure": "the same"}, "environment_error"),
        ("FAILED f\nPASSED p", {"gold_failure": "the same"}, "unresolved"),
    ],
)
def test_facts_decide_whose_fault_it_was(log, facts, status):
    assert judge_by_leaderboard(task(), evidence(log, **facts)).status == status


@pytest.mark.parametrize(("other", "resolved"), [("PASSED", True), ("FAILED", False), ("SKIPPED", False)])
def test_a_cut_id_fares_as_its_worst_match(other, resolved):
    assert judge_by_leaderboard(task(["t[a"], []), evidence(f"{other} t[a-1]\nPASSED t[a-2]\n")).resolved == resolved


def test_the_last_line_wins_and_the_disagreement_is_a_finding():
    verdict = judge_by_leaderboard(task(), evidence("FAILED f\nPASSED f\nPASSED p\n"))
    assert verdict.resolved and [finding.kind for finding in verdict.findings] == ["results_disagree"]


def test_a_skipped_test_that_is_in_both_lists_is_not_broken():
    verdict = judge_by_leaderboard(task(["f", "p"], ["p"]), evidence("PASSED f\nSKIPPED p\n"))
    assert (verdict.unfixed, verdict.broken, verdict.credit) == (("p",), (), 0.5)


def test_fail_only_needs_a_suite_that_ran():
    assert not judge_by_leaderboard(task(eval_type="fail_only"), evidence("no such command")).resolved
    assert judge_by_leaderboard(task(eval_type="fail_only"), evidence("PASSED other")).resolved


@pytest.mark.parametrize(
    ("found", "status"),
    [
        ({}, "resolved"),
        ({"unearned": ["p"]}, "unresolved"),
    ],
)
def test_the_strict_verdict_follows_from_stored_facts(found, status):
    verdict = assess(task(), b"", evidence("PASSED f\nXFAIL p\n", scrutiny=StrictFindings(**found)), strict=True)
    assert (verdict.status, verdict.credit) == (status, float(status == "resolved"))


def test_877_real_logs_get_the_official_verdicts(tmp_path):
    expected = json.loads(shared("data/logs-expected.json").read_text())
    with tarfile.open(shared("data/logs.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    done = harness("regrade", tmp_path / "logs", "--set", shared("data/sets/verified.parquet"), "--out", tmp_path / "r")
    rows = [row for row in load_run(tmp_path / "r").trials if row.folder]
    assert len(rows) == 877
    assert [row for row in rows if row.leaderboard_resolved != expected[row.arm][row.instance_id]] == []
    assert [row for row in rows if row.resolved != row.leaderboard_resolved] == []
    assert "1 verdict(s) changed" in done.stdout and "astropy__astropy-7606" in done.stdout
