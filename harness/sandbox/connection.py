"""The connection to one command in a container."""

import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from docker import APIClient

from harness.sandbox.faults import engine_call

STDOUT, STDERR = 1, 2
_FRAME = struct.Struct(">BxxxI")
_POLL_SECONDS = 0.5


class Connection:
    """The engine marks no end of output, so here a cut looks the same as a command that has ended."""

    def __init__(self, api: APIClient, exec_id: str) -> None:
        self.closed = False
        self._sending = threading.Lock()
        with engine_call("start a command"):
            self._response: Any = api.exec_start(exec_id, socket=True)
            self._socket: Any = getattr(self._response, "_sock", self._response)
            self._socket.settimeout(_POLL_SECONDS)

    def send(self, data: bytes, on_progress: Callable[[], None] = lambda: None) -> None:
        """Data for a command that has ended is dropped."""
        rest = memoryview(data)
        with self._sending, suppress(OSError):
            while rest and not self.closed:
                with suppress(TimeoutError):
                    rest = rest[self._socket.send(bytes(rest[: 2**16])) :]
                    on_progress()

    def frames(self) -> Iterator[tuple[int, bytes]]:
        """Each piece of output with its channel, until the connection ends."""
        buffer = bytearray()
        while received := self._receive():
            buffer += received
            while len(buffer) >= _FRAME.size:
                channel, size = _FRAME.unpack_from(buffer)
                end = _FRAME.size + size
                if len(buffer) < end:
                    break
                yield channel, bytes(buffer[_FRAME.size : end])
                del buffer[:end]

    def close(self) -> None:
        self.closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        with suppress(OSError):
            if response := getattr(self._response, "_response", None):
                response.close()
            self._socket.close()

    def _receive(self) -> bytes:
        with suppress(OSError):
            while not self.closed:
                with suppress(TimeoutError):
                    return bytes(self._socket.recv(2**18))
        return b""
