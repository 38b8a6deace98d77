"""Running an agent within its limits, whatever it does."""

import threading

import pytest

from harness.agents.adapters.registry import make_agent
from harness.agents.record import AgentEnding, AgentInterrupted
from harness.agents.run import run_agent
from harness.errors import InfraError
from harness.sandbox.cancellation import Cancellation
from harness.sandbox.registry import connect
from tests.agents.working import open_desk, settings, texts

IDLE = settings(type="nothing")


def within(seconds):
    return settings(type="nothing", limits={"seconds": seconds})


class Does:
    def __init__(self, run):
        self.run = run


def raises(error):
    def run(job):
        job.journal.charge(10, 0.5)
        raise error

    return Does(run)


@pytest.mark.parametrize("kind", [ValueError, SystemExit])
def test_a_crash_is_recorded_without_the_hosts_keys(desk, monkeypatch, kind):
    monkeypatch.setenv("SOME_API_KEY", secret := "hunter2" * 3)
    record = run_agent(raises(kind(f"bad {secret}")), desk.box, IDLE)
    assert (record.ending, record.text, record.cost) == (AgentEnding.CRASHED, f"{kind.__name__}: bad [redacted]", 0.5)
    assert "Traceback" in texts(record, "error")[0] and secret not in record.model_dump_json()


def test_our_own_fault_is_raised_with_the_spending(desk):
    with pytest.raises(AgentInterrupted, match=r"^engine gone$") as caught:
        run_agent(raises(InfraError("engine gone")), desk.box, IDLE)
    assert (caught.value.record.ending, caught.value.record.cost) == (None, 0.5)


def test_an_agent_that_never_returns_times_out(desk):
    release = threading.Event()
    record = run_agent(Does(lambda job: release.wait()), desk.box, within(0.1))
    release.set()
    assert record.ending == AgentEnding.TIMEOUT and record.seconds >= 0.1


def test_a_blocked_agent_is_stopped_with_the_cause(desk):
    cancellation, release = Cancellation(), threading.Event()
    cancellation.cause = "the engine was lost"
    with pytest.raises(AgentInterrupted, match="the engine was lost"):
        run_agent(Does(lambda job: (cancellation.close(), release.wait())), desk.box, IDLE, cancellation=cancellation)
    release.set()


def test_closing_the_engine_is_no_crash_of_the_agents(demo):
    with connect() as engine, open_desk(engine, demo.tasks[0]) as desk:
        threading.Timer(2, engine.close).start()
        agent = make_agent(settings(type="command", command="sleep 600"), desk.task)
        with pytest.raises(AgentInterrupted):
            run_agent(agent, desk.box, IDLE, cancellation=engine.cancellation)


def test_an_agent_cannot_work_on_past_its_time(desk):
    def run(job):
        job.box.exec("sleep 600", timeout=600)
        job.box.exec("touch /tmp/late", timeout=60)

    assert run_agent(Does(run), desk.box, within(1)).ending == AgentEnding.TIMEOUT
    assert not desk.box.exec("test -e /tmp/late", timeout=60).ok
