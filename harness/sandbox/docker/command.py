"""A script in a container that we talk to for as long as it runs."""

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NoReturn

from harness.errors import InfraError
from harness.sandbox.docker import wrapper
from harness.sandbox.docker.execs import STDERR, STDOUT, Connection, Execs
from harness.sandbox.docker.wrapper import ANSWER, HIGH_STATUS, KNOCK, EndMark, Wrapper
from harness.sandbox.protocol import ExternalFault

# JOINED One script at work in a container, with proof that its input and output arrived whole.

_SIGNALS = range(HIGH_STATUS + 1, HIGH_STATUS + 65)
# Docker passes on the output of background processes for two seconds after a command has ended.
_LINGER_SECONDS = 3
_ANSWER_SECONDS = 1
_KEPT_BYTES = 1000


class NeverBegan(InfraError):
    """The wrapper was not heard from. Either the connection failed, or the container can no longer run bash."""


class Command:
    """A thread of its own passes the output to `deliver`. Any thread may call `check`."""

    def __init__(
        self,
        execs: Execs,
        script: str,
        deliver: Callable[[bytes], None],
        *,
        stdin: bytes | None,
        env: Mapping[str, str] | None = None,
        ping: bytes = b"",
    ) -> None:
        """With `stdin` None, input comes through `write`, and `ping` is what the script answers on descriptor 3."""
        self._execs, self._deliver = execs, deliver
        self._wrapper, self._dialogue = Wrapper(), stdin is None
        self._end = EndMark(self._wrapper.mark)
        # Past the counted input nothing reads, so a byte sent there stays where a knock can find it.
        self._ping = b"\n" if stdin else ping
        self._pid: int | None = None
        self._said = b""
        self._signs: Counter[bytes] = Counter()
        self._delivering = self._disconnected = False
        self._change, self._checking = threading.Condition(), threading.Lock()
        # The SDK loses output that arrives along with the HTTP headers. The wrapper says nothing until it has its text.
        self._id = execs.create(wrapper.BASH, env)
        self._connection = Connection(execs.api, self._id)
        self._heard = self._active = time.monotonic()
        text = self._wrapper.for_dialogue(script) if stdin is None else self._wrapper.for_batch(script, len(stdin))
        threading.Thread(target=self._listen, daemon=True).start()
        threading.Thread(target=self._upload, args=(text, stdin or b""), daemon=True).start()

    @property
    def is_over(self) -> bool:
        return self._disconnected or self._end.status is not None

    def await_beginning(self) -> None:
        while not self._wait(lambda: self._pid is not None or self.is_over, self._execs.patience):
            if time.monotonic() - self._active > 2 * self._execs.patience:
                raise NeverBegan("the engine did not answer when asked to begin a command")

    def await_end(self, seconds: float) -> None:
        self._wait(lambda: self.is_over, seconds)

    def write(self, data: bytes) -> None:
        self._connection.send(data)

    def wait(self, seconds: float) -> int | None:
        """The exit status, once the output is known to be whole. None if the script is still at work by then."""
        self.await_beginning()
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and not self.is_over:
            self.await_end(min(left, self._execs.patience / 4))
            # A quiet test and a stalled connection look alike until the engine is asked.
            if time.monotonic() - self._active > self._execs.patience / 2:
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
            self._execs.inspect()
            running = self._execs.status(self._id) is None
            # The first ping may be on its way still, or may have been read by a script that then became busy.
            if running and not (self._knock() or self._knock()):
                self._stalled("input")
            if not running and not self._hear(lambda: self.is_over):
                self._stalled("output")
            self._active = time.monotonic()
            return running

    def answers(self) -> bool:
        """Whether a script that talks answers its ping at once, which takes no call to the engine."""
        before = self._signs[ANSWER]
        self._send_ping()
        self._wait(lambda: self._signs[ANSWER] > before or self.is_over, _ANSWER_SECONDS)
        return self._signs[ANSWER] > before

    def close(self) -> None:
        self._connection.close()
        self._wait(lambda: self._disconnected, _LINGER_SECONDS)

    def status(self) -> int:
        """Of a command that is over. Raises InfraError unless its output is known to be whole."""
        told = self._end.status
        status = self._execs.status(self._id)
        cut_for_sure = status is None and told is None
        if status is None:
            status = self._execs.status(self._id, self._execs.patience if told is not None else _LINGER_SECONDS)
        # A wrapper that was killed marks nothing, and the engine's word for it is proof enough.
        killed = status in _SIGNALS and not cut_for_sure
        if told is None and not killed:
            self._raise_for_no_end(cut_for_sure)
        if status is None:
            raise InfraError("the engine could not tell how a command ended")
        if told is not None and not killed and status != min(told, HIGH_STATUS):
            raise InfraError(f"a command exited with {told}, but the engine says {status}")
        self._wait(lambda: self._disconnected, _LINGER_SECONDS)
        return status if killed or told is None else told

    def _raise_for_no_end(self, still_running: bool) -> NoReturn:
        if self._pid is None:
            said = self._said.decode(errors="replace").strip()
            raise NeverBegan(f"a command did not begin: {said or 'the connection to the engine was cut'}")
        if still_running:
            raise ExternalFault("the connection to the engine was cut while a command ran")
        raise InfraError("the end of a command's output never arrived from the engine")

    def _knock(self) -> bool:
        """Writes to the wrapper's side channel from another command, and tells whether a ping has got through.

        That works whichever of the script's processes are stopped or busy.
        """
        assert self._pid
        before = self._signs.copy()
        self._send_ping()
        found = self._execs.status_of(wrapper.knock(self._pid))
        if found not in (wrapper.INPUT_WAITS, wrapper.NO_INPUT_WAITS, wrapper.GONE):
            # The container is too full or too damaged to knock, which is no sign of a stall.
            return True
        if not self._hear(lambda: self._signs[KNOCK] > before[KNOCK] or self.is_over):
            self._stalled("output")
        if not self._ping or found != wrapper.NO_INPUT_WAITS:
            return True
        return self._wait(lambda: self._signs[ANSWER] > before[ANSWER] or self.is_over, self._execs.patience / 2)

    def _stalled(self, direction: str) -> NoReturn:
        raise InfraError(f"the engine stopped passing on a command's {direction}")

    def _hear(self, expected: Callable[[], bool]) -> bool:
        """False if neither that nor anything else arrives in time."""
        asked = time.monotonic()
        return self._wait(expected, self._execs.patience) or self._delivering or self._heard > asked

    def _wait(self, holds: Callable[[], bool], seconds: float) -> bool:
        with self._change:
            return self._change.wait_for(holds, seconds)

    def _send_ping(self) -> None:
        threading.Thread(target=self._connection.send, args=(self._ping,), daemon=True).start()

    def _upload(self, text: bytes, stdin: bytes) -> None:
        def on_progress() -> None:
            self._active = time.monotonic()

        self._connection.send(text + stdin, on_progress)

    def _listen(self) -> None:
        try:
            for channel, data in self._connection.frames():
                self._delivering = True
                self._take(channel, data)
                with self._change:
                    self._heard = self._active = time.monotonic()
                    self._delivering = False
                    self._change.notify_all()
            if not self._dialogue:
                self._deliver(self._end.rest())
        finally:
            with self._change:
                self._disconnected = True
                self._change.notify_all()

    def _take(self, channel: int, data: bytes) -> None:
        if self._pid is None:
            self._said += data
            if opening := self._wrapper.opening.search(self._said):
                self._pid = int(opening[1])
            self._said = self._said[-_KEPT_BYTES:]
        if channel == STDOUT:
            self._deliver(data if self._dialogue else self._end.strip(data))
        elif channel == STDERR:
            self._signs.update(sign for sign in (KNOCK, ANSWER) if sign in data)
            if self._dialogue:
                self._end.strip(data)


_POLL_SECONDS = 0.1
_QUEUED_CHUNKS = 64


class ExecStream:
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
