"""A worker: what one machine needs to grade. It gets a task's image, and hands the answer to the task's verifier."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.agents.tools.supply import ToolSupply
from harness.errors import InfraError
from harness.files import digest
from harness.grading.phases.runner import AttemptRunner
from harness.grading.verifiers.protocol import Answer, Graded, ungraded
from harness.grading.verifiers.registry import VERIFIERS
from harness.grading.verifiers.tests import without_container
from harness.images.supply import ImageSupply
from harness.runs.settings import RunSettings
from harness.runs.store.cache import VerdictCache
from harness.runs.store.result import TrialResult, trial_result
from harness.sandbox.backend import Backend
from harness.sandbox.registry import connect
from harness.tasks.task import Task

_MEMORY_PER_TRIAL = 2 * 2**30


class Worker:
    """Serves all the trials of one machine, from many threads."""

    def __init__(self, backend: Backend, supply: ImageSupply, settings: RunSettings) -> None:
        self.backend, self.supply, self.settings = backend, supply, settings
        self.tools = ToolSupply(backend, settings.images.build)
        by_memory = backend.capabilities.memory_bytes // _MEMORY_PER_TRIAL
        self.workers: int = settings.workers or max(1, min(backend.capabilities.cpus, by_memory))
        # The spare threads have the next containers ready.
        self.threads = self.workers + (self.workers + 1) // 2
        self.runner = AttemptRunner(supply, settings.grading, self.workers)
        self.verifiers = {kind: make(self.runner, settings.judge) for kind, make in VERIFIERS.items()}
        self._cache = VerdictCache(long_lived=settings.long_lived)

    def grade_or_reuse(self, task: Task, answer: Answer, key: str, *, cache: bool, later: int = 0) -> TrialResult:
        """Grades a trial's answer, with no container where it can. The trial then makes the row its own.

        `later` is how many more trials of the task are to come.
        """

        def result(graded: Graded) -> TrialResult:
            return trial_result(task, answer.patch, graded, arm="", trial=1)

        if not task.verification.sees_only_the_patch:
            return result(self.grade(task, answer))
        if empty := without_container(answer.patch):
            return result(empty)
        if not cache or self.settings.grading.gives_network(task):
            return result(self.grade(task, answer, key, later))
        try:
            with self.image(task) as image:
                entry = self._cache_key(key, image)
                return self._cache.get(entry, lambda: result(self._verify(task, image, answer, key, later)))
        except InfraError as error:
            return result(ungraded(error))

    def grade(self, task: Task, answer: Answer, key: str = "", later: int = 0) -> Graded:
        """Grades in a container, where an empty patch tests the image as it is. A lasting fault is a result.

        The cache learns the verdict of a trial that has a `key`.
        """
        try:
            with self.image(task) as image:
                return self._verify(task, image, answer, key, later)
        except InfraError as error:
            return ungraded(error)

    @contextmanager
    def image(self, task: Task) -> Iterator[str]:
        """The id of the task's image, pulled or built if need be. A thread holds one at a time."""
        # Pulls have retries of their own, so only the engine's first answer is retried here.
        self.runner.retries.call(lambda: self.supply.present(task))
        with self.supply.use(task) as image:
            yield image

    def _verify(self, task: Task, image: str, answer: Answer, key: str, later: int) -> Graded:
        self.runner.expect(task, image, later)
        verifier = self.verifiers[task.verification.kind]
        graded = verifier.grade(task, image, answer)
        self.backend.cancellation.raise_if_stopping()  # a container that was being removed shows nothing
        if key and not graded.network:
            self._cache.note(self._cache_key(key, image), graded.verdict)
        return graded

    def _cache_key(self, key: str, image: str) -> str:
        machine, limits = self.backend.capabilities, self.settings.grading.limits
        applied = machine.applied(limits)
        fewer = [applied.processes] if applied.processes < limits.processes else []
        return digest(key, image, applied.cpus, *fewer, *machine.dropped(limits))


@contextmanager
def open_worker(settings: RunSettings) -> Iterator[Worker]:
    """Connects to this machine's back end. On the way out its containers go, which ends the trials in flight."""
    with connect() as backend, ImageSupply(backend, settings.images) as supply:
        backend.sweep()
        yield Worker(backend, supply, settings)
