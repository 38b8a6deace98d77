"""The connection to one command in a container."""

import socket
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from docker import APIClient

from harness.sandbox.faults import engine_call

_FRAME = struct.Struct(">BxxxI")
_POLL_SECONDS = 0.5


class ExecStream:
    def __init__(self, api: APIClient, container: str, script: str, env: Mapping[str, str] | None = None) -> None:
        # The SDK loses output that arrives along with the HTTP headers, so the script waits for a line from us.
        command = ["bash", "-c", f"read -r _; {script}"]
        self._buffer = bytearray()
        self._closed = False
        with engine_call("start a command"):
            self.id: str = api.exec_create(container, command, stdin=True, environment=dict(env or {}))["Id"]
            self._connection: Any = api.exec_start(self.id, socket=True)
            self._socket: Any = getattr(self._connection, "_sock", self._connection)
            self._socket.settimeout(_POLL_SECONDS)
        self.write(b"\n")

    def write(self, data: bytes) -> None:
        """Data for a command that has ended is dropped; `read` tells that it has."""
        rest = memoryview(data)
        with suppress(OSError):
            while rest and not self._closed:
                with suppress(TimeoutError):
                    rest = rest[self._socket.send(bytes(rest[: 2**16])) :]

    def read(self) -> bytes:
        while (chunk := self.poll()) is None:
            pass
        return chunk

    def poll(self) -> bytes | None:
        """Like `read`, but None if nothing comes within a moment."""
        try:
            received = b"" if self._closed else self._socket.recv(2**18)
        except TimeoutError:
            return None
        except OSError:
            return b""
        if not received:
            return b""
        self._buffer += received
        output = bytearray()
        while len(self._buffer) >= _FRAME.size:
            end = _FRAME.size + _FRAME.unpack_from(self._buffer)[1]
            if len(self._buffer) < end:
                break
            output += self._buffer[_FRAME.size : end]
            del self._buffer[:end]
        return bytes(output) or None

    def close(self) -> None:
        self._closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        with suppress(OSError):
            if response := getattr(self._connection, "_response", None):
                response.close()
            self._socket.close()
