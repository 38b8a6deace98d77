"""A task's closed box as an environment: commands go in, and a patch comes out, to be graded in a fresh one."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, TypeVar

from harness.agents.box import Box
from harness.agents.shell import BoxWrecked
from harness.errors import InfraError, InputError
from harness.grading.status import Finding, Status
from harness.grading.verdict import without_tests
from harness.grading.verifiers.protocol import Graded
from harness.runs.worker import Worker
from harness.sandbox.protocol import ExternalFault
from harness.tasks.task import Task
from harness.threads import in_thread, start_thread
from harness.training.boxes import BoxSupply
from harness.training.grade import Grade
from harness.training.history import CommandHistory
from harness.training.queue import PatchQueue

T = TypeVar("T")
LIFETIME_SECONDS = 4 * 3600
COMMAND_SECONDS = 50
"""An OpenEnv client waits 60 s for an answer."""
OUTPUT_BYTES = 100_000
_CANNOT_RUN = 126


@dataclass(frozen=True)
class CommandResult:
    """What a command in an environment gave."""

    exit_code: int | None
    """None if it was killed at its timeout."""
    output: str
    """Standard output and standard error. Past `max_output` bytes, its middle is left out."""


class _EpisodeFault(NamedTuple):
    """What ended an episode, where nothing shows that its commands did."""

    cause: str
    is_in_doubt: bool = False
    """Whether they may have brought it about all the same."""


class TaskEnvironment:
    """One episode in the box that an agent gets: no network, no tests of the task's, and no trace of its fix.

    It takes one call at a time, and any thread may close it. A fault raises InfraError and ends the episode, and
    `grade` then tells whose it was. Cancelling one of its coroutines closes it. Once closed, it raises InputError.
    """

    def __init__(self, task: Task, boxes: BoxSupply, queue: PatchQueue, lifetime: float) -> None:
        self._task, self._boxes, self._queue, self._lifetime = task, boxes, queue, lifetime
        self._busy, self._stop = threading.RLock(), threading.Event()
        self._history = CommandHistory()
        # From the first call on. `_held` lets go of both.
        self._worker: Worker | None = None
        self._box: Box | None = None
        self._held = ExitStack()
        # How the episode has ended.
        self._fault: _EpisodeFault | None = None
        self._wreck = ""
        self._grading: Future[Grade] | None = None
        self._grade: Grade | None = None

    @property
    def statement(self) -> str:
        """What the agent is told."""
        return self._task.problem_statement

    @property
    def workdir(self) -> str:
        """The repository's folder, where each command starts."""
        return self._task.workdir

    def run(self, command: str, *, timeout: float = COMMAND_SECONDS, max_output: int = OUTPUT_BYTES) -> CommandResult:
        """Runs bash with the task's environment active. Files and background processes last, but no shell state."""
        if not (0 < timeout < float("inf") and max_output > 0):
            raise InputError("timeout and max_output must be numbers above 0")
        try:
            with self._using_box() as (box, _), self._history.running(command, timeout):
                result = replace(box, output_bytes=max_output).exec(command, timeout=timeout)
        except BoxWrecked as error:
            return CommandResult(_CANNOT_RUN, f"{error}\n")
        return CommandResult(result.exit_code, result.text)

    def patch(self) -> bytes:
        """The changes so far. It ends the box's processes, and is empty if the commands have wrecked the box."""
        try:
            with self._using_box() as (box, worker):
                return worker.runner.retries.call(box.patch)
        except BoxWrecked:
            return b""

    def grade(self) -> Grade:
        """Ends the episode: takes the patch, removes the box, and grades in a fresh one. It raises no InfraError."""
        with self._busy:
            self._grade = self._grade or self._take_and_grade()
            return self._grade

    async def run_async(
        self, command: str, *, timeout: float = COMMAND_SECONDS, max_output: int = OUTPUT_BYTES
    ) -> CommandResult:
        return await self._off_the_loop(partial(self.run, command, timeout=timeout, max_output=max_output))

    async def patch_async(self) -> bytes:
        return await self._off_the_loop(self.patch)

    async def grade_async(self) -> Grade:
        return await self._off_the_loop(self.grade)

    def close(self) -> None:
        """Removes the box, and ends the call that is under way."""
        self._stop.set()
        if self._worker:
            self._worker.backend.cancellation.cancel(self._stop)
        if self._box:
            self._box.sandbox.close()
        if self._grading:
            self._grading.cancel()
        with self._busy:
            self._held.close()

    def abandon(self, cause: str) -> None:
        """Closes it for a reason that is not its user's."""
        self._fault = self._fault or _EpisodeFault(cause)
        self.close()

    def __enter__(self) -> Self:
        with self._using_box():
            return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return await self._off_the_loop(self.__enter__)

    async def __aexit__(self, *error: object) -> None:
        await self._off_the_loop(self.close)

    async def _off_the_loop(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.wrap_future(in_thread(work))
        except asyncio.CancelledError:
            self._fault = self._fault or _EpisodeFault("a call was cancelled")
            start_thread(self.close)
            raise

    @contextmanager
    def _using_box(self) -> Iterator[tuple[Box, Worker]]:
        """Opens the box if need be. The first fault or wreck ends the episode, and is raised by each later call."""
        with self._busy:
            if self._fault:
                raise InfraError(self._fault.cause)
            if self._stop.is_set() or self._grade:
                raise InputError(f"the environment of {self._task.instance_id} is closed")
            if self._wreck:
                raise BoxWrecked(self._wreck)
            try:
                self._worker = self._worker or self._held.enter_context(self._boxes.worker())
                cancellation = self._worker.backend.cancellation
                with cancellation.scope(self._stop):
                    self._box = self._box or self._open(self._worker)
                    try:
                        yield self._box, self._worker
                    finally:
                        cancellation.raise_if_stopping()  # a box that is being removed looks wrecked
            except BoxWrecked as error:
                self._wreck = str(error)
                raise
            except InfraError as error:
                is_in_doubt = bool(self._box) and not isinstance(error, ExternalFault)
                self._fault = self._fault or _EpisodeFault(str(error), is_in_doubt)
                self._held.close()
                raise

    def _open(self, worker: Worker) -> Box:
        box = self._held.enter_context(self._boxes.fresh_box(worker, self._task, self._lifetime))
        expiry = threading.Timer(self._lifetime, self.abandon, [f"the episode outlived its {self._lifetime:g} s"])
        expiry.daemon = True
        expiry.start()
        self._held.callback(expiry.cancel)
        return box

    def _blame(self, fault: InfraError) -> Grade:
        """The grade after a fault. A policy must not get out of a 0 by making a broken box look like our fault."""
        if self._fault and self._fault.is_in_doubt and not self._stop.is_set():
            with suppress(InfraError), self._boxes.worker() as worker:
                self._worker = worker  # for `close`, since the episode's own may be lost
                fresh_box = partial(self._boxes.fresh_box, worker, self._task, self._lifetime)
                with worker.backend.cancellation.scope(self._stop):
                    if cause := self._history.breaks_boxes(worker.runner.retries, fresh_box):
                        return self._failed(cause)
        return Grade.our_fault(self._task, fault)

    def _failed(self, cause: str) -> Grade:
        return Grade.untested(self._task, Graded(without_tests(Status.AGENT_FAILED, cause)))

    def _take_and_grade(self) -> Grade:
        try:
            patch = self.patch()
        except InfraError as error:
            return self._blame(error)
        # First, since grading may need the room that the box's image holds in the disk budget.
        self._held.close()
        if self._wreck:
            return self._failed(self._wreck)
        self._grading = self._queue.add(self._task, patch)
        if self._stop.is_set():
            self._grading.cancel()
        try:
            grade = self._grading.result()
        except CancelledError:
            return Grade.our_fault(self._task, self._fault.cause if self._fault else "the environment was closed")
        risks = [Finding(kind="box_risk", detail=risk) for risk in self._box.risks] if self._box else []
        return replace(grade, findings=(*grade.findings, *risks))
