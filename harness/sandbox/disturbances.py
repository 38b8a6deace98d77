"""The faults that a container's commands have met. An agent may catch one and go on, so they are kept here too."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from harness.errors import InfraError
from harness.sandbox.command import Command, NeverBegan
from harness.sandbox.dialogue import Dialogue
from harness.sandbox.faults import Lasting

_POLL_SECONDS = 0.05


@dataclass(eq=False)
class Call:
    command: Command | None = None
    done: threading.Event = field(default_factory=threading.Event)


class Disturbances:
    def __init__(self) -> None:
        self.dialogues: list[Dialogue] = []
        self._calls: set[Call] = set()
        self._faults: list[InfraError] = []
        self._excused: int | None = None

    @contextmanager
    def noting(self) -> Iterator[Call]:
        self._calls.add(call := Call())
        try:
            yield call
        except InfraError as error:
            if threading.get_ident() != self._excused:
                self._faults.append(error)
            raise
        finally:
            self._calls.discard(call)
            call.done.set()

    @contextmanager
    def none_so_far(self) -> Iterator[None]:
        """The block's own faults are not kept, so it can be tried again."""
        for call in list(self._calls):
            _require_sound(call)
        for dialogue in self.dialogues:
            dialogue.settle()
        for fault in filter(None, [*self._faults, *(dialogue.fault for dialogue in self.dialogues)]):
            raise Lasting(str(fault))
        self._excused = threading.get_ident()
        try:
            yield
        finally:
            self._excused = None


def _require_sound(call: Call) -> None:
    """Waits until the call has ended, or its command is known to be at work."""
    while not call.done.wait(_POLL_SECONDS):
        # The call itself finds out why a command never began.
        with suppress(NeverBegan):
            if call.command and call.command.check():
                return
