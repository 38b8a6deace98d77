"""The calls that a trial makes to the engine are cut, stalled or failed in turn. No fault may change a verdict.

A scene is first played with no fault, to list its calls. A seeded third of them then meet one fault each. Setting
`HARNESS_FAULT_SEED` draws anew, and tries every kind on every call.
"""

import os
import random
import re
import uuid
from contextlib import contextmanager, suppress

import pytest
from docker import APIClient

from harness.agents.adapters.registry import make_agent
from harness.agents.box import open_box
from harness.agents.record import AgentEnding
from harness.agents.run import run_agent
from harness.errors import InfraError
from harness.grading.phases.warming import layer_name
from harness.grading.settings import GradingSettings
from harness.grading.verifiers.protocol import Answer
from harness.runs.settings import RunSettings
from harness.runs.worker import open_worker
from harness.sandbox.settings import Limits
from harness.tasks.verification.kinds import Assertion
from tests.agents.working import settings
from tests.engines import eventually
from tests.fault_proxy import Call, Fault, FaultProxy
from tests.model_server import KEY, ModelServer, Say
from tests.projects import SUMS, diff, outputs, quick_task, sums_patch, watched_task, with_assertions

pytestmark = pytest.mark.slow

SEED = os.environ.get("HARNESS_FAULT_SEED", "0")
THOROUGH = "HARNESS_FAULT_SEED" in os.environ
UNGRADED = "ungraded"
SHORT_TIMEOUT = 0.4
FEWEST_CALLS = 3
RIGHT, WRONG = sums_patch("# another way\n"), sums_patch("# no fix\n", fixed=False)
EQUAL_TO_ALL = """
class Anything:
    def __eq__(self, other):
        return True


def add(a, b):
    return Anything()
"""
# A model's reply becomes the patch, so a reply that was lost shows.
ASK = r"""body='{"messages": [{"role": "user", "content": "Say a word."}]}'
exec 3<> /dev/tcp/127.0.0.1/${ANTHROPIC_BASE_URL##*:}
printf 'POST /v1/messages HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s' ${#body} "$body" >&3
timeout 30 grep -o plus <&3 > word.txt; cat >> word.txt"""


class Scene:
    """`play` gives the outcome of one trial, and `expected` is the right one. Grading is by the strict rule."""

    parts = 1
    grading = GradingSettings(warm=False)
    fills_a_cache = False

    def __init__(self, sums):
        self.task = watched_task(sums)

    def own(self, calls):
        """The calls to strike at. Those that every worker begins with are the first scene's."""
        return _from(calls, "POST /containers/create")

    def prepare(self, worker):
        pass

    @contextmanager
    def afresh(self, engine):
        yield


class Cold(Scene):
    """A correct patch, from the first word to the engine, with nothing in the cache."""

    parts = 2
    patch, expected, fills_a_cache = RIGHT, ("resolved", 1, True, True), True

    def own(self, calls):
        return calls

    def play(self, worker):
        verdict = worker.grade(self.task, Answer(self.patch.encode())).verdict
        if verdict.status == "infra_error":
            return UNGRADED
        return verdict.status, verdict.credit, verdict.leaderboard_resolved, verdict.proved

    @contextmanager
    def afresh(self, engine):
        self.task = self.task.model_copy(update={"instance_id": uuid.uuid4().hex})
        yield


class Wrong(Scene):
    """Half a fix, read from a JUnit report: losing the report or the log's end would change its credit."""

    patch, expected, play = WRONG, ("unresolved", 0.5, False, None), Cold.play

    def __init__(self, sums):
        self.task = watched_task(sums, junit=True)

    prepare = play


class Endless(Scene):
    """A real timeout: the questions that are asked at the deadline, and the gold patch's turn."""

    patch, expected = sums_patch("__import__('time').sleep(600)\n"), ("timeout", 0, False, None)
    play = Cold.play
    grading = GradingSettings(warm=False, limits=Limits(test_seconds=2))
    prepare = play

    def __init__(self, sums):
        self.task = quick_task(sums)

    def own(self, calls):
        return _from(calls, "GET /containers/ID/json")


class Forged(Scene):
    """Putting a conftest.py back, asking the gold patch about what the witness saw, and the run as submitted."""

    patch = diff(SUMS, {"sums.py": SUMS["sums.py"] + EQUAL_TO_ALL, "conftest.py": "collect_ignore = []\n"})
    expected, play = ("unresolved", 0, True, None), Cold.play
    prepare = play

    def own(self, calls):
        assert Call("POST /containers/create", 2) in calls
        return _from(calls, "POST /containers/ID/exec")


class Unearned(Scene):
    """The run with no patch, which alone shows that this task needs no fix."""

    patch = diff({}, {"notes.txt": "No fix\n"})
    expected, play = ("environment_error", None, True, None), Cold.play
    prepare = play

    def __init__(self, sums):
        self.task = watched_task(sums).model_copy(update={"fail_to_pass": ("checks.Sums::one",)})

    def own(self, calls):
        return _from(calls, "POST /containers/create", 1)


class Relayed(Scene):
    """A correct patch whose tests fail without the container beside theirs."""

    patch = sums_patch("__import__('socket').gethostbyname('named.invalid')\n")
    expected, play = Cold.expected, Cold.play
    prepare = play

    def __init__(self, sums):
        self.task = watched_task(sums).reaching(["named.invalid"])

    def own(self, calls):
        return _from(calls, "POST /containers/create", 1)


class Warming(Cold):
    """A fault may cost the layer, but no later trial may be misled by one."""

    parts = 2
    grading = GradingSettings(warm=True)

    def own(self, calls):
        looking = [call for call in calls if call.route == "GET /images/NAME/json"][2:3]
        after_the_tests = _from(calls, "POST /containers/ID/exec", 3)
        return looking + after_the_tests

    @contextmanager
    def afresh(self, engine):
        with super().afresh(engine):
            try:
                yield
            finally:
                if engine.image_id(layer := layer_name(self.task, engine.image_id(self.task.image))):
                    engine.api.remove_image(layer, force=True)


class AgentBox(Scene):
    """Opening the box, a command that asks a model through the relay, and taking the patch."""

    parts = 6
    expected = (AgentEnding.FINISHED, b"+plus\n+add() subtracts")

    def play(self, worker):
        with ModelServer(lambda call: Say("plus")) as server:
            chosen = settings(type="command", command=ASK, api="anthropic", model="scripted", base_url=server.url)
            with open_box(worker.backend, self.task.image, self.task, Limits(), lifetime=300) as box:
                record = run_agent(make_agent(chosen, self.task), box, chosen)
                patch = worker.runner.retries.call(box.patch)
        return record.ending, b"\n".join(re.findall(rb"(?m)^\+\w.*", patch))


class Asserting(Scene):
    """An assertion of evals.json, which reads the agent's file and its response."""

    expected = "resolved"
    answer = Answer(b"", "Done", outputs=outputs({"out.txt": "42\n"}))

    def play(self, worker):
        check = Assertion(name="answer", command='grep -x 42 out.txt && grep -x Done "$HARNESS_RESPONSE"')
        return worker.grade(with_assertions(self.task, check), self.answer).verdict.status


SCENES = Cold, Wrong, Endless, Forged, Unearned, Relayed, Warming, AgentBox, Asserting


def _from(calls, route, number=0):
    return calls[next(place for place, call in enumerate(calls) if (call.route, call.number) == (route, number)) :]


def faults_of(call, sizes, draw, every_kind):
    """For the request or the reply, and for a command's stream a cut and a stall, which go opposite ways."""
    kinds = ["cut", "stall", "fail"]
    for kind in kinds if every_kind else [draw.choice(kinds)]:
        yield Fault(call, kind, draw.choice(["request", "reply"]), draw.random())
    if not sizes["input"]:
        return
    ways = [("input", "output"), ("output", "input")]
    for cut, stall in ways if every_kind else [draw.choice(ways)]:
        half = cut == "input" and draw.random() < 0.5
        # Sizes differ by a few bytes from one play to the next.
        yield Fault(call, "half cut" if half else "cut", cut, draw.randrange(sizes[cut] - 16))
        yield Fault(call, "stall", stall, draw.randrange(sizes[stall] - 16))


@contextmanager
def impatient(proxy):
    """The harness waits briefly for the call that is to stall, and as long as ever for the others."""
    send = APIClient.send

    def sending(api, request, **options):
        body = request.body.encode() if isinstance(request.body, str) else b""
        if proxy.is_next(request.method, request.path_url, body) and proxy.fault.kind == "stall":
            assert options["timeout"], f"nothing would end a stall of {request.path_url}"
            usual, api.timeout = api.timeout, SHORT_TIMEOUT
            proxy.on_release = lambda: setattr(api, "timeout", usual)
            if proxy.fault.side in ("request", "reply"):
                options["timeout"] = SHORT_TIMEOUT
        return send(api, request, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(APIClient, "send", sending)
        for name, value in proxy.env.items():
            patch.setenv(name, value)
        yield


def outcome(scene):
    with suppress(InfraError), open_worker(RunSettings(grading=scene.grading)) as worker:
        return scene.play(worker)
    return UNGRADED


def play(engine, scene, fault):
    with scene.afresh(engine), FaultProxy(engine, fault) as proxy:
        with impatient(proxy):
            found = outcome(scene)
        assert found in (scene.expected, UNGRADED), fault
        if fault and scene.fills_a_cache:
            assert outcome(scene) == scene.expected, f"after {fault}"
        eventually(lambda: not any(engine.api.containers(all=True, filters={"id": made}) for made in proxy.created))
    return found, proxy


@pytest.mark.parametrize(("kind", "part"), [(kind, part) for kind in SCENES for part in range(kind.parts)])
def test_no_fault_changes_a_verdict(engine, sums, kind, part, monkeypatch, record_property):
    monkeypatch.setattr("harness.retry.FIRST_WAIT_SECONDS", 0.01)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    scene = kind(sums)
    with open_worker(RunSettings(grading=scene.grading)) as worker:
        scene.prepare(worker)
    found, counted = play(engine, scene, None)
    assert found == scene.expected
    calls = scene.own(list(counted.calls))[part :: kind.parts]
    if not THOROUGH and len(calls) > FEWEST_CALLS:
        calls = random.Random(f"{SEED} {part}").sample(calls, max(FEWEST_CALLS, len(calls) // 3))
    outcomes = []
    for call in calls:
        draw = random.Random(f"{SEED} {kind.__name__} {call}")
        faults = list(faults_of(call, counted.calls[call], draw, every_kind=THOROUGH))
        for fault in faults if THOROUGH else [draw.choice(faults)]:
            found, proxy = play(engine, scene, fault)
            assert proxy.fired, fault
            outcomes.append(found)
    assert scene.expected in outcomes or kind is AgentBox, "no fault was retried"
    record_property("calls", len(calls))
    record_property("faults", len(outcomes))
    record_property("ungraded", outcomes.count(UNGRADED))
