import json
from itertools import product
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.bench.gate import gate_run
from harness.errors import Exit
from harness.runs.config import Config
from harness.workflows.results.compare import Arms
from tests.analysis.made_up import limits, save_json, save_run
from tests.support import harness

PASS, FAIL, INCOMPLETE = Exit.DONE, Exit.FAILED, Exit.INCOMPLETE


def outcomes(gate):
    return {check.name: check.outcome for check in gate.checks}


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("PPP PPP PPF PPF PPF", PASS),
        ("PPP PPP PPF PPF PFF", FAIL),
        ("PPP PPP PP? PP? PP-", PASS),
        ("PPP PPP PPF PPF P?F", INCOMPLETE),
        ("PPP PPP PPF PFT P?C", FAIL),
        ("--- --- --- --- ---", INCOMPLETE),
    ],
)
def test_twelve_of_fifteen_meets_four_fifths(tmp_path, words, status):
    assert gate_run(save_run(tmp_path, words), limits(min_pass_rate=0.8)).exit_status == status


def test_a_near_miss_is_neither_rounded_up_nor_shown_as_a_tie(tmp_path):
    (check,) = gate_run(save_run(tmp_path, "PPF"), limits(min_pass_rate=0.6667)).checks
    assert (check.outcome, check.detail) == ("missed", "pass rate 66.667%, at least 66.670% needed")


def test_each_default_holds_for_a_skill_unless_it_is_stated_or_null(tmp_path):
    plain, skill = save_run(tmp_path / "plain", "F"), save_run(tmp_path / "skill", {"with_skill": "F"})
    assert len(gate_run(skill, Config()).checks) == len(gate_run(plain, Config(skill_name="s")).checks) == 4
    assert list(outcomes(gate_run(plain, limits(min_pass_rate=0)))) == ["min_pass_rate"]
    assert outcomes(gate_run(skill, limits(max_avg_duration_seconds=300)))["min_pass_rate"] == "missed"
    config = limits(min_pass_rate=None, max_avg_tokens=5)
    for same in (config, Config.model_validate_json(config.model_dump_json())):
        found = {check.name: (check.threshold, check.stated) for check in gate_run(skill, same).checks}
        assert found == {
            "max_avg_tokens": (5, True),
            "max_avg_duration_seconds": (120, False),
            "min_improvement_ratio": (1, False),
        }


def test_an_unknown_figure_holds_the_gate_only_for_a_stated_threshold(tmp_path):
    run = save_run(tmp_path, {"with_skill": "P"})
    default, stated = gate_run(run, Config()), gate_run(run, limits(max_avg_tokens=5))
    assert outcomes(default)["max_avg_tokens"] == outcomes(stated)["max_avg_tokens"] == "not_measured"
    assert (default.exit_status, stated.exit_status) == (PASS, INCOMPLETE)


def test_an_outage_is_incomplete_whatever_it_spent(tmp_path):
    run = save_run(tmp_path, "?? ??", {"a": {"tokens": 9, "seconds": {"agent": 900}}})
    assert gate_run(run, limits(max_avg_tokens=5, max_avg_duration_seconds=5)).exit_status == INCOMPLETE


def test_ceilings_are_on_the_agents_own_figures(tmp_path):
    run = save_run(tmp_path, "P T", {"a": {"tokens": 100, "seconds": {"agent": 0.3, "test": 500}}})
    assert gate_run(run, limits(max_avg_tokens=100, max_avg_duration_seconds=0.3)).approved
    (check,) = gate_run(run, limits(max_avg_tokens=99)).checks
    assert (check.outcome, {task.instance_id for task in check.responsible}) == ("missed", {"t0", "t1"})


@pytest.mark.parametrize(
    ("skill", "baseline", "outcome"),
    [
        ("PPP PPP", "PPP PPF", "met"),
        ("PPP PPF", "PPP PPF", "missed"),
        ("PPP PPF", "PPP P?F", "undecided"),
        ("PPP PPP", "??? ???", "undecided"),
        ("PFF FFF", "FFF FFF", "met"),
        ("FFF FFF", "FFF FFF", "missed"),
        ("FFF FFF", "CCC TTT", "skipped"),
    ],
)
def test_improvement_over_the_baseline(tmp_path, skill, baseline, outcome):
    run = save_run(tmp_path, {"new": skill, "old": baseline})
    (check,) = gate_run(run, limits(min_improvement_ratio=1.2), arms=Arms("new", "old")).checks
    assert check.outcome == outcome


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("PPPPPP", "FFFFPP", INCOMPLETE),
        ("PPPPPP", "FFFFFP", FAIL),
        ("PPPPPP", "FFFF?P", INCOMPLETE),
        ("PPPP?P", "FFFFFP", INCOMPLETE),
        ("PPPPPPPP", "FFFFPPPP", PASS),
        ("PPPPPPPP", "FFF?PPPP", PASS),
        ("PPPPPP", "FFFFF?", FAIL),
    ],
)
def test_regression_against_a_pinned_reference(tmp_path, old, new, status):
    config = Config(reference=[save_run(tmp_path / "old", " ".join(old))])
    gate = gate_run(save_run(tmp_path / "new", " ".join(new)), config)
    assert gate.exit_status == status
    assert ("80% power" in gate.checks[0].detail) == (status == PASS)


def test_a_run_that_was_stopped_at_a_look_fails(tmp_path):
    old, words = save_run(tmp_path / "old", "P " * 10 + "F " * 30), "F " * 10 + "- " * 30
    assert gate_run(save_run(tmp_path / "a", words, stopped_early=True), Config(), [old]).exit_status == FAIL
    assert gate_run(save_run(tmp_path / "b", words), Config(), [old]).exit_status == INCOMPLETE


@settings(max_examples=12)
@given(st.text("PPF", min_size=6, max_size=6), st.text("PFF", min_size=6, max_size=6))
def test_a_decided_gate_stays_so_however_the_ungraded_trials_end(tmp_path_factory, old, new):
    folder = tmp_path_factory.mktemp("runs")

    def status(old_last, new_last):
        reference = save_run(folder / "old", " ".join(old + old_last))
        return gate_run(save_run(folder / "new", " ".join(new + new_last)), limits(min_pass_rate=0.2), [reference])

    endings = {status(*letters).exit_status for letters in product("PF", repeat=2)}
    decided = status("?", "?").exit_status
    assert (decided == FAIL) == (endings == {FAIL})
    assert decided != PASS or endings == {PASS}


def test_a_failing_gate_names_figures_tasks_and_the_next_step(tmp_path):
    run = save_run(tmp_path, {"with_skill": "PPP PPF FFF", "baseline": "FFF FFF PFF"})
    done = harness("gate", run)
    assert done.returncode == FAIL
    for words in ("FAIL", "pass rate 55.6%, at least 80.0%", "test_t2 fails", "/skill-forge evolve", "Not approved"):
        assert words in done.stdout
        assert words in (run / "gate.md").read_text()
    stored = json.loads((run / "gate.json").read_text())
    (failure,) = stored["failures"]
    assert (failure["name"], [entry["eval_id"] for entry in failure["evals"]]) == ("min_pass_rate", ["t2", "t1"])
    assert stored["approved"] is False


def test_junit_keeps_names_as_text(tmp_path):
    run = save_run(tmp_path / "run", "F", {"a": {"failed_tests": ["</failure>]]>\x00\uffffé"]}})
    config = save_json(tmp_path / "c.json", {"thresholds": {"min_pass_rate": 1, "min_improvement_ratio": 1}})
    done = harness("gate", run, "--config", config, "--against", run, "--format", "junit", "--out", config / "x")
    (suite,) = ElementTree.fromstring(done.stdout)
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert "</failure>]]>\\x00\\uffffé fails" in suite.find("testcase/failure").text
    assert done.returncode == FAIL
    assert "gate.json was not written" in done.stderr


def test_bad_input_exits_2(tmp_path):
    done = harness("gate", tmp_path / "absent")
    assert done.returncode == Exit.BAD_INPUT
    assert "neither a run nor an iteration" in done.stderr
