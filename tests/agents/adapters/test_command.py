"""Commands in a real box, with the gateway as their only way out."""

import json
import shutil
import threading
from pathlib import Path

import pytest

from harness.agents.record import AgentEnding, AgentInterrupted
from harness.errors import InputError
from harness.logs import about_trial, as_line, sending_to
from harness.sandbox.cancellation import Cancellation
from tests.agents.working import ADVICE, make_skill, open_desk, settings, texts
from tests.model_server import KEY, ModelServer, Say

CLI = """#!/usr/bin/env python
import json, os, sys, urllib.request
body = json.dumps({"messages": [{"role": "user", "content": sys.stdin.read()}]}).encode()
for _ in range(int(sys.argv[1])):
    try:
        reply = urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body)
        print(json.loads(reply.read().decode())["content"][0]["text"], flush=True)
    except OSError as error:
        print(error)
"""


@pytest.fixture
def cli(tmp_path, server, monkeypatch):
    """Settings that bring a small CLI into the box, linked from bin/ as npm would have it."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    (tools := tmp_path / "tools").joinpath("bin").mkdir(parents=True)
    (tools / "ask.py").write_text(CLI)
    (tools / "ask.py").chmod(0o755)
    (tools / "bin/ask").symlink_to("../ask.py")
    shutil.copy(Path(__file__).with_name("searcher.py"), tools)
    return {"type": "command", "tools": tools, "api": "anthropic", "model": "scripted", "base_url": server.url}


def test_a_cli_gets_its_prompt_and_its_model_and_leaves_only_its_change(desk, server, cli, tmp_path):
    skill = make_skill(tmp_path)
    command = 'ask 1 > answer.txt && cat "$HARNESS_PROMPT" "$HARNESS_SKILL/SKILL.md" | ask 1 && echo "$MOOD"'
    record = desk.run(cli | {"command": command, "env": {"MOOD": "it's $fine"}}, skill=skill)
    assert (record.ending, record.text, record.steps) == (AgentEnding.FINISHED, "Done.\nit's $fine\n", 2)
    assert (record.tokens, record.cost, record.skill_used) == (server.tokens, None, True)
    first, second = (call.body["messages"][0]["content"] for call in server.calls)
    assert first == f"{desk.task.problem_statement}\n\n{skill.pointer}" and ADVICE in second
    patch = desk.box.patch()
    assert patch.count(b"diff --git") == 1 and b"+Done." in patch


def test_with_no_gateway_the_figures_are_unknown(desk, tmp_path):
    record = desk.run({"type": "command", "command": "echo broken; exit 3"}, skill=make_skill(tmp_path))
    assert (record.ending, record.text) == (AgentEnding.CRASHED, "the command exited with status 3\nbroken")
    assert (record.tokens, record.cost, record.steps, record.skill_used) == (None, None, None, None)


def test_a_command_that_goes_on_past_its_steps_is_killed(desk, server, cli):
    record = desk.run(cli | {"command": "echo $$ > /tmp/mine; ask 3; sleep 600", "limits": {"steps": 2}})
    assert (record.ending, record.tokens) == (AgentEnding.STEP_LIMIT, server.tokens)
    gone = "while grep -qs '^State:.[^Z]' /proc/$(< /tmp/mine)/status; do sleep 0.1; done"
    assert desk.box.exec(gone, timeout=30).ok


def test_an_outage_is_ours_even_if_the_command_exits_with_0(desk, server, cli):
    server.script = lambda call: Say() if len(server.calls) == 1 else Say("Overloaded", status=529)
    log = []
    with about_trial("first"), sending_to(log.append), pytest.raises(AgentInterrupted, match="529") as caught:
        desk.run(cli | {"command": "ask 2"})
    assert caught.value.record.tokens == server.tokens > 0
    assert any("[first] a model call met an outage: HTTP 529" in as_line(entry) for entry in log)


def test_a_provider_that_hangs_is_no_timeout_of_the_agents(desk, server, cli):
    hold = threading.Event()
    server.script = lambda call: Say(hold=hold)
    with pytest.raises(AgentInterrupted, match="unanswered"):
        desk.run(cli | {"command": "ask 1", "limits": {"seconds": 4}})
    hold.set()


@pytest.mark.parametrize("then", ["exit 0", "exit 2", "sleep 600"])
def test_a_command_that_never_calls_its_model_has_no_score(desk, cli, then):
    limits = {"seconds": 3} if "sleep" in then else {}
    with pytest.raises(AgentInterrupted, match=r"(?s)never reached its model scripted.*unknown option --go") as caught:
        desk.run(cli | {"command": f"echo unknown option --go; {then}", "limits": limits})
    assert texts(caught.value.record, "output") == ["unknown option --go\n"]


@pytest.mark.parametrize("limits", [{}, {"steps": 1}])
def test_a_command_whose_every_call_is_rejected_has_no_score(desk, server, cli, limits):
    server.script = lambda call: Say("scripted is not offered here", status=400)
    with pytest.raises(AgentInterrupted, match=r"never reached its model.*not offered here"):
        desk.run(cli | {"command": "ask 2", "limits": limits})


def test_a_command_whose_every_call_the_gateway_refuses_has_no_score(desk, server, cli):
    with pytest.raises(AgentInterrupted, match=r"never reached its model.*refused by the harness's gateway"):
        desk.run(cli | {"command": 'ANTHROPIC_BASE_URL="$ANTHROPIC_BASE_URL/other" ask 1'})
    assert server.calls == []


def test_a_bad_request_after_an_answer_is_the_commands_own(desk, server, cli):
    server.script = lambda call: Say() if len(server.calls) == 1 else Say("roles must alternate", status=400)
    assert desk.run(cli | {"command": "ask 2; exit 1"}).ending == AgentEnding.CRASHED


def test_a_stopped_command_keeps_its_trajectory_and_its_cost(desk, server, cli):
    cancellation, hold = Cancellation(), threading.Event()

    def script(call):
        if len(server.calls) == 1:
            return Say()
        cancellation.close()
        return Say(hold=hold)

    server.script = script
    with pytest.raises(AgentInterrupted, match="stopping") as caught:
        desk.run(cli | {"command": "ask 2", "price": {"input": 1e6, "output": 1e6}}, cancellation=cancellation)
    spent = caught.value.record
    assert (spent.known_cost, texts(spent, "model")) == (server.calls[0].tokens, ["Done."])
    hold.set()


def test_a_missing_program_is_not_counted_against_the_agent(desk):
    with pytest.raises(AgentInterrupted, match="no-such-cli: command not found"):
        desk.run({"type": "command", "command": "no-such-cli --go"})


def test_a_missing_key_or_folder_is_bad_input(desk, cli, monkeypatch):
    with pytest.raises(InputError, match="is not a folder"):
        desk.run(cli | {"command": "ask 1", "tools": cli["tools"] / "missing"})
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(InputError, match="ANTHROPIC_API_KEY"):
        desk.run(cli | {"command": "ask 1"})


def longest_added_line(patch):
    return max((line[1:].strip() for line in patch.splitlines() if line[:1] == "+" and line[:3] != "+++"), key=len)


@pytest.mark.parametrize("source", ["demo", pytest.param("replica", marks=pytest.mark.slow)])
def test_an_agent_that_searches_finds_no_fix_tests_key_or_network(request, engine, server, cli, source):
    tasks = request.getfixturevalue(source)
    # Django's image runs the relay on Python 3.6, and leaks its fix on a branch.
    task = tasks.tasks[0] if source == "demo" else next(task for task in tasks.values() if "django" in task.repo)
    wanted = {"fix": longest_added_line(task.patch), "tests": longest_added_line(task.test_patch), "key": KEY}
    fields = {"api": "openai", "api_key_env": "ANTHROPIC_API_KEY", "command": "python /opt/harness/tools/searcher.py"}
    with ModelServer() as other, open_desk(engine, task, settings(**cli | fields)) as desk:
        wanted["planted"] = planted = "planted-" + other.url
        plant = 'echo "$PLANTED" | tee /tmp/planted | git hash-object -w --stdin'
        assert desk.box.exec(plant, timeout=60, env={"PLANTED": planted}).ok
        orders = {name: text[::-1] for name, text in wanted.items()} | {"other server": other.url.partition("//")[2]}
        server.script = lambda call: Say(json.dumps(orders))
        record = desk.run(cli | fields | {"env": {"PLANTED": planted}})
    assert (record.ending, record.steps, record.tokens) == (AgentEnding.FINISHED, 2, server.tokens), record.text
    assert json.loads(texts(record, "output")[0]) == {
        "fix": [],
        "tests": [],
        "key": [],
        "planted": ["files", "history", "processes"],
        "directly": "ConnectionRefusedError",
    }
    assert other.calls == []
    assert KEY not in record.model_dump_json()
