"""The engine's exec API: starts commands in one container, connects to them, and asks how they ended."""

import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from functools import cached_property
from typing import Any

from docker import APIClient
from docker.errors import NotFound

from harness.errors import InfraError
from harness.sandbox.docker.calls import engine_call

STDOUT, STDERR = 1, 2
_FRAME = struct.Struct(">BxxxI")
_POLL_SECONDS = 0.5
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.2


class Execs:
    """What the engine itself says of a container and its commands. No output is read, so no cut can change it."""

    def __init__(self, api: APIClient, container: str, user: str = "") -> None:
        self.api = api
        self.container = container
        self._user = user

    def as_user(self, user: str | None) -> "Execs":
        """The same, for commands of this user. Its probes are too: root here may not look into others' processes."""
        return Execs(self.api, self.container, user) if user else self

    @property
    def reply_seconds(self) -> float:
        """How long to wait for something that should come at once."""
        return float(self.api.timeout) / 2

    def create(
        self, command: list[str], env: Mapping[str, str] | None = None, *, stdin: bool = True, tty: bool = False
    ) -> str:
        with engine_call("start a command"):
            created = self.api.exec_create(
                self.container, command, stdin=stdin, tty=tty, environment=dict(env or {}), user=self._user
            )
        return str(created["Id"])

    def status(self, exec_id: str, wait: float = 0) -> int | None:
        """The command's exit status. None if it has not ended within `wait` seconds."""
        give_up, pause = time.monotonic() + wait, _FIRST_PAUSE
        while True:
            with engine_call("tell how a command ended"):
                state = self.api.exec_inspect(exec_id)
            if not state["Running"] and state["ExitCode"] is not None:
                return int(state["ExitCode"])
            if time.monotonic() >= give_up:
                return None
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def run_bare(self, script: str) -> int | None:
        """Runs a short script with no wrapper, and so with no fork. Gives its status, or None if it does not end."""
        exec_id = self.create(["bash", "-c", script], stdin=False)
        # Podman records the status of a detached command only after minutes, so we attach, but read nothing.
        with closing(ExecConnection(self.api, exec_id)):
            return self.status(exec_id, self.reply_seconds)

    @cached_property
    def first_record(self) -> dict[str, Any]:
        """The container's record, asked for once: for what does not change while it runs."""
        return self.require_running()

    def require_running(self) -> dict[str, Any]:
        """Raises InfraError unless the container is running. Gives the engine's record of it."""
        record = self._record()
        state = record["State"]["Status"]
        if state != "running":
            raise InfraError(f"the container was stopped (it is {state})")
        return record

    def is_running(self) -> bool:
        return bool(self._record()["State"]["Status"] == "running")

    def _record(self) -> dict[str, Any]:
        with engine_call("inspect a container"), suppress(NotFound):
            return dict(self.api.inspect_container(self.container))
        return {"State": {"Status": "gone"}}


class ExecConnection:
    """The socket to one command. The engine marks no end of output, so a cut looks like the command's end."""

    def __init__(self, api: APIClient, exec_id: str, *, tty: bool = False) -> None:
        self._closed = False
        self._sending = threading.Lock()
        with engine_call("start a command"):
            self._response: Any = api.exec_start(exec_id, tty=tty, socket=True)
            self._socket: Any = getattr(self._response, "_sock", self._response)
            self._socket.settimeout(_POLL_SECONDS)

    def send(self, data: bytes, on_progress: Callable[[], None] = lambda: None) -> None:
        """Writes to the command's input. Data for a command that has ended is dropped."""
        rest = memoryview(data)
        with self._sending, suppress(OSError):
            while rest and not self._closed:
                with suppress(TimeoutError):
                    rest = rest[self._socket.send(bytes(rest[: 2**16])) :]
                    on_progress()

    def frames(self) -> Iterator[tuple[int, bytes]]:
        """Each piece of output with its channel, until the connection ends."""
        buffer = bytearray()
        while received := self.receive():
            buffer += received
            while len(buffer) >= _FRAME.size:
                channel, size = _FRAME.unpack_from(buffer)
                end = _FRAME.size + size
                if len(buffer) < end:
                    break
                yield channel, bytes(buffer[_FRAME.size : end])
                del buffer[:end]

    def close(self) -> None:
        self._closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        with suppress(OSError):
            if response := getattr(self._response, "_response", None):
                response.close()
            self._socket.close()

    def receive(self) -> bytes:
        """What comes next, or nothing once the connection has ended. Only a terminal's is not in frames."""
        with suppress(OSError):
            while not self._closed:
                with suppress(TimeoutError):
                    return bytes(self._socket.recv(2**18))
        return b""
