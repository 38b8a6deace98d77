"""The Ray actor that stands for one machine and its engine. It shares no file with the driver."""

import tempfile
from collections import deque
from contextlib import ExitStack
from pathlib import Path

from harness import __version__
from harness.errors import InfraError
from harness.images.build_settings import BuildSettings
from harness.runs.jobs import Job, T
from harness.runs.worker import WorkerSettings, open_worker
from harness.sandbox.limits import Limits
from harness.tasks.task import Task


class Node:
    def open(self, settings: WorkerSettings, lock: bytes | None, version: str) -> tuple[int, Limits]:
        """How many jobs it takes at once, and the limits that apply on it."""
        if version != __version__:
            raise InfraError(f"it has swe-harness {__version__}, and the driver {version}")
        self._stack, self._said = ExitStack(), deque[str]()
        images = settings.images
        if lock is not None:
            path = Path(self._stack.enter_context(tempfile.TemporaryDirectory()), "images.lock")
            path.write_bytes(lock)
            images = images.model_copy(update={"lock": path})
        if images.build.ca_bundle and not images.build.ca_bundle.exists():
            build = images.build.model_copy(update={"ca_bundle": BuildSettings().ca_bundle})
            images = images.model_copy(update={"build": build})
        own = settings.model_copy(update={"images": images})
        self._worker = self._stack.enter_context(open_worker(own, self._said.append))
        return self._worker.threads, self._worker.engine.within_reach(settings.grading.limits)

    def images(self, tasks: list[Task]) -> dict[str, str]:
        found = self._worker.runner.retries.call(lambda: list(map(self._worker.supply.present, tasks)))
        return {task.instance_id: image for task, image in zip(tasks, found, strict=True) if image}

    def fetch(self, task: Task) -> None:
        with self._worker.image(task):
            pass

    def perform(self, job: Job[T]) -> tuple[T, list[str]]:
        """With what the worker has said meanwhile. Raises InfraError if the engine is down, so another node can try."""
        result = job.perform(self._worker)
        self._worker.supply.done(job.task)
        if result.is_our_fault:
            self._worker.runner.retries.require_engine()
        said = list(self._said)
        self._said.clear()
        return result, said

    def close(self) -> None:
        self._stack.close()
