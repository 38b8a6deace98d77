"""Gives each attempt a container that no other has touched, and returns its evidence."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial

from harness.errors import InfraError
from harness.grading import fail_fast, warming
from harness.grading.blame import Wrecked, retry_or_blame, suspecting
from harness.grading.evidence import Ending, Evidence, Facts
from harness.grading.execution import Attempt, Execution
from harness.grading.network.outlet import Outlet
from harness.grading.network.service import relayed
from harness.grading.once import Turns
from harness.grading.plan import Plan, read_plan
from harness.grading.preparation import BrokenEnvironment, Preparation, prepare, stored_preparation
from harness.grading.settings import GradingSettings
from harness.grading.verdict import judge
from harness.images import relay
from harness.images.build_settings import BuildSettings
from harness.sandbox.archive import File
from harness.sandbox.engine import Engine
from harness.sandbox.faults import FromOutside
from harness.sandbox.protocol import DiskLimitPassed, Sandbox
from harness.sandbox.retries import Retries
from harness.tasks.task import Task

_SPARE_SECONDS = 900


class Runner:
    """Up to `workers` attempts work at once. Further threads start and remove containers meanwhile."""

    def __init__(
        self,
        engine: Engine,
        settings: GradingSettings,
        workers: int,
        adopt: Callable[[Task, str], None] = lambda task, layer: None,
        relay_image: Callable[[], str] | None = None,
    ) -> None:
        """`adopt` is told of each warm layer that is made. `relay_image` is for the tasks that need a network."""
        self._relay_image = relay_image or partial(relay.relay_image, engine, BuildSettings())
        self.engine, self.settings = engine, settings
        self.retries = Retries(engine)
        # Tests can see it, so it is set only for a limit on CPUs, and never by the number of workers.
        self._threads = max(1, int(settings.limits.cpus)) if settings.limits.cpus < engine.info["NCPU"] else None
        self._slots = threading.Semaphore(workers)
        self._preparing = Turns()
        self._conda_answers: dict[str, File] = {}
        self._layers = warming.WarmLayers(engine, settings.limits, adopt)

    def run(self, task: Task, image: str, attempt: Attempt, *, may_stop_early: bool = False) -> Evidence:
        """Raises InfraError if the engine's faults last."""
        by = partial(self._run_blaming, task, image, attempt)
        plan = read_plan(task)
        hurry = may_stop_early and self.settings.fail_fast and task.eval_type == "pass_and_fail"
        if hurry and plan and (hasty := fail_fast.hasty(plan)):
            return fail_fast.settled(task, by(hasty)) or by(plan)
        return by(plan)

    def _run_blaming(self, task: Task, image: str, attempt: Attempt, plan: Plan | None) -> Evidence:
        own = partial(self._run_once, task, image, attempt, plan)
        if attempt.patch in (task.gold, b""):
            return self.retries.call(own)
        gold = partial(self._run_once, task, image, Attempt(task.gold if task.gold.strip() else b""), plan)
        try:
            return retry_or_blame(self.retries, own, gold)
        except Wrecked as error:
            return Evidence(Facts(ending=Ending.STOPPED, detail=str(error)), b"")

    def _run_once(self, task: Task, image: str, attempt: Attempt, plan: Plan | None) -> Evidence:
        """On the warm layer, unless it turns out to be damaged."""
        warm = self._layers.find(task, image) if self.settings.warm else None
        if not warm:
            return self._run_on(None, task, image, attempt, plan)[0]
        try:
            evidence, in_doubt = self._run_on(warm, task, image, attempt, plan)
        except InfraError:
            self._layers.drop_if_damaged(task, image, warm)
            raise
        if in_doubt and self._layers.drop_if_damaged(task, image, warm):
            return self._run_on(None, task, image, attempt, plan)[0]
        return evidence

    def _run_on(
        self, warm: str | None, task: Task, image: str, attempt: Attempt, plan: Plan | None
    ) -> tuple[Evidence, bool]:
        """The evidence, and whether a broken environment would look the same."""
        limits, online = self.settings.limits, self.settings.gives_internet(task)
        relay_image = self._relay_image() if self.settings.relayed_hosts(task) else None
        if online:
            # An install may then fetch what the image lacks.
            attempt = replace(attempt, always_install=True)
        # Twice every deadline, since a container may wait as long for its turn as it then works.
        lifetime = 2 * (3 * limits.apply_seconds + 2 * limits.install_seconds + limits.test_seconds) + _SPARE_SECONDS
        seconds: dict[str, float] = {}
        with _timed(seconds, "start"):
            box = self.engine.start(warm or image, limits, lifetime=lifetime, network=self.settings.network == "always")
        execution = Execution(box, task, limits, network=online, threads=self._threads)
        with box, suspecting(lambda: execution.exposed):
            with self._slots:
                try:
                    with _timed(seconds, "prepare"):
                        preparation = self._prepared(box, task, plan, image)
                except BrokenEnvironment as error:
                    return Evidence(Facts(ending=Ending.BROKEN, detail=str(error)), error.log), True
                run = partial(execution.run, attempt, plan, preparation)
                if relay_image:
                    joined = relayed(self.engine, relay_image, box, task.hosts, preparation.shell, lifetime=lifetime)
                    evidence = _with_network(joined, run, task, attempt)
                else:
                    evidence = run()
            verdict = judge(task, evidence)
            if evidence.facts.ending is not Ending.STOPPED and (task.eval_type == "fail_only" or not verdict.resolved):
                evidence = _with_causes(evidence, box, execution)
            if self.settings.warm and not warm and plan and preparation.site_folders and verdict.outcomes:
                with _timed(seconds, "warm"):
                    self._layers.make(box, task, image, plan, preparation)
        return replace(evidence, seconds=seconds | evidence.seconds), verdict.in_doubt

    def _prepared(self, box: Sandbox, task: Task, plan: Plan | None, image: str) -> Preparation:
        with self._preparing.take((task.instance_id, image)):
            if stored := stored_preparation(task, image):
                return stored
            made = prepare(box, task, plan, image, self.settings.limits.apply_seconds, self._conda_answers)
            self._conda_answers = self._conda_answers | made.answers
            return made


def _with_network(
    joined: AbstractContextManager[Outlet], run: Callable[[], Evidence], task: Task, attempt: Attempt
) -> Evidence:
    """A failure while one of the task's hosts was down says nothing of the patch, and raises."""
    with joined as outlet:
        evidence = run()
        if evidence.facts.ending is not Ending.STOPPED:
            outlet.require_unbroken()
    if outlet.outage and attempt.patch and not judge(task, evidence).resolved:
        raise FromOutside(f"the task's network was down: {outlet.outage}")
    return evidence.with_facts(reached=tuple(sorted(outlet.reached)), refused=tuple(sorted(outlet.refused)))


def _with_causes(evidence: Evidence, box: Sandbox, execution: Execution) -> Evidence:
    """Containers share the engine's disk, so a failure on a full one says nothing of the patch, and raises."""
    try:
        box.require_disk_space()
        return evidence.with_facts(out_of_memory=box.ran_out_of_memory())
    except DiskLimitPassed as error:
        return execution.stopped(error)


@contextmanager
def _timed(seconds: dict[str, float], phase: str) -> Iterator[None]:
    begun = time.monotonic()
    yield
    seconds[phase] = time.monotonic() - begun
