"""Where the boxes of a grader's environments come from. With a cluster too, that is this machine."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from harness.agents.box import Box, open_box
from harness.errors import InfraError
from harness.images.quota import HeldUp
from harness.runs.pools.pool import LocalNode, Pool
from harness.runs.settings import RunSettings
from harness.runs.worker import Worker, open_worker
from harness.tasks.task import Task

_MOST_OPENING = 8
"""Boxes that are made ready at once. More would only slow each other, until the engine's calls time out."""
_POLL_SECONDS = 0.2


class BoxSupply:
    """Safe to use from many threads. It gives no worker once `closing` is set."""

    def __init__(self, pool: Pool, settings: RunSettings, closing: threading.Event) -> None:
        self._pool, self._settings, self._closing = pool, settings, closing
        self._opening = threading.Semaphore(_MOST_OPENING)

    @contextmanager
    def worker(self) -> Iterator[Worker]:
        """This machine's worker. Raises InfraError while its engine is down."""
        if self._closing.is_set():
            raise InfraError("the grader was closed")
        if self._settings.ray:
            with open_worker(self._settings) as worker:
                yield worker
            return
        local = [node for node in self._pool.nodes if isinstance(node, LocalNode)]
        if not local:
            raise InfraError(str(self._pool.fault))
        yield local[0].worker

    @contextmanager
    def fresh_box(self, worker: Worker, task: Task, lifetime: float) -> Iterator[Box]:
        """A closed box of the task, whose image is safe from eviction until the block ends."""
        with ExitStack() as stack:
            try:
                image = stack.enter_context(worker.image(task))
            except HeldUp as held:
                raise InfraError(f"the task's image must wait for the quota of {held.registry}") from held
            limits = worker.settings.grading.limits
            closed_box = partial(open_box, worker.backend, image, task, limits, lifetime=lifetime)
            while not self._opening.acquire(timeout=_POLL_SECONDS):
                worker.backend.cancellation.raise_if_stopping()
            try:
                box = worker.runner.retries.call(lambda: stack.enter_context(closed_box()))
            finally:
                self._opening.release()
            yield box
