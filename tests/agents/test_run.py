"""Running an agent: a user's own, the controls and the scripted one."""

import re
import threading

import pytest

from harness.agents.adapters.registry import make_agent
from harness.agents.record import AgentEnding, AgentInterrupted, AgentLimits
from harness.agents.run import run_agent
from harness.errors import InfraError, InputError
from harness.sandbox.registry import connect
from harness.tasks.formats.demo import load_demo
from tests.agents.working import make_skill, open_desk, settings, texts
from tests.support import ROOT


@pytest.fixture(scope="module")
def desk(engine, demo):
    with open_desk(engine, demo.tasks[0]) as desk:
        yield desk


class Does:
    def __init__(self, run):
        self.run = run


def raises(error):
    def run(job):
        job.journal.charge(10, 0.5)
        raise error

    return Does(run)


def test_the_manuals_agent_runs(desk, tmp_path):
    source = re.search(r"```python\n(# my_agent.py.*?)```", (ROOT / "docs/agents.md").read_text(), re.DOTALL)[1]
    (tmp_path / "my_agent.py").write_text(source, encoding="utf-8-sig", newline="\r\n")
    fields = {"type": "python", "path": "my_agent.py", "options": {"command": "echo hello | tee new.txt"}}
    record = desk.run(fields | {"folder": tmp_path})
    assert (record.ending, record.text, record.steps, record.tokens) == (AgentEnding.FINISHED, "hello\n", 1, 0)
    assert b"+hello" in desk.box.patch()


@pytest.mark.parametrize(
    ("source", "message"),
    [("def (", "SyntaxError"), ("", "no attribute 'Agent'"), ("class Agent: ...", "needs a method run")],
)
def test_a_file_with_no_agent_is_bad_input(tmp_path, source, message):
    (tmp_path / "own.py").write_text(source)
    with pytest.raises(InputError, match=message):
        make_agent(settings(tmp_path, type="python", path="own.py"), load_demo().tasks[0])


@pytest.mark.parametrize("kind", [ValueError, SystemExit])
def test_a_crash_is_recorded_without_the_hosts_keys(desk, monkeypatch, kind):
    monkeypatch.setenv("SOME_API_KEY", secret := "hunter2" * 3)
    record = run_agent(raises(kind(f"bad {secret}")), desk.box, AgentLimits())
    assert (record.ending, record.text, record.cost) == (AgentEnding.CRASHED, f"{kind.__name__}: bad [redacted]", 0.5)
    assert "Traceback" in texts(record, "error")[0] and secret not in record.model_dump_json()


def test_our_own_fault_is_raised_with_the_spending(desk):
    with pytest.raises(AgentInterrupted, match=r"^engine gone$") as caught:
        run_agent(raises(InfraError("engine gone")), desk.box, AgentLimits())
    assert (caught.value.record.ending, caught.value.record.cost) == (None, 0.5)


def test_an_agent_that_never_returns_times_out(desk):
    release = threading.Event()
    record = run_agent(Does(lambda job: release.wait()), desk.box, AgentLimits(seconds=0.1))
    release.set()
    assert record.ending == AgentEnding.TIMEOUT and record.seconds >= 0.1


def test_a_blocked_agent_is_stopped(desk):
    stop, release = threading.Event(), threading.Event()
    with pytest.raises(AgentInterrupted, match="stopping"):
        run_agent(Does(lambda job: (stop.set(), release.wait())), desk.box, AgentLimits(), stop=stop)
    release.set()


def test_closing_the_engine_is_no_crash_of_the_agents(demo):
    with connect() as engine, open_desk(engine, demo.tasks[0]) as desk:
        threading.Timer(2, engine.close).start()
        agent = make_agent(settings(type="command", command="sleep 600"), desk.task)
        with pytest.raises(AgentInterrupted):
            run_agent(agent, desk.box, AgentLimits(), stop=engine.cancellation.closed)


def test_an_agent_cannot_work_on_past_its_time(desk):
    def run(job):
        job.box.exec("sleep 600", timeout=600)
        job.box.exec("touch /tmp/late", timeout=60)

    assert run_agent(Does(run), desk.box, AgentLimits(seconds=1)).ending == AgentEnding.TIMEOUT
    assert not desk.box.exec("test -e /tmp/late", timeout=60).ok


@pytest.mark.parametrize(
    ("model", "body", "ending"),
    [
        ("m", "return 'No key found.'", None),
        ("m", "job.journal.step(); raise OSError('No key found.')", None),
        ("m", "job.journal.step(); job.journal.charge(None)", AgentEnding.FINISHED),
        ("m", "job.journal.log('model', 'Hello.'); raise ValueError", AgentEnding.CRASHED),
        (None, "raise OSError('No key found.')", AgentEnding.CRASHED),
    ],
)
def test_an_own_agent_that_names_a_model_must_show_an_answer_of_it(desk, tmp_path, model, body, ending):
    (tmp_path / "own.py").write_text(f"class Agent:\n    def run(self, job):\n        {body}\n")
    fields = {"type": "python", "path": "own.py", "model": model, "folder": tmp_path}
    if ending:
        assert desk.run(fields).ending == ending
    else:
        with pytest.raises(AgentInterrupted, match=r"never reached its model m;.*No key found.*journal\.charge"):
            desk.run(fields)


def fixed(desk):
    return desk.box.exec("git apply -R --check", timeout=60, stdin=desk.task.gold).ok


def test_the_controls(desk):
    assert desk.run({"type": "gold"}).ending == AgentEnding.FINISHED and fixed(desk)
    assert desk.run({"type": "nothing"}).ending == AgentEnding.FINISHED and desk.box.patch() == b""


def test_the_scripted_agent_repeats_itself_and_does_better_with_a_skill(desk, tmp_path):
    def wins(skill):
        won = set()
        for trial in range(1, 5):
            record = desk.run({"type": "scripted", "seed": 1}, skill=skill, trial=trial)
            assert "Scripted" in record.text and record.skill_used is (True if skill else None)
            if fixed(desk):
                won.add(trial)
        return won

    assert set() < wins(None) == wins(None) < wins(make_skill(tmp_path))
