"""The Ray actor that stands for one machine and its engine. It shares no file with the driver."""

import tempfile
from collections import deque
from contextlib import ExitStack
from pathlib import Path

from harness import __version__
from harness.errors import InfraError
from harness.images.build_settings import BuildSettings
from harness.runs.pools.local import LocalNode
from harness.runs.trial import PlannedTrial, Progress
from harness.runs.worker import WorkerSettings, open_worker
from harness.sandbox.limits import Limits
from harness.tasks.task import Task


class Actor:
    def open(self, settings: WorkerSettings, lock: bytes | None, version: str) -> tuple[int, Limits]:
        """How many trials it takes at once, and the limits that apply on it."""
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
        self._node = LocalNode(self._worker)
        return self._node.threads, self._node.limits

    def images(self, tasks: list[Task]) -> dict[str, str]:
        return self._node.images(tasks)

    def fetch(self, task: Task) -> None:
        self._node.fetch(task)

    def perform(self, trial: PlannedTrial) -> tuple[Progress, list[str]]:
        """With what the worker has said meanwhile. Raises InfraError if the engine is down, so another node can try."""
        progress = self._node.perform(trial)
        self._node.done(trial)
        # What an interrupted agent spent must reach the driver. The node's next trial will show that it is down.
        if progress.is_our_fault and not progress.interrupted:
            self._worker.runner.retries.require_engine()
        said = list(self._said)
        self._said.clear()
        return progress, said

    def cancel(self, folder: str) -> None:
        self._node.cancel(folder)

    def close(self) -> None:
        self._stack.close()
