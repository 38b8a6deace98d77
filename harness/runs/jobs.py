"""What a pool of workers is, and the work that it takes."""

import queue
import threading
from collections.abc import Callable, Generator, Sequence
from typing import Protocol, TypeVar

from harness.errors import InfraError
from harness.runs.worker import Worker
from harness.sandbox.limits import Limits
from harness.tasks.task import Task


class Result(Protocol):
    @property
    def is_our_fault(self) -> bool: ...


T = TypeVar("T", bound=Result)
Send = Callable[[T], bool]
"""Hands a result to the driver and waits until it is stored. False once the driver wants no more."""


class Job(Protocol[T]):
    """Work on one task's image. It can be pickled, and touches no file of the run: the driver stores its result."""

    @property
    def task(self) -> Task: ...

    def perform(self, worker: Worker) -> T: ...

    def after(self, result: T) -> "Job[T] | None":
        """What remains of the trial."""

    def abandon(self, cause: InfraError) -> T:
        """What to record when no machine can do it."""


Admit = Callable[[Job[T]], bool]


class Pool(Protocol):
    def limits(self) -> Limits:
        """Those that really apply."""

    def images(self, task: Task) -> set[str]:
        """The ids that the task's image has where it is present."""

    def run(self, jobs: Sequence[Job[T]], admit: Admit[T] | None = None) -> Generator[T]:
        """Starts the jobs in order, and yields their results as they come. Closing it starts no more.

        A job that `admit` turns down when its time comes is left out.
        """


def gather(loops: Sequence[Callable[[Send[T]], None]]) -> Generator[T]:
    """Runs each loop in a thread, and yields what they send. Logs never pile up in memory behind a slow disk."""
    sent: queue.SimpleQueue[tuple[T, threading.Event] | BaseException | None] = queue.SimpleQueue()
    over = threading.Event()

    def send(result: T) -> bool:
        sent.put((result, stored := threading.Event()))
        while not (over.is_set() or stored.wait(1)):
            pass
        return not over.is_set()

    def work(loop: Callable[[Send[T]], None]) -> None:
        try:
            loop(send)
            sent.put(None)
        except BaseException as fault:  # noqa: BLE001 - raised again in the driver
            sent.put(fault)

    for loop in loops:
        # Daemons, since a call to an engine that hangs must not keep the process alive.
        threading.Thread(target=work, args=(loop,), daemon=True).start()
    try:
        for _ in loops:
            while message := sent.get():
                if isinstance(message, BaseException):
                    raise message
                yield message[0]
                message[1].set()
    finally:
        over.set()
