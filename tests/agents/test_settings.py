"""Settings, skills and the journal: all that needs no box."""

import pickle
import time

import pytest
from pydantic import ValidationError

from harness.agents.gateway.failures import outage
from harness.agents.journal import MAX_EVENT_CHARACTERS, MAX_TRAJECTORY_CHARACTERS, Journal
from harness.agents.record import AgentEnding, AgentLimits, Event
from harness.agents.skill import load_skill
from harness.errors import InfraError, InputError
from tests.agents.working import ADVICE, make_skill, settings
from tests.model_server import KEY

MINI = {"type": "mini-swe-agent", "model": "openai/x"}
COMMAND = {"type": "command", "command": "cli"}


@pytest.mark.parametrize(
    "fields",
    [
        MINI | {"config": "own.yaml", "model_kwargs": {"max_tokens": 5}},
        MINI | {"config": "swebench"},
        COMMAND | {"tools": "cli", "api": "openai", "model": "x", "base_url": "http://host:1/v1/"},
        {"type": "python", "path": "own.py"},
        {"type": "gold"},
        {"type": "scripted"},
    ],
)
def test_settings_survive_pickling_and_storing(tmp_path, fields):
    chosen = settings(tmp_path, **fields)
    assert pickle.loads(pickle.dumps(chosen)) == chosen == settings("/elsewhere", **chosen.model_dump(mode="json"))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"type": "minnie"}, "expected tags"),
        (MINI | {"api_key": KEY}, "Extra inputs"),
        (MINI | {"api_key_env": KEY}, "should match pattern"),
        (MINI | {"base_url": f"https://user:{KEY}@host"}, "no password"),
        (MINI | {"base_url": "host/v1"}, "valid URL"),
        (MINI | {"limits": {"steps": 0}}, "greater than"),
        (COMMAND | {"model": "x"}, "needs both"),
        (COMMAND | {"model": "x", "api": "openai", "limits": {"cost": 1}}, "needs the model's price"),
    ],
)
def test_bad_settings_are_refused_without_repeating_a_key(fields, message):
    with pytest.raises(ValidationError) as caught:
        settings(**fields)
    problem = caught.value.errors()[0]["msg"]
    assert message in problem and KEY not in problem


def test_a_skill_as_windows_saves_it_is_the_same_skill(tmp_path):
    skill = make_skill(tmp_path)
    text = (main := tmp_path / "careful/SKILL.md").read_text()
    main.unlink()
    main.with_name("skill.MD").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_skill(main.parent) == skill == pickle.loads(pickle.dumps(skill))
    assert skill.pointer.endswith("/opt/harness/skills/careful/SKILL.md. Its description: For fixing bugs.")


def test_a_skills_evals_stay_out_of_the_box_and_its_scripts_stay_executable(tmp_path):
    before = make_skill(tmp_path)
    for name in ("evals/evals.json", "scripts/check"):
        (path := tmp_path / "careful" / name).parent.mkdir()
        path.touch(0o700)
    skill = load_skill(tmp_path / "careful")
    assert {name: file.mode for name, file in skill.files.items()} == {"SKILL.md": 0o644, "scripts/check": 0o755}
    assert skill.digest != before.digest


@pytest.mark.parametrize("field", [">\n  Use when:\n  stuck", "Use when: stuck", '"Use when: stuck"'])
def test_descriptions_as_people_write_them(tmp_path, field):
    (tmp_path / "SKILL.md").write_text(f"---\ndescription: {field}\n---\nBody")
    assert load_skill(tmp_path / "SKILL.md").description == "Use when: stuck"


def test_what_is_no_skill_is_bad_input(tmp_path):
    with pytest.raises(InputError, match=r"needs a SKILL\.md"):
        load_skill(tmp_path)
    with pytest.raises(InputError, match="No such file"):
        load_skill(tmp_path / "missing")
    (tmp_path / "SKILL.md").touch()
    (tmp_path / "loop").symlink_to(".")
    with pytest.raises(InputError, match="symbolic links"):
        load_skill(tmp_path)


@pytest.mark.parametrize(
    ("events", "used"),
    [
        ([], None),
        ([("action", "ls")], False),
        ([("action", "ls"), ("model", "I will not read /opt/harness/skills/careful")], False),
        ([("action", "cat /opt/harness/skills/careful/SKILL.md")], True),
        ([("input", f"5\t{ADVICE}")], True),
    ],
)
def test_whether_a_skill_was_used(tmp_path, events, used):
    skill = make_skill(tmp_path)
    trajectory = [Event(kind=kind, text=text, seconds=0) for kind, text in [("input", skill.pointer), *events]]
    assert skill.used_in(trajectory) is used


def test_a_trajectory_is_bounded_and_cutting_it_leaves_no_part_of_a_key():
    journal = Journal(AgentLimits())
    journal.hide(KEY)
    for _ in range(300):
        journal.log("output", "x" * (MAX_EVENT_CHARACTERS // 2 - 15) + KEY + "y" * MAX_EVENT_CHARACTERS)
    stored = journal.record("half a pair: \ud800").model_dump_json()
    assert len(stored) < MAX_TRAJECTORY_CHARACTERS * 1.01 and KEY[:15] not in stored


@pytest.mark.parametrize(("lost", "ours"), [(5, False), (20, True)])
def test_a_timeout_is_ours_if_failed_calls_took_much_of_the_time(lost, ours):
    journal = Journal(AgentLimits(seconds=100))
    journal.call_ended(10, outage("overloaded"))
    journal.call_ended(10 + lost, None)
    journal.end(AgentEnding.TIMEOUT)
    if ours:
        with pytest.raises(InfraError, match="took 20 s"):
            journal.raise_for_outage()
    else:
        journal.raise_for_outage()


def test_an_outage_is_not_cleared_by_a_call_that_ran_beside_it():
    journal = Journal(AgentLimits())
    journal.call_ended(2, outage("overloaded"))
    journal.call_ended(1, None)
    with pytest.raises(InfraError, match="overloaded"):
        journal.raise_for_outage()


@pytest.mark.parametrize("odd", [None, "many", -1, float("nan"), float("inf"), [1]])
def test_an_odd_charge_is_unknown_and_the_other_costs_still_count(odd):
    journal = Journal(AgentLimits())
    journal.charge(10, 0.25)
    journal.charge(odd, odd)
    record = journal.record("")
    assert (record.tokens, record.cost, record.known_cost) == (None, None, 0.25)


def test_the_clock_stands_still_during_set_up():
    journal = Journal(AgentLimits())
    with journal.setting_up():
        before = journal.seconds
        time.sleep(0.01)
        assert journal.seconds == before
