"""The harness's end of the warden: commands, with their pipes, streams and terminals."""

import fcntl
import json
import os
import selectors
import socket
import struct
import subprocess
import sys
import termios
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO

from harness.errors import InfraError
from harness.sandbox.apptainer import warden
from harness.sandbox.transfer import script_bytes
from harness.threads import start_thread

_CHUNK = 2**16
_LINGER_SECONDS = 2
"""As Docker does, it waits this long for what a command's background processes still write."""
# As on Docker, `$$` is a shell that only waits. Its own complaint of a killed script is no output of that script.
_RUN_SCRIPT = f"""LC_ALL=C IFS= read -rd '' -u {warden.SCRIPT} _harness_text; exec {warden.SCRIPT}>&2 2> /dev/null
echo 1000 > /proc/self/oom_score_adj
( exec 2>&{warden.SCRIPT} {warden.SCRIPT}>&-; eval "unset _harness_text; $_harness_text" ); exit"""


class CannotBegin(Exception):
    """The sandbox has no bash that can run, or no folder to run it in."""


class WardenLink:
    """Starts a sandbox's warden, and hands it commands. Safe to use from many threads."""

    def __init__(self, settings: Mapping[str, Any], timeout: float) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-ISX", "utf8", warden.__file__, json.dumps(settings)]
            kept = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
            self._process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=kept,
                start_new_session=True,
            )
        self._lock, self._news = threading.Lock(), set[bytes]()
        self._socket.settimeout(timeout)
        with suppress(OSError):
            if self._socket.recv(_CHUNK) == warden.READY:
                self._socket.settimeout(None)
                return
        self._process.kill()
        self._socket.close()
        said = self._process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
        raise InfraError(f"a sandbox could not be entered: {said or 'no answer came'}")

    def run_script(self, script: str, env: Mapping[str, str], ends: tuple[int, int, int]) -> "Running":
        """`ends` are its standard input, output and error, which the caller closes."""
        # By a second start it is the sandbox's own bash, and not the warden's copy.
        return self._start(["bash", "-c", 'exec bash -c "$0"', _RUN_SCRIPT], script, env, ends, counts=True)

    def run_bare(self, script: str, env: Mapping[str, str], end: int, *, terminal: bool = False) -> "Running":
        """A short script, in a shell that needs no further process."""
        argv = ["bash", "-c", f"exec {warden.SCRIPT}<&-; {script}"]
        return self._start(argv, "", env, (end, end, end), counts=terminal, terminal=terminal)

    def open_terminal(self) -> tuple[int, int]:
        """As `os.openpty`, but among the sandbox's own terminals, so that it has a name there."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours:
            with theirs, self._lock:
                socket.send_fds(self._socket, [warden.OPEN_TERMINAL], [theirs.fileno()])
            ends = socket.recv_fds(ours, 1, 2)[1]
        # A site's Apptainer may mount none. One of the host's lacks only the name.
        return (ends[0], ends[1]) if ends else os.openpty()

    def has_told(self, news: bytes) -> bool:
        with self._lock, suppress(OSError):
            while more := self._socket.recv(_CHUNK, socket.MSG_DONTWAIT):
                self._news.add(more)
        return news in self._news

    def stop(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def wait(self) -> None:
        self._process.communicate()
        with self._lock:
            self._socket.close()

    def _start(
        self,
        argv: list[str],
        script: str,
        env: Mapping[str, str],
        ends: tuple[int, int, int],
        *,
        counts: bool,
        terminal: bool = False,
    ) -> "Running":
        description = json.dumps({"argv": argv, "env": dict(env), "terminal": terminal, "counts": counts})
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, _in_memory(description.encode()) as described, _in_memory(script_bytes(script)) as text:
            request = warden.Request(theirs.fileno(), described.fileno(), text.fileno(), *ends)
            try:
                with self._lock:
                    socket.send_fds(self._socket, [warden.RUN], request)
            except OSError:
                ours.close()
                raise
        return Running(ours)


class Running:
    """A command that the warden has been handed."""

    def __init__(self, reply: socket.socket) -> None:
        self.reply = reply
        self._lock = threading.Lock()
        self._said: bytes | None = None

    def status(self, timeout: float | None = None) -> int:
        """Waits for its end. Raises CannotBegin, or OSError if no status comes."""
        with self._lock:
            if self._said is None:
                with self.reply:
                    self._said = b""
                    self.reply.settimeout(timeout)
                    self._said = self.reply.recv(_CHUNK)
        if self._said.startswith(warden.NEVER_BEGAN):
            raise CannotBegin(self._said.decode(errors="replace"))
        if not self._said.isdigit():
            raise ConnectionError(self._said.decode(errors="replace") or "the sandbox ended while a command ran")
        return int(self._said)


def converse(
    start: Callable[[tuple[int, int, int]], Running],
    stdin: bytes,
    deliver: Callable[[bytes], None],
    deliver_errors: Callable[[bytes], None] | None,
    timeout: float,
) -> int | None:
    """Runs a command over pipes, and gives its status once its output is whole. None if the time ran out."""
    with ExitStack() as theirs, selectors.DefaultSelector() as watched:

        def output(take: Callable[[bytes], None]) -> int:
            ours, end = _pipe()
            watched.register(ours, selectors.EVENT_READ, take)
            return theirs.enter_context(end).fileno()

        try:
            out = output(deliver)
            source, sink = _pipe()
            start_thread(_feed, sink, stdin)
            errors = output(deliver_errors) if deliver_errors else out
            running = start((theirs.enter_context(source).fileno(), out, errors))
            theirs.close()
            with running.reply:
                return _collect(watched, running, timeout)
        finally:
            # A background process must be able to go on writing.
            for key in watched.get_map().values():
                if key.data:
                    start_thread(_discard, key.fileobj)


def _collect(watched: selectors.BaseSelector, running: Running, timeout: float) -> int | None:
    status, deadline = None, time.monotonic() + timeout
    watched.register(running.reply, selectors.EVENT_READ)
    while watched.get_map():
        is_last_look = time.monotonic() >= deadline
        for key, _ in watched.select(min(deadline - time.monotonic(), 3600)):
            if not key.data:
                watched.unregister(key.fileobj)
                status, deadline, is_last_look = running.status(), time.monotonic() + _LINGER_SECONDS, False
            elif chunk := os.read(key.fd, fcntl.fcntl(key.fd, fcntl.F_GETPIPE_SZ)):
                key.data(chunk)
            else:
                watched.unregister(key.fileobj)
                key.fileobj.close()  # type: ignore[union-attr]
        if is_last_look:
            break
    return status


class SocketStream:
    """Apptainer's `Stream`. Its script must drop its own standard error."""

    def __init__(self, start: Callable[[tuple[int, int, int]], Running]) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self.running = start((theirs.fileno(),) * 3)

    def write(self, data: bytes) -> None:
        with suppress(OSError):  # its end shows in `read`
            self._socket.sendall(data)

    def read(self) -> bytes:
        with suppress(OSError):
            return self._socket.recv(_CHUNK)
        return b""

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        self.running.reply.close()


class PseudoTerminal:
    """Apptainer's `Terminal`. It takes over the `ends` of a new one. `check` raises if the sandbox has ended."""

    def __init__(
        self, ends: tuple[int, int], start: Callable[[int], Running], rows: int, columns: int, check: Callable[[], None]
    ) -> None:
        ours, theirs = ends
        self._file, self._check = os.fdopen(ours, "r+b", buffering=0), check
        try:
            self.resize(rows, columns)
            self._running = start(theirs)
        finally:
            os.close(theirs)

    def write(self, data: bytes) -> None:
        with suppress(OSError, ValueError):
            while data:
                data = data[self._file.write(data) :]

    def read(self) -> bytes:
        with suppress(OSError, ValueError), selectors.DefaultSelector() as watched:
            for each in (self._file, self._running.reply):
                watched.register(each, selectors.EVENT_READ)
            # A background job may hold the terminal after the shell has gone.
            if any(key.fileobj is self._file for key, _ in watched.select()):
                return self._file.read(_CHUNK)
        return b""

    def resize(self, rows: int, columns: int) -> None:
        with suppress(OSError, ValueError):
            fcntl.ioctl(self._file, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def status(self) -> int:
        try:
            status = self._running.status()
        except (CannotBegin, OSError) as error:
            raise InfraError(f"the shell gave no status: {error}") from error
        self._check()
        return status

    def close(self) -> None:
        self._file.close()
        self._running.reply.close()


def _pipe() -> tuple[BinaryIO, BinaryIO]:
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb", buffering=0), os.fdopen(writing, "wb")


def _feed(sink: BinaryIO, data: bytes) -> None:
    with suppress(OSError), sink:
        sink.write(data)


def _discard(source: BinaryIO) -> None:
    with source:
        while source.read(_CHUNK):
            pass


def _in_memory(content: bytes) -> BinaryIO:
    file = os.fdopen(warden.memory_file(b"harness"), "w+b")
    file.write(content)
    file.seek(0)
    return file
