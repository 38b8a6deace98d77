"""All that one machine needs to run trials, and the settings that make one anywhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic import BaseModel, ConfigDict, Field

from harness.errors import InfraError
from harness.files import digest, without_own_folders
from harness.grading.grader import Graded, Grader, without_container
from harness.grading.runner import Runner
from harness.grading.settings import GradingSettings
from harness.grading.status import Status
from harness.grading.verdict import without_tests
from harness.images.settings import ImageSettings
from harness.images.supply import Supply
from harness.runs.cache import VerdictCache
from harness.runs.result import TrialResult, trial_result
from harness.sandbox.connect import connect
from harness.sandbox.engine import Engine
from harness.tasks.task import Task

_MEMORY_A_WORKER = 2 * 2**30


class WorkerSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    grading: GradingSettings = GradingSettings()
    images: ImageSettings = Field(default_factory=ImageSettings)
    workers: int | None = Field(None, ge=1, le=1024)
    """Trials that test at once on a machine. By default, from its engine's cores and memory."""


class Worker:
    def __init__(self, engine: Engine, supply: Supply, settings: WorkerSettings) -> None:
        self.engine, self.supply, self.settings = engine, supply, settings
        by_memory = engine.info["MemTotal"] // _MEMORY_A_WORKER
        self.workers: int = settings.workers or max(1, min(engine.info["NCPU"], by_memory))
        # The spare threads have the next containers ready.
        self.threads = self.workers + (self.workers + 1) // 2
        self.runner = Runner(engine, settings.grading, self.workers, supply.adopt, supply.relay_image)
        self._grader = Grader(self.runner)
        self._cache = VerdictCache()

    @contextmanager
    def image(self, task: Task) -> Iterator[str]:
        """The id of the task's image, pulled or built if need be. A thread holds one at a time."""
        # Pulls have retries of their own, so only the engine's first answer is retried here.
        self.runner.retries.call(lambda: self.supply.present(task))
        with self.supply.use(task) as image:
            yield image

    def grade(self, task: Task, patch: bytes, key: str = "") -> Graded:
        """Always in a container, where an empty patch tests the image as it is. A lasting fault is a result.

        The cache learns the verdict of a trial that has a `key`.
        """
        try:
            with self.image(task) as image:
                return self._grade(task, image, patch, key)
        except InfraError as error:
            return ungraded(error)

    def result(self, task: Task, patch: bytes | None, key: str, *, reuse: bool) -> TrialResult:
        """The caller fills in the row's arm, trial and folder. `reuse` allows a cached verdict."""

        def of(graded: Graded) -> TrialResult:
            return trial_result(task, patch, graded, arm="", trial=1)

        if settled := without_container(patch):
            return of(settled)
        assert patch
        if not reuse or self.settings.grading.gives_network(task):
            return of(self.grade(task, patch, key))
        try:
            with self.image(task) as image:
                return self._cache.get(self._cached_as(key, image), lambda: of(self._grade(task, image, patch, key)))
        except InfraError as error:
            return of(ungraded(error))

    def _grade(self, task: Task, image: str, patch: bytes, key: str) -> Graded:
        graded = self._grader.grade(task, image, patch)
        self.engine.refuse_if_stopping()  # a container that was being removed shows nothing
        if key and not graded.network:
            self._cache.note(self._cached_as(key, image), graded.verdict)
        return graded

    def _cached_as(self, key: str, image: str) -> str:
        return digest(key, image, self.engine.within_reach(self.settings.grading.limits).cpus)


def ungraded(cause: InfraError) -> Graded:
    return Graded(without_tests(Status.INFRA_ERROR, without_own_folders(str(cause))))


@contextmanager
def open_worker(settings: WorkerSettings, say: Callable[[str], None] = lambda _: None) -> Iterator[Worker]:
    """On the way out its containers are removed, which ends the trials in flight."""
    with connect() as engine, Supply(engine, settings.images, say) as supply:
        engine.sweep()
        yield Worker(engine, supply, settings)
