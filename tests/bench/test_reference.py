"""The workspace's reference, on made-up nights."""

import random
import shutil

import pytest

from harness.bench.gate import gate_run, save_gate
from harness.bench.night import Night
from harness.bench.workspace import accept
from harness.errors import InputError
from harness.runs.config import Config
from harness.runs.store.records import EnvironmentInfo, Rule
from harness.runs.store.run import load_run
from tests.analysis.made_up import save_run
from tests.support import ROOT, harness

PASS, FAIL, OPEN = 0, 1, 3
WATCHED = Config(fail_on_regression=True)


def passing(passes, tasks=40):
    return "P " * passes + "F " * (tasks - passes)


class Workspace:
    def __init__(self, folder):
        self.folder, self.count = folder, 0

    def night(self, words, config=WATCHED, change=lambda info: None, **fields):
        self.count += 1
        path = save_run(self.folder / f"iteration-{self.count}", words, **fields)
        run = load_run(path)
        change(run.info)
        run.save()
        Night().save(path)
        self.gate = gate_run(path, config)
        Night(verdict=self.gate.verdict, finished=True).save(path)
        return self.gate.exit_status


@pytest.fixture
def ws(tmp_path):
    return Workspace(tmp_path)


def test_a_first_night_is_open_and_becomes_the_reference(ws):
    assert ws.night(passing(30)) == OPEN and "no reference" in ws.gate.checks[0].detail
    assert ws.night(passing(30)) == PASS


def test_a_first_night_that_states_only_thresholds_is_judged_on_those_and_the_next_is_watched(ws):
    floor = Config(thresholds={"min_pass_rate": 0.2})
    assert [ws.night(passing(passes), floor) for passes in (40, 10)] == [PASS, FAIL]
    assert ws.night(passing(10), Config(thresholds={"min_pass_rate": 0.2}, fail_on_regression=False)) == PASS
    assert ws.night(passing(10), floor) == FAIL


@pytest.mark.parametrize("step", [1, 2, 4])
@pytest.mark.parametrize("nights_a_step", [1, 4])
def test_a_slow_decline_fails_no_later_than_against_the_first_night(ws, step, nights_a_step):
    ws.night(passing(40))
    exits = [(lost, ws.night(passing(40 - lost))) for lost in range(step, 9, step) for _ in range(nights_a_step)]
    assert exits[0][1] == PASS and {status for lost, status in exits if lost >= 5} == {FAIL}


def test_a_failed_night_is_no_reference_until_it_is_accepted(ws):
    assert [ws.night(passing(passes)) for passes in (40, 20, 20)] == [OPEN, FAIL, FAIL]
    assert "harness accept" in ws.gate.checks[0].next_step
    assert harness("accept", ws.folder).returncode == 0
    assert [ws.night(passing(passes)) for passes in (20, 10)] == [PASS, FAIL]
    assert gate_run(ws.folder / "iteration-3", WATCHED).exit_status == FAIL


def test_the_first_strict_night_that_keeps_up_takes_over_from_the_leaderboards_rule(ws):
    official = {"rule": Rule(name="leaderboard")}
    ws.night(passing(40), **official)
    assert ws.night(passing(20)) == FAIL
    assert ws.night("P " * 30 + "X " * 10) == PASS and ws.gate.comparison.by_leaderboard
    assert ws.night(passing(40), **official) == PASS and ws.gate.comparison.by_leaderboard
    assert ws.night("P " * 20 + "X " * 20) == FAIL and not ws.gate.comparison.by_leaderboard
    assert ws.night(passing(30)) == PASS
    assert ws.night(passing(30), **official) == FAIL


def test_an_earlier_night_can_be_accepted(ws):
    assert [ws.night(passing(passes)) for passes in (20, 40, 20)] == [OPEN, PASS, FAIL]
    accept(ws.folder / "iteration-1")
    assert ws.night(passing(20)) == PASS


def test_what_sets_no_level_cannot_be_accepted(ws):
    ws.night("? ?")
    for path in (ws.folder, ws.folder / "elsewhere"):
        with pytest.raises(InputError):
            accept(path)


def test_the_reference_rises_with_the_agent(ws):
    assert [ws.night(passing(passes, 10)) for passes in (3, 3, 3, 10, 3)] == [OPEN, PASS, PASS, PASS, FAIL]


def test_nights_that_keep_up_are_pooled_up_to_a_limit(ws):
    for _ in range(13):
        ws.night(passing(8, 10))
    assert len(ws.gate.comparison.old) == 10
    assert ws.night(passing(6, 10)) == FAIL


def test_a_fall_from_a_night_that_failed_on_another_check_stays_open(ws):
    def night(passes, tokens):
        config = Config(thresholds={"max_avg_tokens": 10})
        return ws.night(passing(passes), config, each={"a": {"tokens": tokens}})

    assert [night(40, 99), night(0, 1), night(0, 1), night(40, 1), night(0, 1)] == [FAIL, OPEN, OPEN, PASS, FAIL]


def other_content(info):
    for task in info.set.tasks:
        task.digest = "edited"


def other_parser(info):
    for task in info.set.tasks:
        task.parser = "mine"


def other_image(info):
    info.environment = EnvironmentInfo(images={task.instance_id: "sha256:2" for task in info.set.tasks})


def other_judge(info):
    info.rule = Rule(name="strict", judge="another")


def usual(info):
    info.rule = Rule(name="strict", judge="one")
    info.environment = EnvironmentInfo(images={task.instance_id: "sha256:1" for task in info.set.tasks})
    for task in info.set.tasks:
        task.parser, task.image = "", "tests:latest"


@pytest.mark.parametrize("edit", [other_content, other_parser, other_image, other_judge])
def test_a_night_that_was_graded_otherwise_is_open_and_sets_the_level_only_if_it_did_not_fall(ws, edit):
    def edited(info):
        usual(info)
        edit(info)

    ws.night(passing(40), change=usual)
    assert [ws.night(passing(passes), change=edited) for passes in (0, 0, 40, 40, 0)] == [OPEN, OPEN, OPEN, PASS, FAIL]


def test_a_pinned_reference_from_another_image_of_the_same_name_approves_nothing(ws):
    ws.night(passing(40), change=usual)
    pinned = Config(reference=[ws.folder / "iteration-1"])
    assert ws.night(passing(40), pinned, change=usual) == PASS
    assert ws.night(passing(40), pinned, change=lambda info: (usual(info), other_image(info))) == OPEN


def test_a_fall_among_a_few_edited_tasks_is_not_left_out(ws):
    ws.night(passing(40))
    edited = {f"t{number}": "edited" for number in range(30, 40)}
    assert [ws.night(passing(passes), digests=edited) for passes in (30, 30, 40)] == [OPEN, OPEN, PASS]


def test_new_tasks_and_a_stuck_task_get_their_level_from_a_later_night(ws):
    assert ws.night("P " * 9 + "?") == OPEN
    assert ws.night("P " * 9 + "?") == PASS
    assert ws.night(passing(16, 16)) == PASS
    assert ws.night(passing(9, 16)) == FAIL


def test_a_reference_that_was_deleted_leaves_the_gate_open(ws):
    ws.night(passing(40))
    ws.night(passing(37))
    Night(verdict="PASS", finished=True, reference=[1]).save(ws.folder / "iteration-2")
    shutil.rmtree(ws.folder / "iteration-1")
    assert ws.night(passing(34)) == OPEN and "iteration-1" in ws.gate.checks[0].detail


def test_imported_nights_are_judged_by_their_stored_gates(tmp_path):
    def night(number, passes, config):
        path = save_run(tmp_path / f"iteration-{number}", passing(passes))
        save_gate(gate := gate_run(path, config), path)
        return gate.exit_status

    assert night(1, 10, Config(thresholds={"min_pass_rate": 0.5})) == FAIL
    assert [night(2, 10, WATCHED), night(3, 10, WATCHED)] == [OPEN, PASS]


@pytest.mark.parametrize("seed", range(8))
def test_whatever_the_nights_do_the_reference_does_not_sink(ws, seed):
    draw, passes, best_level = random.Random(seed), 30, 0.0
    for _ in range(15):
        passes = max(0, min(40, passes + draw.choice([-12, -3, -2, -1, -1, 0, 1, 8])))
        status = ws.night(passing(passes))
        if found := ws.gate.comparison:
            level = found.rates(found.old)[0]
            assert level >= found.old[0].low - 2 / 40 - 1e-9 and found.old[0].low >= best_level
            best_level = found.old[0].low
            assert status != PASS or passes / 40 > best_level - 5 / 40 + 1e-9


def test_a_task_with_a_gap_keeps_the_level_of_its_graded_trials(ws):
    ws.night("?PPP ?PPP", Config())
    assert [ws.night("FFFF FFFF", Config()) for _ in range(2)] == [FAIL, FAIL]


def test_an_acceptance_does_not_pass_to_another_night_of_the_same_number(ws):
    ws.night(passing(40), created="2026-01-01T00:00:00Z")
    ws.night(passing(20), created="2026-01-02T00:00:00Z")
    accept(ws.folder)
    ws.count = 0
    assert [ws.night(passing(passes)) for passes in (40, 0, 0)] == [OPEN, FAIL, FAIL]


def test_a_damaged_night_matters_only_if_it_may_be_the_reference(ws):
    assert [ws.night(passing(passes)) for passes in (40, 0)] == [OPEN, FAIL]
    (ws.folder / "iteration-2/run.json").write_text("")
    assert ws.night(passing(0)) == FAIL
    (ws.folder / "iteration-1/trials.jsonl").write_text("")
    assert [ws.night(passing(0)) for _ in range(2)] == [OPEN, OPEN]
    (ws.folder / "iteration-1/run.json").write_text("")
    with pytest.raises(InputError, match="harness accept"):
        ws.night(passing(0))


def test_a_later_gate_changes_no_imported_nights_standing(tmp_path):
    def gate(number, config=WATCHED):
        save_gate(found := gate_run(tmp_path / f"iteration-{number}", config), tmp_path / f"iteration-{number}")
        return found.exit_status

    for number, passes in enumerate((20, 36, 20, 20), 1):
        save_run(tmp_path / f"iteration-{number}", passing(passes))
    assert [gate(1), gate(2), gate(3)] == [OPEN, PASS, FAIL]
    assert [gate(2, Config(thresholds={"min_pass_rate": 1})), gate(3)] == [FAIL, FAIL]
    shutil.rmtree(tmp_path / "iteration-2")
    assert gate(4) == OPEN


def test_a_night_of_the_first_release_is_still_held_to_its_own_reference(tmp_path):
    workspace = shutil.copytree(ROOT / "tests/fixtures/v1/project/workspace", tmp_path / "workspace")
    night = workspace / "iteration-2"
    for config in (None, Config(thresholds={"min_pass_rate": 0}, fail_on_regression=False)):
        save_gate(gate_run(night, config), night)
    own = gate_run(night)
    assert [check.name for check in own.checks] == ["min_pass_rate", "no_regression"]
    assert own.comparison.old[0].run.path.resolve() == workspace / "iteration-1"


def test_a_fall_that_no_test_would_find_reliably_is_open(ws):
    assert [ws.night(passing(passes, 5)) for passes in (5, 1, 5)] == [OPEN, OPEN, PASS]


def test_an_agent_that_always_crashed_is_not_approved(ws):
    assert ws.night("C T", Config(thresholds={"min_pass_rate": 0})) == OPEN
