"""Gives each attempt a container that no other has touched, and returns its evidence."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial

from harness.errors import InfraError
from harness.grading.blame import SandboxWrecked, retry_or_blame, suspecting
from harness.grading.evidence import Ending, Evidence, Facts
from harness.grading.network.host import RelayHost
from harness.grading.network.service import relayed
from harness.grading.outcomes import GradedOutcomes, official_results, true_results
from harness.grading.parsers.outcome import FAILING
from harness.grading.phases import warming
from harness.grading.phases.execution import Attempt, Execution
from harness.grading.phases.preparation import BrokenEnvironment, Preparation, prepare, stored_preparation
from harness.grading.phases.script import ScriptPhases, read_phases
from harness.grading.settings import GradingSettings
from harness.grading.verdict import judge_by_leaderboard
from harness.images.supply import ImageSupply
from harness.sandbox.protocol import DiskLimitPassed, ExternalFault, Sandbox
from harness.sandbox.retries import Retries
from harness.tar import File
from harness.tasks.task import Task
from harness.threads import KeyedLocks

_log = logging.getLogger(__name__)

# JOINED Stops a suite at its first failure, with the runner's own flag.

# Ids that are cut short, or are docstrings, can stand for several tests, and the last of those decides.
_NAMES_ONE_TEST = re.compile(r"[^\[]+::[^\[]+(\[.*\])?|\w+ \([\w.]+\)")


def hasty(plan: ScriptPhases) -> ScriptPhases | None:
    """None where the runner has no such flag."""
    return plan.with_flag(pytest="-x", django="--failfast")


def settled(task: Task, evidence: Evidence) -> Evidence | None:
    """None if the suite stopped at a failure that does not decide both verdicts, and so must run in full."""
    official = official_results(task, evidence)
    true = true_results(task, evidence, official)
    if official.failure is None and true.failure is None and not evidence.facts.exit_code:
        return evidence
    return evidence.with_facts(stopped_at_failure=True) if _fails_both(official, true) else None


def decides(task: Task, evidence: Evidence) -> bool:
    """Whether a suite that stopped early settles both verdicts: a graded test failed, or all of them had run."""
    official = official_results(task, evidence)
    true = true_results(task, evidence, official)
    all_ran = all(outcome and _NAMES_ONE_TEST.fullmatch(test) for test, outcome in official.outcomes.items())
    return _fails_both(official, true) or (all_ran and true.outcomes == official.outcomes)


def _fails_both(official: GradedOutcomes, true: GradedOutcomes) -> bool:
    return any(
        official.outcomes[test] in FAILING and true.outcomes[test] in FAILING and _NAMES_ONE_TEST.fullmatch(test)
        for test in official.failing
    )


_SPARE_SECONDS = 900


class AttemptRunner:
    """Up to `workers` attempts work at once. Further threads start and remove containers meanwhile."""

    def __init__(self, supply: ImageSupply, settings: GradingSettings, workers: int) -> None:
        backend = supply.backend
        self.backend, self.settings, self._supply = backend, settings, supply
        self._warms = settings.warm and backend.capabilities.layers
        self.retries = Retries(backend)
        # Tests can see it, so it is set only for a limit on CPUs, and never by the number of workers.
        self._threads = max(1, int(settings.limits.cpus)) if settings.limits.cpus < backend.capabilities.cpus else None
        self._slots = threading.Semaphore(workers)
        self._preparing = KeyedLocks()
        self._conda_answers: dict[str, File] = {}
        self._layers = warming.WarmLayers(backend, settings.limits, supply.adopt)

    def run(self, task: Task, image: str, attempt: Attempt, *, may_stop_early: bool = False) -> Evidence:
        """Raises InfraError if the engine's faults last."""
        _log.debug("running %s%s", _which_patch(task, attempt), " beside a witness" if attempt.watched else "")
        by = partial(self._run_blaming, task, image, attempt)
        plan = read_phases(task)
        hurry = may_stop_early and self.settings.fail_fast and task.eval_type == "pass_and_fail"
        if hurry and plan and (hurried := hasty(plan)):
            return settled(task, by(hurried)) or by(plan)
        return by(plan)

    def _run_blaming(self, task: Task, image: str, attempt: Attempt, plan: ScriptPhases | None) -> Evidence:
        own = partial(self._run_once, task, image, attempt, plan)
        if attempt.patch in (task.gold, b""):
            return self.retries.call(own)
        gold = partial(self._run_once, task, image, Attempt(task.gold if task.gold.strip() else b""), plan)
        try:
            return retry_or_blame(self.retries, own, gold)
        except SandboxWrecked as error:
            return Evidence(Facts(ending=Ending.STOPPED, detail=str(error)), b"")

    def _run_once(self, task: Task, image: str, attempt: Attempt, plan: ScriptPhases | None) -> Evidence:
        """On the warm layer, unless it turns out to be damaged."""
        warm = self._layers.find(task, image) if self._warms else None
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
        self, warm: str | None, task: Task, image: str, attempt: Attempt, plan: ScriptPhases | None
    ) -> tuple[Evidence, bool]:
        """The evidence, and whether a broken environment would look the same."""
        limits, online = self.settings.limits, self.settings.gives_internet(task)
        relay_image = self._supply.relay_image() if self.settings.relayed_hosts(task) else None
        if online:
            # An install may then fetch what the image lacks.
            attempt = replace(attempt, always_install=True)
        # Twice every deadline, since a container may wait as long for its turn as it then works.
        lifetime = 2 * (3 * limits.apply_seconds + 2 * limits.install_seconds + limits.test_seconds) + _SPARE_SECONDS
        seconds: dict[str, float] = {}
        with _timed(seconds, "start"):
            box = self.backend.start(
                warm or image, limits, lifetime=lifetime, network=self.settings.network == "always"
            )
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
                    joined = relayed(self.backend, relay_image, box, task.hosts, preparation.shell, lifetime=lifetime)
                    evidence = _with_network(joined, run, task, attempt)
                else:
                    evidence = run()
            verdict = judge_by_leaderboard(task, evidence)
            if evidence.facts.ending is not Ending.STOPPED and (task.eval_type == "fail_only" or not verdict.resolved):
                evidence = _with_causes(evidence, box, execution)
            if self._warms and not warm and plan and preparation.site_folders and verdict.outcomes:
                with _timed(seconds, "warm"):
                    self._layers.make(box, task, image, plan, preparation)
        return replace(evidence, seconds=seconds | evidence.seconds), verdict.in_doubt

    def _prepared(self, box: Sandbox, task: Task, plan: ScriptPhases | None, image: str) -> Preparation:
        with self._preparing.take((task.instance_id, image)):
            if stored := stored_preparation(task, image):
                return stored
            made = prepare(box, task, plan, image, self.settings.limits.apply_seconds, self._conda_answers)
            self._conda_answers = self._conda_answers | made.answers
            return made


def _with_network(
    joined: AbstractContextManager[RelayHost], run: Callable[[], Evidence], task: Task, attempt: Attempt
) -> Evidence:
    """A failure while one of the task's hosts was down says nothing of the patch, and raises."""
    with joined as outlet:
        evidence = run()
        if evidence.facts.ending is not Ending.STOPPED:
            outlet.require_unbroken()
    if outlet.outage and attempt.patch and not judge_by_leaderboard(task, evidence).resolved:
        raise ExternalFault(f"the task's network was down: {outlet.outage}")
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
    _log.debug("%s: %.1f s", phase, seconds[phase])


def _which_patch(task: Task, attempt: Attempt) -> str:
    if not attempt.patch:
        return "the tests with no patch"
    return "the gold patch" if attempt.patch == task.gold else "the patch"
