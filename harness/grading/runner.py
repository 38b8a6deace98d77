"""Gives each attempt a container that no other has touched, and returns its evidence."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from harness.errors import InfraError
from harness.grading import fail_fast, warming
from harness.grading.evidence import Ending, Evidence, Facts
from harness.grading.execution import Attempt, Execution
from harness.grading.once import Turns
from harness.grading.plan import Plan, read_plan
from harness.grading.preparation import BrokenEnvironment, Preparation, prepare, stored_preparation
from harness.grading.settings import GradingSettings
from harness.grading.verdict import judge
from harness.sandbox.archive import File
from harness.sandbox.engine import Engine
from harness.sandbox.protocol import Sandbox
from harness.sandbox.retries import Retries
from harness.tasks.task import Task

_FULL_DISK_KB = 20_000


class Runner:
    """Up to `workers` attempts work at once. Further threads start and remove containers meanwhile."""

    def __init__(
        self,
        engine: Engine,
        settings: GradingSettings,
        workers: int,
        adopt: Callable[[Task, str], None] = lambda task, layer: None,
    ) -> None:
        """`adopt` is told of each warm layer that is made."""
        self.engine, self.settings = engine, settings
        self.retries = Retries(engine)
        self._threads = max(1, int(min(settings.limits.cpus, engine.info["NCPU"] // workers)))
        self._slots = threading.Semaphore(workers)
        self._preparing = Turns()
        self._conda_answers: dict[str, File] = {}
        self._layers = warming.WarmLayers(engine, settings.limits, adopt)

    def run(self, task: Task, image: str, attempt: Attempt, *, may_stop_early: bool = False) -> Evidence:
        """Raises InfraError if the engine's faults last."""

        def by(plan: Plan | None) -> Evidence:
            return self.retries.call(lambda: self._run_once(task, image, attempt, plan))

        plan = read_plan(task)
        if attempt.tests and plan:
            # Most of a control's time would go into tracebacks.
            plan = plan.with_flag(pytest="--tb=no") or plan
        hurry = may_stop_early and self.settings.fail_fast and task.eval_type == "pass_and_fail"
        if hurry and plan and (hasty := fail_fast.hasty(plan)):
            return fail_fast.settled(task, by(hasty)) or by(plan)
        return by(plan)

    def test_files(self, task: Task, image: str) -> Mapping[str, File]:
        """As the task's tests are run. Raises InfraError."""

        def afresh() -> Preparation:
            with self.engine.start(image, self.settings.limits, lifetime=2 * self.settings.limits.apply_seconds) as box:
                return self._prepared(box, task, read_plan(task), image)

        return (stored_preparation(task, image) or self.retries.call(afresh)).tests

    def _run_once(self, task: Task, image: str, attempt: Attempt, plan: Plan | None) -> Evidence:
        limits, network = self.settings.limits, self.settings.gives_network(task)
        # Twice every deadline, since a container may wait as long for its turn as it then works.
        lifetime = 2 * (3 * limits.apply_seconds + 2 * limits.install_seconds + limits.test_seconds) + 60
        may_be_warm = self.settings.warm and warming.suits(attempt.patch)
        warm = self._layers.find(task, image) if may_be_warm else None
        seconds: dict[str, float] = {}
        with _timed(seconds, "start"):
            box = self.engine.start(warm or image, limits, lifetime=lifetime, network=network)
        with box:
            with self._slots:
                try:
                    with _timed(seconds, "prepare"):
                        preparation = self._prepared(box, task, plan, image)
                except BrokenEnvironment as error:
                    _require_disk_space(box)
                    return Evidence(Facts(ending=Ending.BROKEN, detail=str(error)), error.log)
                execution = Execution(box, task, limits, network=network, threads=self._threads)
                evidence = execution.run(attempt, plan, preparation)
            if attempt.tests:  # a control is meant to fail
                return replace(evidence, seconds=seconds | evidence.seconds)
            verdict = judge(task, evidence)
            if task.eval_type == "fail_only" or not verdict.resolved:
                _require_disk_space(box)
                evidence = evidence.with_facts(out_of_memory=box.ran_out_of_memory())
            if may_be_warm and not warm and plan and preparation.import_path and verdict.outcomes:
                with _timed(seconds, "warm"):
                    self._layers.make(box, task, image, plan, preparation, gold=attempt == Attempt(task.gold))
        return replace(evidence, seconds=seconds | evidence.seconds)

    def _prepared(self, box: Sandbox, task: Task, plan: Plan | None, image: str) -> Preparation:
        with self._preparing.take((task.instance_id, image)):
            if stored := stored_preparation(task, image):
                return stored
            made = prepare(box, task, plan, image, self.settings.limits.apply_seconds, self._conda_answers)
            self._conda_answers = self._conda_answers | made.answers
            return made


def _require_disk_space(box: Sandbox) -> None:
    """Containers share the engine's disk, so a failure on a full one says nothing of the patch."""
    columns = box.exec("exec df -Pk /", timeout=5).text.split()
    if len(columns) > 4 and columns[-3].isdecimal() and int(columns[-3]) < _FULL_DISK_KB:
        raise InfraError("the engine's disk is full")


@contextmanager
def _timed(seconds: dict[str, float], phase: str) -> Iterator[None]:
    begun = time.monotonic()
    yield
    seconds[phase] = time.monotonic() - begun
