"""A sandbox that is one container, reached through the Docker API."""

import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from docker import APIClient
from docker.errors import APIError

from harness.errors import InfraError, PermanentFault
from harness.sandbox.docker import host
from harness.sandbox.docker.calls import engine_call, request
from harness.sandbox.docker.commands.command import Command, ExecStream, NeverBegan
from harness.sandbox.docker.commands.execs import Execs
from harness.sandbox.docker.commands.terminal import ExecTerminal
from harness.sandbox.docker.ownership import return_ticket
from harness.sandbox.docker.written import bytes_written
from harness.sandbox.host.disk import FULL_BYTES, DiskWatch
from harness.sandbox.protocol import CappedOutput, ExecResult, ExternalFault, Stream, Terminal
from harness.sandbox.settings import Limits
from harness.sandbox.transfer import get_file, put_files

_POLL_SECONDS = 0.05
_DYING_SECONDS = 5
_KILLED, _CANNOT_RUN = 137, 126
# The runtime needs some threads of its own to start a command.
_SPARE_PROCESSES = 8
_SOME_KILLS = 43
_OOM_COUNTERS = "/sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control"
_COUNT_KILLS = f"""for file in {_OOM_COUNTERS}; do
  while read -r name count; do [ "$name" != oom_kill ] || exit $(( count ? {_SOME_KILLS} : 0 )); done < $file
done"""


class Container:
    """Docker's `Sandbox`.

    To tell a damaged container from a failing engine, it puts the same question to a *control*: a fresh container
    of the same image, which `start_control` gives.
    """

    def __init__(
        self,
        api: APIClient,
        container_id: str,
        limits: Limits,
        start_control: Callable[[], "Container"] | None = None,
        ticket: str = "",
    ) -> None:
        self.id, self._ticket = container_id, ticket
        self.sidecars: list[Container] = []
        """Those that share its network. Podman removes it only after them."""
        self._api, self._limits, self._start_control = api, limits, start_control
        self._execs = Execs(api, container_id)
        self._started = time.time()
        self._disk: DiskWatch | None = None
        self._faults = _FaultLog()
        self._closed = self._died_of_memory = False

    def watch_disk(self, folders: list[str]) -> None:
        """From now on the container is removed if it passes its limit. `folders` are the engine's, if they are here."""
        measure = partial(bytes_written, self._execs, bool(folders))
        self._disk = DiskWatch(measure, self._limits.disk_mb * 2**20, folders, self.close)

    def exec(
        self,
        script: str,
        *,
        timeout: float,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        merge: bool = True,
        user: str | None = None,
        limit: int | None = None,
    ) -> ExecResult:
        limit = limit or self._limits.output_mb * 2**20
        output, errors = CappedOutput(limit), CappedOutput(limit)
        deliver_errors = None if merge else errors.add
        with self._raising_disk_excess(), self._faults.recording() as call:
            try:
                call.command = Command(
                    self._execs.as_user(user), script, output.add, stdin=stdin, env=env, deliver_errors=deliver_errors
                )
                with closing(call.command):
                    status = call.command.wait(timeout)
                if status == _KILLED:
                    self._require_alive()
            except InfraError as error:
                return self._result_or_raise(error)
            if self._closed:
                raise InfraError("the container was removed while a command ran")
        return ExecResult(status, output.value(), output.truncated, errors=errors.value())

    def signal(self, script: str, *, user: str | None = None) -> None:
        with self._raising_disk_excess(), self._faults.recording():
            try:
                self._execs.as_user(user).run_bare(script)
            except InfraError as error:
                self._result_or_raise(error)

    def put(self, files: Mapping[str, bytes], *, mode: int = 0o644) -> None:
        put_files(self, files, mode)

    def get(self, path: str, *, limit: int | None = None) -> bytes | None:
        return get_file(self, path, limit, self._limits)

    def stream(self, script: str, *, ping: bytes = b"") -> Stream:
        with self._faults.recording():
            stream = ExecStream(self._execs, script, ping)
            self._faults.streams.append(stream)
        return stream

    def terminal(self, script: str, rows: int, columns: int) -> Terminal:
        return ExecTerminal(self._execs, script, rows, columns)

    @contextmanager
    def no_faults_so_far(self) -> Iterator[None]:
        with self._raising_disk_excess(), self._faults.none_so_far():
            yield

    def require_within_disk_limit(self) -> None:
        with self._raising_disk_excess():
            if self._disk and not self._died_of_memory:
                self._disk.check(last=True)

    def require_resources(self) -> None:
        if self._disk and self._disk.sees_the_host:
            with self._raising_disk_excess():
                full = self._disk.has_been_full()
        else:
            # A command may have replaced `df`, so only a fresh container is believed.
            full = self._says_disk_is_full() and self._in_control(Container._says_disk_is_full)
        if full:
            raise ExternalFault("the engine's disk is full")

    def ran_out_of_memory(self) -> bool:
        # Podman sends no event for a kill inside exec, and Docker's can come late; the kernel's counter is exact.
        with self._raising_disk_excess():
            if self._died_of_memory:
                return True
            kills = host.oom_kills(self.id, self._execs.first_record["State"]["Pid"])
            if kills is not None:
                return kills > 0
            return bool(self._event_times("oom")) or self._execs.run_bare(_COUNT_KILLS) == _SOME_KILLS

    def close(self) -> None:
        self._closed = True
        if self._disk:
            self._disk.stop()
        for sidecar in self.sidecars:
            sidecar.close()
        remove_container(self._api, self.id)
        return_ticket(self._ticket)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _raising_disk_excess(self) -> AbstractContextManager[None]:
        return self._disk.raising_excess() if self._disk else nullcontext()

    def _result_or_raise(self, error: InfraError) -> ExecResult:
        """A failed result if the engine shows that what ran in the container is the cause. Otherwise raises."""
        with suppress(InfraError):
            # The kernel may have chosen the container's first process as its victim.
            if not self._closed and not self._execs.is_running() and self._ended_with_a_kill():
                self._died_of_memory = True
                return ExecResult(_KILLED, b"")
            if isinstance(error, NeverBegan) and (self._is_full() or self._is_damaged()):
                return ExecResult(_CANNOT_RUN, f"{error}\n".encode(), began=False)
        raise error

    def _require_alive(self) -> None:
        # The engine's record of a killed container lags, so only a fresh command proves that it lives.
        self._execs.require_running()
        if not self._runs_bash():
            # Either it is dying, or it is so full of processes that no more can start.
            for _ in range(_DYING_SECONDS * 5):
                time.sleep(0.2)
                self._execs.require_running()

    def _runs_bash(self) -> bool:
        status = 2 + secrets.randbelow(100)
        # Another shell in its place knows no `-d`.
        return self._execs.run_bare(f"read -d '' _ < /dev/null; [ $? = 1 ] && exit {status}") == status

    def _is_full(self) -> bool:
        self._execs.require_running()
        with engine_call("count a container's processes"):
            counts = self._api.stats(self.id, stream=False).get("pids_stats") or {}
        return int(counts.get("current", 0)) > self._limits.processes - _SPARE_PROCESSES

    def _is_damaged(self) -> bool:
        if self._runs_bash() or not self._in_control(Container._runs_bash):
            return False
        return not self._runs_bash() and self._execs.is_running()

    def _in_control(self, question: Callable[["Container"], bool]) -> bool:
        if not self._start_control:
            return False
        with self._start_control() as control:
            return question(control)

    def _says_disk_is_full(self) -> bool:
        free = re.search(r"(\d{1,18}) +\d+% +/$", self.exec("exec df -Pk /", timeout=_DYING_SECONDS).text)
        return bool(free and int(free[1]) * 1024 < FULL_BYTES)

    def _ended_with_a_kill(self) -> bool:
        """A kill for memory that it outlived is not why it has stopped."""
        kills = self._event_times("oom")
        return bool(kills) and abs(max(self._event_times("die"), default=time.time()) - max(kills)) <= _DYING_SECONDS

    def _event_times(self, kind: str) -> list[int]:
        query = {
            "since": f"{self._started - 60:.6f}",
            "until": f"{time.time():.6f}",
            "filters": f'{{"container": ["{self.id}"], "event": ["{kind}"]}}',
        }
        # The SDK's own `events` takes no timeout.
        with engine_call("list events"):
            reply = request(self._api, "GET", "events", params=query, timeout=self._api.timeout)
        # A reply that was cut among its headers would read as an empty list.
        if not {"transfer-encoding", "content-length"} & set(map(str.lower, reply.headers)):
            raise InfraError("the engine could not list events")
        return [int(seconds) for seconds in re.findall(rb'"time": ?(\d+)', reply.content)]


def remove_container(api: APIClient, container_id: str) -> None:
    """Tries twice. If the engine does not answer, it is left to `Engine.close`, a later sweep or its own expiry."""
    for _ in range(2):
        with suppress(InfraError), engine_call("remove a container"):
            try:
                api.remove_container(container_id, force=True, v=True)
            except APIError as error:
                # Any other status means that it is gone already, or on its way.
                if error.is_server_error():
                    raise
            return


@dataclass(eq=False)
class _Call:
    """A call on a container that has not returned yet."""

    command: Command | None = None
    done: threading.Event = field(default_factory=threading.Event)

    def await_end_or_work(self) -> None:
        """Waits until the call has ended, or its command is known to be at work."""
        while not self.done.wait(_POLL_SECONDS):
            # The call itself finds out why a command never began.
            with suppress(NeverBegan):
                if self.command and self.command.check():
                    return


class _FaultLog:
    """The faults that a container's commands have met. An agent may catch one and go on, so they are kept here too."""

    def __init__(self) -> None:
        self.streams: list[ExecStream] = []
        self._calls: set[_Call] = set()
        self._faults: list[InfraError] = []
        self._unrecorded_thread: int | None = None

    @contextmanager
    def recording(self) -> Iterator[_Call]:
        call = _Call()
        self._calls.add(call)
        try:
            yield call
        except InfraError as error:
            if threading.get_ident() != self._unrecorded_thread:
                self._faults.append(error)
            raise
        finally:
            self._calls.discard(call)
            call.done.set()

    @contextmanager
    def none_so_far(self) -> Iterator[None]:
        """Raises the first fault, if there was one. The block's own are not kept, so it can be tried again."""
        for call in list(self._calls):
            call.await_end_or_work()
        for stream in self.streams:
            stream.check()
        if faults := self._faults + [stream.fault for stream in self.streams if stream.fault]:
            raise PermanentFault(str(faults[0]))
        self._unrecorded_thread = threading.get_ident()
        try:
            yield
        finally:
            self._unrecorded_thread = None
