"""Gives each attempt a container that no other has touched, and returns its evidence."""

import threading
import time
from dataclasses import replace

from harness.errors import InfraError
from harness.grading.evidence import Ending, Evidence, Facts
from harness.grading.execution import Attempt, Execution
from harness.grading.once import Turns
from harness.grading.plan import Plan, read_plan
from harness.grading.preparation import BrokenEnvironment, Preparation, prepare, stored_preparation
from harness.grading.settings import GradingSettings
from harness.grading.verdict import judge
from harness.sandbox.engine import Engine
from harness.sandbox.protocol import Sandbox
from harness.sandbox.retries import Retries
from harness.tasks.task import Task

_FULL_DISK_KB = 20_000


class Runner:
    """Up to `workers` attempts work at once. Further threads start and remove containers meanwhile."""

    def __init__(self, engine: Engine, settings: GradingSettings, workers: int) -> None:
        self.engine, self.settings = engine, settings
        self.retries = Retries(engine)
        self._workers = workers
        self._slots = threading.Semaphore(workers)
        self._preparing = Turns()

    def run(self, task: Task, image: str, attempt: Attempt) -> Evidence:
        """Raises InfraError if the engine's faults last."""
        return self.retries.call(lambda: self._run_once(task, image, attempt))

    def _run_once(self, task: Task, image: str, attempt: Attempt) -> Evidence:
        limits, network, plan = self.settings.limits, self.settings.gives_network(task), read_plan(task)
        # Twice every deadline, since a container may wait as long for its turn as it then works.
        lifetime = 2 * (3 * limits.apply_seconds + 2 * limits.install_seconds + limits.test_seconds) + 60
        threads = max(1, int(min(limits.cpus, self.engine.info["NCPU"] // self._workers)))
        begun = time.monotonic()
        with self.engine.start(image, limits, lifetime=lifetime, network=network) as box:
            seconds = {"start": time.monotonic() - begun}
            with self._slots:
                begun = time.monotonic()
                try:
                    preparation = self._prepared(box, task, plan, image)
                except BrokenEnvironment as error:
                    _require_disk_space(box)
                    return Evidence(Facts(ending=Ending.BROKEN, detail=str(error)), error.log)
                seconds["prepare"] = time.monotonic() - begun
                evidence = Execution(box, task, limits, network=network, threads=threads).run(
                    attempt, plan, preparation
                )
            if task.eval_type == "fail_only" or not judge(task, evidence).resolved:
                _require_disk_space(box)
                evidence = evidence.with_facts(out_of_memory=box.ran_out_of_memory())
        return replace(evidence, seconds=seconds | evidence.seconds)

    def _prepared(self, box: Sandbox, task: Task, plan: Plan | None, image: str) -> Preparation:
        with self._preparing.take((task.instance_id, image)):
            stored = stored_preparation(task, image)
            return stored or prepare(box, task, plan, image, self.settings.limits.apply_seconds)


def _require_disk_space(box: Sandbox) -> None:
    """Containers share the engine's disk, so a failure on a full one says nothing of the patch."""
    columns = box.exec("exec df -Pk /", timeout=5).text.split()
    if len(columns) > 4 and columns[-3].isdecimal() and int(columns[-3]) < _FULL_DISK_KB:
        raise InfraError("the engine's disk is full")
