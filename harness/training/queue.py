"""The patches that a grader has taken and not yet answered, each as a trial of the driver's."""

import threading
from collections import Counter
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from harness.logs import Logger
from harness.runs.pools.pool import Pool
from harness.runs.store.records import MAX_TRIALS
from harness.runs.trial import PatchTrial, StepResult, Trial
from harness.tasks.predictions import Prediction
from harness.tasks.task import Task
from harness.threads import start_thread
from harness.training.driver import LongLivedDriver
from harness.training.grade import Grade

_log = Logger(__name__)

_REGULAR_TASK = 3
"""A task that is asked for this often will be asked for again, so its warm layer pays back."""


@dataclass(eq=False)
class _Request:
    """A trial, and all who wait for it."""

    trial: Trial
    key: str
    waiters: set[Future[Grade]] = field(default_factory=set)
    has_begun: bool = False


class PatchQueue:
    """Safe to use from many threads. With `cache`, equal patches that wait at the same time share a trial."""

    def __init__(self, pool: Pool, conditions: dict[str, str], *, cache: bool) -> None:
        self.driver = LongLivedDriver(pool, self._answer, self._begin)
        self._conditions, self._cache = conditions, cache
        # The driver calls back under its own lock, so it is never called under this one.
        self._lock = threading.Lock()
        self._by_folder: dict[str, _Request] = {}
        self._by_key: dict[str, _Request] = {}
        self._asked: Counter[str] = Counter()
        self._numbers = count(1)
        self._is_closed = False

    def add(self, task: Task, patch: bytes) -> Future[Grade]:
        """Never blocks. The future stays pending until it has its grade, so that it can always be cancelled."""
        name, future = task.instance_id, Future[Grade]()
        folder = f"{name}/{next(self._numbers)}"
        trial = PatchTrial(task, "", 1, folder, self._conditions[name], self._cache, Prediction(patch))
        key = trial.key if self._cache else folder
        with self._lock:
            if self._is_closed:
                future.set_result(_closed(task))
                return future
            request = self._by_key.get(key)
            is_new = request is None
            if request is None:
                self._asked[name] += 1
                later = MAX_TRIALS if self._asked[name] >= _REGULAR_TASK else 0
                request = self._by_key[key] = self._by_folder[folder] = _Request(replace(trial, later=later), key)
            request.waiters.add(future)
        if is_new:
            self.driver.submit(request.trial)
        # By its folder, so that a future that is kept does not keep its patch.
        future.add_done_callback(partial(self._leave, request.trial.folder))
        return future

    def load(self) -> tuple[int, int]:
        """How many trials wait, and how many have begun."""
        with self._lock:
            begun = sum(request.has_begun for request in self._by_folder.values())
            return len(self._by_folder) - begun, begun

    def close(self) -> None:
        """Ends every trial. Those who still wait get no reward."""
        with self._lock:
            self._is_closed = True
            left = [self._remove(request) for request in list(self._by_folder.values())]
        self.driver.cancel_all()
        for request in left:
            _settle(request, _closed(request.trial.task))

    def _begin(self, trial: Trial) -> bool:
        with self._lock:
            request = self._by_folder.get(trial.folder)
            if request:
                request.has_begun = True
            return request is not None

    def _answer(self, trial: Trial, step: StepResult) -> None:
        with self._lock:
            request = self._by_folder.get(trial.folder)
            if not (request and step.result):
                return
            self._remove(request)
        _log.debug("%s ended as %s", trial.folder, step.result.row.cause)
        # A waiter's callback may be slow, or grade again, and the driver's lock is held here.
        start_thread(_settle, request, Grade.of(step.result))

    def _leave(self, folder: str, future: Future[Grade]) -> None:
        """Cancels a trial that nobody waits for any more."""
        if not future.cancelled():
            return
        future.set_running_or_notify_cancel()  # wakes `wait` and `as_completed`
        with self._lock:
            request = self._by_folder.get(folder)
            if not request:
                return
            request.waiters.discard(future)
            if request.waiters:
                return
            self._remove(request)
        self.driver.cancel(request.trial)

    def _remove(self, request: _Request) -> _Request:
        del self._by_folder[request.trial.folder], self._by_key[request.key]
        return request


def _settle(request: _Request, grade: Grade) -> None:
    for future in request.waiters:
        with suppress(InvalidStateError):  # it was cancelled just now
            future.set_result(grade)


def _closed(task: Task) -> Grade:
    return Grade.our_fault(task, "the grader was closed")
