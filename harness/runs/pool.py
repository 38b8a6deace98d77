"""Runs jobs on this machine's threads. A pool for several machines has the same shape."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Protocol, TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from harness.errors import InfraError
from harness.runs.worker import Worker, WorkerSettings, open_worker
from harness.sandbox.limits import Limits
from harness.tasks.task import Task

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Job(Protocol[T_co]):
    """Work on one task's image. It can be pickled, and touches no file of the run: the driver stores what it yields."""

    @property
    def task(self) -> Task: ...

    def perform(self, worker: Worker) -> Iterator[T_co]: ...

    def abandon(self, cause: InfraError) -> T_co:
        """What to record when no machine can do it."""


class Pool(Protocol):
    def limits(self) -> Limits:
        """Those that really apply."""

    def images(self, task: Task) -> set[str]:
        """The ids that the task's image has where it is present."""

    def run(self, jobs: Sequence[Job[T]]) -> Generator[T]:
        """Starts the jobs in order, and yields their results as they come. Closing it starts no more."""


class ThreadPool:
    def __init__(self, worker: Worker, threads: int | None = None) -> None:
        self._worker = worker
        # The spare threads have the next containers ready.
        self._threads = threads or worker.workers + (worker.workers + 1) // 2

    def limits(self) -> Limits:
        return self._worker.engine.within_reach(self._worker.settings.grading.limits)

    def images(self, task: Task) -> set[str]:
        image = self._worker.runner.retries.call(lambda: self._worker.supply.present(task))
        return {image} if image else set()

    def run(self, jobs: Sequence[Job[T]]) -> Generator[T]:
        try:
            self._worker.runner.retries.call(lambda: self._worker.supply.expect([job.task for job in jobs]))
        except InfraError as error:
            yield from (job.abandon(error) for job in jobs)
            return
        waiting, working = deque(jobs), min(self._threads, len(jobs))
        # Bounded, so that logs never pile up in memory behind a slow disk.
        results: queue.Queue[tuple[T] | BaseException | None] = queue.Queue(2 * self._threads)
        for _ in range(working):
            # Daemons, since a call to an engine that hangs must not keep the process alive.
            threading.Thread(target=self._work, args=(waiting, results.put), daemon=True).start()
        try:
            while working:
                match results.get():
                    case None:
                        working -= 1
                    case (result,):
                        yield result
                    case BaseException() as fault:
                        raise fault
        finally:
            waiting.clear()
            results.maxsize = 0

    def _work(self, waiting: deque[Job[T]], send: Callable[[tuple[T] | BaseException | None], None]) -> None:
        try:
            for job in _take(waiting):
                for result in job.perform(self._worker):
                    send((result,))
                self._worker.supply.done(job.task)
            send(None)
        except BaseException as fault:  # noqa: BLE001 - raised again in the driver
            send(fault)


class NoPool:
    """Stands in where no engine answers, so that the run is still written, with its trials ungraded."""

    def __init__(self, settings: WorkerSettings, cause: InfraError) -> None:
        self._settings, self._cause = settings, cause

    def limits(self) -> Limits:
        return self._settings.grading.limits

    def images(self, task: Task) -> set[str]:
        return set()

    def run(self, jobs: Sequence[Job[T]]) -> Generator[T]:
        yield from (job.abandon(self._cause) for job in jobs)


@contextmanager
def open_pool(
    settings: WorkerSettings, say: Callable[[str], None], *, ray: str | None = None, threads: int | None = None
) -> Iterator[Pool]:
    """`threads` is for jobs that mostly wait, as agents do. Tests still run `workers` at a time."""
    retrying = Retrying(
        retry=retry_if_exception_type(InfraError), stop=stop_after_attempt(3), wait=wait_exponential(), reraise=True
    )
    with ExitStack() as stack:
        pool: Pool
        try:
            pool = ThreadPool(retrying(lambda: stack.enter_context(open_worker(settings, say))), threads)
        except InfraError as error:
            pool = NoPool(settings, error)
        yield pool


def _take(waiting: deque[T]) -> Iterable[T]:
    while True:
        try:
            yield waiting.popleft()
        except IndexError:
            return
