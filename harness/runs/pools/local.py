"""This machine, as a node of a pool."""

import threading
from collections.abc import Sequence

from harness.runs.trial import PlannedTrial, Progress
from harness.runs.worker import Worker
from harness.tasks.task import Task


class LocalNode:
    name = "this machine"

    def __init__(self, worker: Worker, threads: int | None = None) -> None:
        self.threads = threads or worker.threads
        self.limits = worker.engine.within_reach(worker.settings.grading.limits)
        self._worker = worker
        self._stops: dict[str, threading.Event] = {}

    def images(self, tasks: Sequence[Task]) -> dict[str, str]:
        found = self._worker.runner.retries.call(lambda: list(map(self._worker.supply.present, tasks)))
        return {task.instance_id: image for task, image in zip(tasks, found, strict=True) if image}

    def expect(self, tasks: Sequence[Task]) -> None:
        self._worker.runner.retries.call(lambda: self._worker.supply.expect(tasks))

    def fetch(self, task: Task) -> None:
        with self._worker.image(task):
            pass

    def perform(self, trial: PlannedTrial) -> Progress:
        with self._worker.engine.cancellable(self._stop(trial.folder)):
            return trial.perform(self._worker)

    def cancel(self, folder: str) -> None:
        self._worker.engine.cancel(self._stop(folder))

    def done(self, trial: PlannedTrial) -> None:
        self._stops.pop(trial.folder, None)
        self._worker.supply.done(trial.task)

    def _stop(self, folder: str) -> threading.Event:
        return self._stops.setdefault(folder, threading.Event())
