"""All that one machine needs to run trials, and the settings that make one anywhere."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.errors import InfraError
from harness.files import digest, without_own_folders
from harness.grading.phases.runner import AttemptRunner
from harness.grading.status import Status
from harness.grading.verdict import without_tests
from harness.grading.verifiers.protocol import Answer, Graded
from harness.grading.verifiers.registry import VERIFIERS
from harness.grading.verifiers.tests import without_container
from harness.images.supply import ImageSupply
from harness.runs.settings import RunSettings
from harness.runs.store.cache import VerdictCache
from harness.runs.store.result import TrialResult, trial_result
from harness.sandbox.backend import Backend
from harness.sandbox.registry import connect
from harness.tasks.task import Task

_MEMORY_A_WORKER = 2 * 2**30


class Worker:
    def __init__(self, backend: Backend, supply: ImageSupply, settings: RunSettings) -> None:
        self.backend, self.supply, self.settings = backend, supply, settings
        by_memory = backend.capabilities.memory_bytes // _MEMORY_A_WORKER
        self.workers: int = settings.workers or max(1, min(backend.capabilities.cpus, by_memory))
        # The spare threads have the next containers ready.
        self.threads = self.workers + (self.workers + 1) // 2
        self.runner = AttemptRunner(supply, settings.grading, self.workers)
        self._verifiers = {kind: make(self.runner, settings.judge) for kind, make in VERIFIERS.items()}
        self._cache = VerdictCache()

    @contextmanager
    def image(self, task: Task) -> Iterator[str]:
        """The id of the task's image, pulled or built if need be. A thread holds one at a time."""
        # Pulls have retries of their own, so only the engine's first answer is retried here.
        self.runner.retries.call(lambda: self.supply.present(task))
        with self.supply.use(task) as image:
            yield image

    def grade(self, task: Task, answer: Answer, key: str = "") -> Graded:
        """Always in a container, where an empty patch tests the image as it is. A lasting fault is a result.

        The cache learns the verdict of a trial that has a `key`.
        """
        try:
            with self.image(task) as image:
                return self._verify(task, image, answer, key)
        except InfraError as error:
            return ungraded(error)

    def result(self, task: Task, answer: Answer, key: str, *, cache: bool) -> TrialResult:
        """The trial's files and row. The caller fills in the row's arm, trial and folder."""

        def result_of(graded: Graded) -> TrialResult:
            return trial_result(task, answer.patch, graded, arm="", trial=1)

        if not task.verification.sees_only_the_patch:
            return result_of(self.grade(task, answer))
        if settled := without_container(answer.patch):
            return result_of(settled)
        if not cache or self.settings.grading.gives_network(task):
            return result_of(self.grade(task, answer, key))
        try:
            with self.image(task) as image:
                entry = self._cached_as(key, image)
                return self._cache.get(entry, lambda: result_of(self._verify(task, image, answer, key)))
        except InfraError as error:
            return result_of(ungraded(error))

    def _verify(self, task: Task, image: str, answer: Answer, key: str) -> Graded:
        graded = self._verifiers[task.verification.kind].grade(task, image, answer)
        self.backend.cancellation.raise_if_stopping()  # a container that was being removed shows nothing
        if key and not graded.network:
            self._cache.note(self._cached_as(key, image), graded.verdict)
        return graded

    def _cached_as(self, key: str, image: str) -> str:
        return digest(key, image, self.backend.capabilities.applied(self.settings.grading.limits).cpus)


def ungraded(cause: InfraError) -> Graded:
    return Graded(without_tests(Status.INFRA_ERROR, without_own_folders(str(cause))))


@contextmanager
def open_worker(settings: RunSettings) -> Iterator[Worker]:
    """On the way out its containers are removed, which ends the trials in flight."""
    with connect() as backend, ImageSupply(backend, settings.images) as supply:
        backend.sweep()
        yield Worker(backend, supply, settings)
