"""Runs jobs on this machine's threads, or opens a pool of several machines."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.util import find_spec

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from harness.errors import InfraError, InputError
from harness.runs.jobs import Admit, Job, Pool, Send, T, gather
from harness.runs.worker import Worker, WorkerSettings, open_worker
from harness.sandbox.limits import Limits
from harness.tasks.task import Task


class ThreadPool:
    def __init__(self, worker: Worker, threads: int | None = None) -> None:
        self._worker = worker
        self._threads = threads or worker.threads

    def limits(self) -> Limits:
        return self._worker.engine.within_reach(self._worker.settings.grading.limits)

    def images(self, task: Task) -> set[str]:
        image = self._worker.runner.retries.call(lambda: self._worker.supply.present(task))
        return {image} if image else set()

    def run(self, jobs: Sequence[Job[T]], admit: Admit[T] | None = None) -> Generator[T]:
        try:
            self._worker.runner.retries.call(lambda: self._worker.supply.expect([job.task for job in jobs]))
        except InfraError as error:
            yield from (job.abandon(error) for job in jobs)
            return
        yield from gather([partial(self._work, deque(jobs), admit)] * min(self._threads, len(jobs)))

    def _work(self, waiting: deque[Job[T]], admit: Admit[T] | None, send: Send[T]) -> None:
        while first := _next(waiting):
            job = None if admit and not admit(first) else first
            while job:
                if not send(result := job.perform(self._worker)):
                    return
                job = job.after(result)
            self._worker.supply.done(first.task)


class NoPool:
    """Stands in where no engine answers, so that the run is still written, with its trials ungraded."""

    def __init__(self, settings: WorkerSettings, cause: InfraError) -> None:
        self._settings, self._cause = settings, cause

    def limits(self) -> Limits:
        return self._settings.grading.limits

    def images(self, task: Task) -> set[str]:
        return set()

    def run(self, jobs: Sequence[Job[T]], admit: Admit[T] | None = None) -> Generator[T]:
        yield from (job.abandon(self._cause) for job in jobs)


@contextmanager
def open_pool(
    settings: WorkerSettings, say: Callable[[str], None], *, ray: str | None = None, threads: int | None = None
) -> Iterator[Pool]:
    """`threads` is for jobs that mostly wait, as agents do. Tests still run `workers` at a time."""
    if ray and not find_spec("ray"):
        raise InputError("--ray needs Ray: install swe-harness[ray]")
    retrying = Retrying(
        retry=retry_if_exception_type(InfraError), stop=stop_after_attempt(3), wait=wait_exponential(), reraise=True
    )
    with ExitStack() as stack:
        pool: Pool
        try:
            if ray:
                from harness.runs.cluster import open_cluster

                pool = stack.enter_context(open_cluster(ray, settings, say, threads))
            else:
                pool = ThreadPool(retrying(lambda: stack.enter_context(open_worker(settings, say))), threads)
        except InfraError as error:
            pool = NoPool(settings, error)
        yield pool


def _next(waiting: deque[Job[T]]) -> Job[T] | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None
