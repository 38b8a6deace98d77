"""One script at work in a container, with proof that its input and output arrived whole. See also `wrapper`."""

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NoReturn

from harness.errors import InfraError
from harness.sandbox.docker.commands import wrapper
from harness.sandbox.docker.commands.execs import STDERR, STDOUT, ExecConnection, Execs
from harness.sandbox.docker.commands.wrapper import ANSWER, HIGH_STATUS, PROBED, Wrapper
from harness.sandbox.protocol import ExternalFault
from harness.threads import start_thread

_SIGNALS = range(HIGH_STATUS + 1, HIGH_STATUS + 65)
# Docker passes on the output of background processes for two seconds after a command has ended.
_LINGER_SECONDS = 3
_ANSWER_SECONDS = 1
_KEPT_BYTES = 1000
_POLL_SECONDS = 0.1
_QUEUED_CHUNKS = 64


class NeverBegan(InfraError):
    """The wrapper was not heard from. Either the connection failed, or the container can no longer run bash."""


class Command:
    """A running script. A thread of its own passes the output to `deliver`, and any thread may call `check`."""

    def __init__(
        self,
        execs: Execs,
        script: str,
        deliver: Callable[[bytes], None],
        *,
        stdin: bytes | None,
        env: Mapping[str, str] | None = None,
        ping: bytes = b"",
        deliver_errors: Callable[[bytes], None] | None = None,
    ) -> None:
        """With `stdin` None, input comes through `write`, and `ping` is what the script answers on descriptor 3.

        With `deliver_errors`, standard error goes there and not into the output.
        """
        self._execs, self._deliver, self._deliver_errors = execs, deliver, deliver_errors
        self._wrapper, self._is_stream = Wrapper(), stdin is None
        # Past the counted input nothing reads, so a byte sent there stays where a probe can find it.
        self._ping = b"\n" if stdin else ping
        self._pid: int | None = None
        self._first_output = b""
        self._replies: Counter[bytes] = Counter()
        """How often PROBED and ANSWER have come on the side channel."""
        self._delivering = self._disconnected = False
        self._change, self._checking = threading.Condition(), threading.Lock()
        # The SDK loses output that arrives along with the HTTP headers. The wrapper says nothing until it has its text.
        self._id = execs.create(wrapper.BASH, env)
        self._connection = ExecConnection(execs.api, self._id)
        self._heard_at = self._active_at = time.monotonic()
        text = self._wrapper.text(script, stdin, merge=not deliver_errors)
        start_thread(self._listen)
        start_thread(self._connection.send, text + (stdin or b""), self._note_activity)

    @property
    def is_over(self) -> bool:
        return self._disconnected or self._wrapper.status is not None

    def await_beginning(self) -> None:
        while not self._wait(lambda: self._pid is not None or self.is_over, self._execs.reply_seconds):
            if time.monotonic() - self._active_at > 2 * self._execs.reply_seconds:
                raise NeverBegan("the engine did not answer when asked to begin a command")

    def await_end(self, seconds: float) -> None:
        self._wait(lambda: self.is_over, seconds)

    def write(self, data: bytes) -> None:
        self._connection.send(data)

    def wait(self, seconds: float) -> int | None:
        """The exit status, once the output is known to be whole. None if the script is still at work by then."""
        self.await_beginning()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self.is_over:
            self.await_end(min(deadline - time.monotonic(), self._execs.reply_seconds / 4))
            # A quiet test and a stalled connection look alike until the engine is asked.
            if time.monotonic() - self._active_at > self._execs.reply_seconds / 2:
                self.check()
        if self.check():
            return None
        while not self.is_over:
            self.check()
        return self.status()

    def check(self) -> bool:
        """Whether the script is still at work. Raises InfraError if its connection has stalled."""
        self.await_beginning()
        with self._checking:
            if self.is_over:
                return False
            self._execs.require_running()
            running = self._execs.status(self._id) is None
            # The first ping may be on its way still, or may have been read by a script that then became busy.
            if running and not (self._probe() or self._probe()):
                self._stalled("input")
            if not running and not self._hear(lambda: self.is_over):
                self._stalled("output")
            self._active_at = time.monotonic()
            return running

    def answers(self) -> bool:
        """Whether a script that talks answers its ping at once, which takes no call to the engine."""
        before = self._replies[ANSWER]
        start_thread(self._connection.send, self._ping)
        self._wait(lambda: self._replies[ANSWER] > before or self.is_over, _ANSWER_SECONDS)
        return self._replies[ANSWER] > before

    def close(self) -> None:
        self._connection.close()
        self._wait(lambda: self._disconnected, _LINGER_SECONDS)

    def status(self) -> int:
        """The exit status of a command that is over. Raises InfraError unless its output is known to be whole."""
        marked = self._wrapper.status
        reported = self._execs.status(self._id)
        if marked is None and reported is None:
            # It outlived its connection, so no later status counts. The wait lets a dying container be seen as one.
            self._execs.status(self._id, _LINGER_SECONDS)
            self._require_beginning()
            raise ExternalFault("the connection to the engine was cut while a command ran")
        if reported is None:
            reported = self._execs.status(self._id, self._execs.reply_seconds)
        if reported is None:
            raise InfraError("the engine could not tell how a command ended")
        if reported in _SIGNALS:
            # A wrapper that was killed marks nothing, and the engine's word for it is proof enough.
            status = reported
        elif marked is None:
            self._require_beginning()
            raise InfraError("the end of a command's output never arrived from the engine")
        elif reported != min(marked, HIGH_STATUS):
            raise InfraError(f"a command exited with {marked}, but the engine says {reported}")
        else:
            status = marked
        self._wait(lambda: self._disconnected, _LINGER_SECONDS)
        return status

    def _require_beginning(self) -> None:
        if self._pid is None:
            said = self._first_output.decode(errors="replace").strip()
            raise NeverBegan(f"a command did not begin: {said or 'the connection to the engine was cut'}")

    def _probe(self) -> bool:
        """Writes to the wrapper's side channel from another command, and tells whether a ping has got through.

        That works whichever of the script's processes are stopped or busy.
        """
        assert self._pid
        before = self._replies.copy()
        start_thread(self._connection.send, self._ping)
        found = self._execs.run_bare(wrapper.probe(self._pid))
        if found not in (wrapper.INPUT_WAITS, wrapper.NO_INPUT_WAITS, wrapper.GONE):
            # The container is too full or too damaged to probe, which is no sign of a stall.
            return True
        if not self._hear(lambda: self._replies[PROBED] > before[PROBED] or self.is_over):
            self._stalled("output")
        if not self._ping or found != wrapper.NO_INPUT_WAITS:
            return True
        return self._wait(lambda: self._replies[ANSWER] > before[ANSWER] or self.is_over, self._execs.reply_seconds / 2)

    def _stalled(self, direction: str) -> NoReturn:
        raise InfraError(f"the engine stopped passing on a command's {direction}")

    def _hear(self, expected: Callable[[], bool]) -> bool:
        """Waits for the expected output. False if neither that nor any other arrives in time."""
        asked = time.monotonic()
        return self._wait(expected, self._execs.reply_seconds) or self._delivering or self._heard_at > asked

    def _wait(self, holds: Callable[[], bool], seconds: float) -> bool:
        with self._change:
            return self._change.wait_for(holds, seconds)

    def _note_activity(self) -> None:
        self._active_at = time.monotonic()

    def _listen(self) -> None:
        try:
            for channel, data in self._connection.frames():
                self._delivering = True
                self._take(channel, data)
                with self._change:
                    self._heard_at = self._active_at = time.monotonic()
                    self._delivering = False
                    self._change.notify_all()
            if not self._is_stream:
                self._deliver(self._wrapper.rest())
        finally:
            with self._change:
                self._disconnected = True
                self._change.notify_all()

    def _take(self, channel: int, data: bytes) -> None:
        errors = data
        if self._pid is None:
            self._first_output += data
            errors = b""
            if opening := self._wrapper.opening.search(self._first_output):
                self._pid, errors = int(opening[1]), self._first_output[opening.end() :]
            self._first_output = self._first_output[-_KEPT_BYTES:]
        if channel == STDOUT:
            self._deliver(data if self._is_stream else self._wrapper.strip(data))
        elif channel == STDERR:
            self._replies.update(reply for reply in (PROBED, ANSWER) if reply in data)
            if self._is_stream:
                self._wrapper.strip(data)
            elif self._deliver_errors:
                self._deliver_errors(errors.replace(PROBED, b""))


class ExecStream:
    """The `Stream` to a command. A fault ends the output, and is kept in `fault`, since nobody may be reading."""

    def __init__(self, execs: Execs, script: str, ping: bytes) -> None:
        self._chunks: queue.Queue[bytes] = queue.Queue(_QUEUED_CHUNKS)
        self.fault: InfraError | None = None
        self._over = threading.Event()
        self._checking = threading.Lock()
        self._ping, self._pause = ping, execs.reply_seconds / 2
        self._command = Command(execs, script, self._queue, stdin=None, ping=ping)
        try:
            self._command.await_beginning()
        except InfraError:
            self._command.close()
            raise
        start_thread(self._watch)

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
        self.check(closing=True)

    def _queue(self, chunk: bytes) -> None:
        while chunk and not self._over.is_set():
            with suppress(queue.Full):
                self._chunks.put(chunk, timeout=_POLL_SECONDS)
                return

    def _watch(self) -> None:
        while not self._over.is_set():
            self._command.await_end(self._pause)
            self.check()

    def _is_at_work(self) -> bool:
        if not self._ping:
            return not self._command.is_over
        return self._command.answers() or self._command.check()

    def check(self, *, closing: bool = False) -> None:
        """Finds out how things stand, and lets go of a connection that has nothing more to give."""
        with self._checking:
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
