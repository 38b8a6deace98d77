"""A grader that stays open: it takes patches one by one, and outlives its engine's outages."""

import asyncio
import atexit
import os
import threading
from concurrent.futures import Future
from contextlib import ExitStack
from contextvars import Context
from typing import NamedTuple, Self
from weakref import WeakSet

from harness.documents import validating
from harness.errors import InputError
from harness.grading.settings import GradingSettings
from harness.images.settings import ImageSettings
from harness.logs import Logger
from harness.runs.identity import conditions, describe_run
from harness.runs.pools.pool import Pool, connect_pool
from harness.runs.settings import RunSettings
from harness.tasks.patch import patch_bytes
from harness.tasks.predictions.entries import MAX_PATCH_BYTES
from harness.tasks.task import Task, TaskSet, require_known, require_set
from harness.tasks.verification.kinds import ByTests
from harness.threads import in_thread, start_thread
from harness.training.boxes import BoxSupply
from harness.training.environment import LIFETIME_SECONDS, TaskEnvironment
from harness.training.grade import Grade
from harness.training.queue import PatchQueue

_log = Logger(__name__)

_CHECK_SECONDS = 3
_CLOSING_SECONDS = 30
DEFAULTS = GradingSettings()


def patch_argument(task: Task, patch: object) -> bytes:
    """The bytes of a patch that a program has passed. Raises InputError."""
    if not isinstance(patch, str | bytes):
        raise InputError(f"{task.instance_id}: the patch must be text or bytes, not {type(patch).__name__}")
    if len(patch) > MAX_PATCH_BYTES:
        raise InputError(f"{task.instance_id}: a patch may have at most {MAX_PATCH_BYTES:,} bytes")
    return patch_bytes(patch) if isinstance(patch, str) else patch


class Load(NamedTuple):
    """What a grader is doing."""

    waiting: int
    running: int
    nodes: int
    """The machines that can grade now."""


class Grader:
    """Grades patches for one set until it is closed. Safe to use from many threads, and from asyncio.

    Raises InfraError if there is no engine at the start. A later fault gives the reward None.
    """

    def __init__(
        self,
        tasks: TaskSet,
        settings: GradingSettings = DEFAULTS,
        *,
        workers: int | None = None,
        cache: bool = True,
        ray: str | None = None,
        images: ImageSettings | None = None,
    ) -> None:
        require_set(tasks)
        if not all(isinstance(task.verification, ByTests) for task in tasks.tasks):
            raise InputError(f"{tasks.name}: rewards need tasks with lists of tests, and not evals or Harbor's tasks")
        with validating("Grader"):
            given = {"grading": settings, "workers": workers, "cache": cache, "ray": ray, "long_lived": True}
            self._plan = RunSettings.model_validate(given | {"images": images or ImageSettings()})
        self.tasks, self.settings = tasks, settings
        self._conditions = conditions(describe_run("eval", tasks, [], self._plan))
        self._process = os.getpid()
        self._closing = threading.Event()
        self._environments: WeakSet[TaskEnvironment] = WeakSet()
        self._lock = threading.Lock()
        connected: Future[tuple[Pool, PatchQueue]] = Future()
        # In an empty context, since its records belong to no run of the caller's.
        self._thread = Context().run(start_thread, self._stay_connected, connected)
        try:
            self._pool, self._queue = connected.result()
        except BaseException:
            self._closing.set()
            raise
        self._boxes = BoxSupply(self._pool, self._plan, self._closing)
        atexit.register(self.close)

    def submit(self, instance_id: str, patch: str | bytes) -> Future[Grade]:
        """Queues a patch, and returns at once. Cancelling the future ends the trial, and removes its container."""
        task = self._task(instance_id)
        return self._queue.add(task, patch_argument(task, patch))

    def grade(self, instance_id: str, patch: str | bytes) -> Grade:
        """Grades a patch in a fresh container, and waits for that."""
        future = self.submit(instance_id, patch)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    async def grade_async(self, instance_id: str, patch: str | bytes) -> Grade:
        """As `grade`. Cancelling it ends the trial."""
        return await asyncio.wrap_future(self.submit(instance_id, patch))

    def environment(self, instance_id: str, *, lifetime: float = LIFETIME_SECONDS) -> TaskEnvironment:
        """The task's box, for a `with` or `async with` statement. It removes itself after `lifetime` seconds."""
        task = self._task(instance_id)
        if not task.problem_statement.strip():
            raise InputError(f"{instance_id} has no problem statement, so no agent could solve it")
        if not 0 < lifetime < float("inf"):
            raise InputError("lifetime: give a number of seconds above 0")
        environment = TaskEnvironment(task, self._boxes, self._queue, lifetime)
        with self._lock:
            self._environments.add(environment)
        return environment

    def load(self) -> Load:
        return Load(*self._queue.load(), len(self._pool.nodes))

    def close(self) -> None:
        """Ends all trials and environments, and removes their containers. What is not yet graded gets None."""
        if os.getpid() != self._process:
            return
        atexit.unregister(self.close)
        self._closing.set()
        self._queue.close()
        with self._lock:
            environments = list(self._environments)
        ending = [start_thread(environment.abandon, "the grader was closed") for environment in environments]
        for thread in (*ending, self._thread):
            thread.join(_CLOSING_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await asyncio.wrap_future(in_thread(self.close))

    def _task(self, instance_id: str) -> Task:
        if os.getpid() != self._process:
            raise InputError("a Grader does not survive a fork: make one in each process, or use `harness serve`")
        if instance_id not in self.tasks.by_id:
            require_known([str(instance_id)[:200]], list(self.tasks.by_id), self.tasks.name)
        return self.tasks.by_id[instance_id]

    def _stay_connected(self, connected: Future[tuple[Pool, PatchQueue]]) -> None:
        """Holds the connection from start to end, and renews it."""
        with ExitStack() as stack:
            try:
                pool = stack.enter_context(connect_pool(self._plan))
                if not pool.nodes:
                    raise pool.fault
            except Exception as error:  # noqa: BLE001 - it is the constructor's
                connected.set_exception(error)
                return
            queue = PatchQueue(pool, self._conditions, cache=self._plan.cache)
            stack.enter_context(queue.driver)
            connected.set_result((pool, queue))
            self._watch_nodes(pool, queue)

    def _watch_nodes(self, pool: Pool, queue: PatchQueue) -> None:
        """Drops lost nodes and takes on new ones, until the grader is closed."""
        is_down = False
        while not self._closing.wait(_CHECK_SECONDS):
            try:
                queue.driver.check_nodes()
                if not (pool.nodes or is_down):
                    _log.warning("no engine answers, so there are no rewards until one does: %s", pool.fault)
                is_down = not pool.nodes
                queue.driver.add_nodes()
                if pool.nodes and is_down:
                    _log.info("An engine answers again")
                is_down = not pool.nodes
            except Exception as error:  # noqa: BLE001 - the next round may succeed, and nothing else would recover
                _log.warning("the machines could not be checked: %r", error)
