"""What every verifier must do, in real containers. A new verifier needs a sample here."""

import os
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, get_args

import pytest
from docker.errors import APIError

from benchmarks.harbor_shapes import Shape, rewarding, write_task
from harness.errors import InfraError
from harness.grading.verifiers.protocol import Answer
from harness.grading.verifiers.registry import VERIFIERS
from harness.runs.settings import RunSettings
from harness.runs.worker import open_worker
from harness.tar import File
from harness.tasks.sets import load_set
from harness.tasks.task import Task
from harness.tasks.verification.kinds import Assertion, Verification
from tests.engine_proxy import EngineProxy
from tests.engines import eventually
from tests.projects import SUMS, containers, outputs, sums_patch, watched_task, with_assertions


def answer_with(code, *, fixed=True):
    """The same change as a patch and as an eval's outputs."""
    source = SUMS["sums.py"].replace("a - b", "a + b" if fixed else "a - b") + code
    return Answer(sums_patch(code, fixed=fixed).encode(), outputs=outputs({"sums.py": source}))


RIGHT, WRONG = answer_with("# another way\n"), answer_with("# no fix\n", fixed=False)
PLACES = ["/tmp/left-behind", "/var/left-behind", "left-behind"]
LEAVE_FILES = f"for place in {PLACES}:\n    open(place, 'w').close()\n"
FIND_NO_FILES = f"assert not any(map(__import__('os').path.exists, {PLACES}))\n"


def by_assertions(sums):
    adds = Assertion(name="adds", command="python -Sc 'import sums; assert sums.add(1, 2) == 3'")
    return with_assertions(sums, adds, inputs={"sums.py": File(SUMS["sums.py"].encode())})


def by_reward(sums):
    shape = Shape(rewarding("python -Sc 'import sums; assert sums.add(1, 2) == 3'"), None, 'workdir = "/testbed"')
    folder = write_task(
        Path(os.environ["HARNESS_CACHE"], f"sums-{uuid.uuid4()}"), shape, sums.image, network="no-network"
    )
    return load_set(folder).tasks[0]


SAMPLES: dict[str, Callable[[Task], Task]] = {"tests": watched_task, "assertions": by_assertions, "reward": by_reward}
"""For each verifier, the `sums` task as it would verify it: by importing sums.py, whose `add` must be fixed."""


class Subject(NamedTuple):
    kind: str
    task: Task

    @contextmanager
    def opened(self):
        """Gives a function from an answer to this verifier's verdict."""
        with open_worker(RunSettings()) as worker, worker.image(self.task) as image:
            verifier = VERIFIERS[self.kind](worker.runner, None)
            yield lambda answer: verifier.grade(self.task, image, answer).verdict


@pytest.fixture(scope="module", params=VERIFIERS)
def subject(request, sums):
    return Subject(request.param, SAMPLES[request.param](sums))


@pytest.fixture
def new_containers(engine):
    """Lists the ids of the containers that this test has started, and that are still there."""

    def ids():
        return {container["Id"] for container in containers(engine, os.getpid())}

    before = ids()
    return lambda: ids() - before


@pytest.fixture
def grade(subject, new_containers):
    with subject.opened() as grade:
        yield grade


def test_each_kind_of_task_has_a_verifier_and_a_sample():
    union = get_args(Verification)[0]
    kinds = {model.model_fields["kind"].default for model in get_args(union)}
    assert kinds == set(VERIFIERS) == set(SAMPLES)


def test_a_sample_is_of_its_verifiers_kind(subject):
    assert subject.task.verification.kind == subject.kind


def test_a_right_answer_resolves_and_leaves_no_container(grade, new_containers):
    verdict = grade(RIGHT)
    assert (verdict.resolved, verdict.credit) == (True, 1)
    eventually(lambda: not new_containers())


@pytest.mark.parametrize("answer", [WRONG, Answer(b"")], ids=["wrong", "empty"])
def test_any_other_gets_less_and_leaves_none_either(grade, answer, new_containers):
    verdict = grade(answer)
    assert verdict.resolved is False and 0 <= verdict.credit < 1
    eventually(lambda: not new_containers())


def test_a_trial_leaves_nothing_that_the_next_can_see(grade):
    sees_its_own_files = answer_with(LEAVE_FILES + FIND_NO_FILES)
    assert grade(sees_its_own_files).resolved is False
    assert grade(answer_with(FIND_NO_FILES)).resolved


def test_an_engine_that_is_cut_off_gives_no_verdict(engine, subject, new_containers, monkeypatch):
    def answer_is_running():
        # The engine lists a container before it can be asked about it.
        with suppress(APIError):
            return any("sleep 612" in str(engine.api.top(each)) for each in new_containers())
        return False

    monkeypatch.setattr("harness.retry.FIRST_WAIT_SECONDS", 0.01)
    with EngineProxy(engine, timeout=60) as proxy, ThreadPoolExecutor() as threads:
        for name, value in proxy.env.items():
            monkeypatch.setenv(name, value)
        with subject.opened() as grade:
            under_way = threads.submit(grade, answer_with("__import__('os').system('sleep 612')\n"))
            eventually(answer_is_running)
            proxy.cut()
            with pytest.raises(InfraError):
                under_way.result()
            with pytest.raises(InfraError):
                grade(RIGHT)
            proxy.resume()
    eventually(lambda: not new_containers())
