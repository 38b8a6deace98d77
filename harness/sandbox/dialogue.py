"""A script in a container that we talk to for as long as it runs."""

import queue
import threading
from contextlib import suppress

from harness.errors import InfraError
from harness.sandbox.command import Command
from harness.sandbox.execs import Execs

_POLL_SECONDS = 0.1
_QUEUED_CHUNKS = 64


class Dialogue:
    """A fault of the connection ends the output. It is kept in `fault`, since nobody may be reading."""

    def __init__(self, execs: Execs, script: str, ping: bytes) -> None:
        self._chunks: queue.Queue[bytes] = queue.Queue(_QUEUED_CHUNKS)
        self.fault: InfraError | None = None
        self._over = threading.Event()
        self._settling = threading.Lock()
        self._ping, self._pause = ping, execs.patience / 2
        self._command = Command(execs, script, self._queue, stdin=None, ping=ping)
        try:
            self._command.await_beginning()
        except InfraError:
            self._command.close()
            raise
        threading.Thread(target=self._watch, daemon=True).start()

    def write(self, data: bytes) -> None:
        self._command.write(data)

    def read(self) -> bytes:
        while True:
            ended = self._over.is_set()
            with suppress(queue.Empty):
                return self._chunks.get(timeout=_POLL_SECONDS)
            if ended:
                return b""

    def close(self) -> None:
        self.settle(closing=True)

    def _queue(self, chunk: bytes) -> None:
        while chunk and not self._over.is_set():
            with suppress(queue.Full):
                self._chunks.put(chunk, timeout=_POLL_SECONDS)
                return

    def _watch(self) -> None:
        while not self._over.is_set():
            self._command.await_end(self._pause)
            self.settle()

    def _is_at_work(self) -> bool:
        if not self._ping:
            return not self._command.is_over
        return self._command.answers() or self._command.check()

    def settle(self, *, closing: bool = False) -> None:
        """Finds out how things stand, and lets go of a connection that has nothing more to give."""
        with self._settling:
            if self._over.is_set():
                return
            try:
                at_work = self._is_at_work()
                if not at_work:
                    self._command.status()
            except InfraError as error:
                self.fault, at_work = error, False
            if closing or not at_work:
                self._over.set()
                self._command.close()
