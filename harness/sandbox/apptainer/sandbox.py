"""A sandbox that is one set of Apptainer's namespaces, with its warden."""

import os
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Self

from harness.errors import InfraError, PermanentFault
from harness.sandbox.apptainer import machine, warden
from harness.sandbox.apptainer.commands import CannotBegin, PseudoTerminal, SocketStream, WardenLink, converse
from harness.sandbox.apptainer.launch import Namespaces
from harness.sandbox.host.disk import DiskWatch
from harness.sandbox.protocol import CappedOutput, ExecResult, ExternalFault, Terminal
from harness.sandbox.settings import Limits
from harness.sandbox.transfer import get_file, put_files
from harness.threads import start_thread

_CANNOT_RUN = 126
_SIGNAL_SECONDS = 60
_PROBE_BYTES = 2**20


class ApptainerSandbox:
    """Apptainer's `Sandbox`. No connection lies between, so the only fault is that it ends, and that is for good.

    `held` is let go of as it closes. `image` is the file that it reads from.
    """

    def __init__(
        self,
        namespaces: Namespaces,
        link: WardenLink,
        limits: Limits,
        variables: Mapping[str, str],
        image: Path,
        held: ExitStack,
    ) -> None:
        self.namespaces = namespaces
        self.sidecars: list[ApptainerSandbox] = []
        self.gone = threading.Event()
        self._link, self._limits, self._variables, self._image, self._held = link, limits, variables, image, held
        self._image_file = image.stat().st_ino
        self._oom_kills = machine.oom_kills()
        self._closing = threading.Lock()
        self._fault = ""
        folders, most = [str(namespaces.folder.parent)], limits.disk_mb * 2**20
        self._disk = DiskWatch(lambda is_due: namespaces.bytes_written(), most, folders, self.close)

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
        _require_root(user)
        limit = limit or self._limits.output_mb * 2**20
        output, errors = CappedOutput(limit), CappedOutput(limit)
        start = partial(self._link.run_script, script, {**self._variables, **(env or {})})
        with self._calling():
            try:
                status = converse(start, stdin, output.add, None if merge else errors.add, timeout)
            except CannotBegin as error:
                return ExecResult(_CANNOT_RUN, f"{error}\n".encode(), began=False)
        return ExecResult(status, output.value(), output.truncated, errors=errors.value())

    def signal(self, script: str, *, user: str | None = None) -> None:
        _require_root(user)
        source, sink = os.pipe()
        os.close(sink)
        with os.fdopen(source, "rb") as nothing, self._calling(), suppress(CannotBegin):
            running = self._link.run_bare(f"exec &> /dev/null; {script}", self._variables, nothing.fileno())
            running.status(_SIGNAL_SECONDS)

    def put(self, files: Mapping[str, bytes], *, mode: int = 0o644) -> None:
        put_files(self, files, mode)

    def get(self, path: str, *, limit: int | None = None) -> bytes | None:
        return get_file(self, path, limit, self._limits)

    def stream(self, script: str, *, ping: bytes = b"") -> SocketStream:
        """It sends no ping, since nothing lies between that could stall."""
        with self._calling():
            quiet = f"exec 2> /dev/null 3>&2; {script}"
            return SocketStream(partial(self._link.run_script, quiet, self._variables))

    def terminal(self, script: str, rows: int, columns: int) -> Terminal:
        with self._calling():
            start = partial(self._link.run_bare, script, self._variables, terminal=True)
            return PseudoTerminal(self._link.open_terminal(), start, rows, columns, self._require_whole)

    @contextmanager
    def no_faults_so_far(self) -> Iterator[None]:
        with self._disk.raising_excess():
            try:
                self._require_whole()
            except InfraError as error:
                raise PermanentFault(str(error)) from error
            yield

    def require_within_disk_limit(self) -> None:
        with self._disk.raising_excess():
            self._disk.check(last=True)

    def require_resources(self) -> None:
        with self._disk.raising_excess():
            is_full = self._disk.has_been_full()
        if is_full or not self._can_write():
            raise ExternalFault(f"the disk of {self.namespaces.folder.parent.parent} is full, or its quota is")
        if machine.oom_kills() > self._oom_kills:
            raise ExternalFault("the job ran out of memory, which its trials share: give more, or fewer --workers")
        if self._link.has_told(warden.STARVED):
            raise ExternalFault("this user ran out of processes: raise `ulimit -u`, or give fewer --workers")

    def ran_out_of_memory(self) -> bool:
        with self._calling():
            return self._link.has_told(warden.OUT_OF_MEMORY)

    def close(self) -> None:
        if not self._closing.acquire(blocking=False):
            return
        self._fault = self._fault or "the sandbox was removed"
        self._disk.stop()
        for sidecar in self.sidecars:
            sidecar.close()
        self.namespaces.stop()
        self._link.stop()
        self._held.close()
        start_thread(self._await_the_end)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """What comes of the block counts only if the sandbox has been whole all through it."""
        with self._disk.raising_excess():
            self._require_whole()
            try:
                yield
            except OSError as error:
                self._fault = self._fault or f"the sandbox failed: {error}"
            self._require_whole()

    def _require_whole(self) -> None:
        if not (self._fault or self.namespaces.is_whole()):
            self._fault = "the sandbox has ended"
        if not (self._fault or self._has_its_image()):
            # On a shared file system, reading it then fails.
            self._fault = "the sandbox's image was removed while it was in use"
        if self._fault:
            self.close()
            raise InfraError(self._fault)

    def _can_write(self) -> bool:
        """A quota does not show as a lack of free space."""
        with suppress(OSError), tempfile.TemporaryFile(dir=self.namespaces.folder.parent, buffering=0) as probe:
            return probe.write(bytes(_PROBE_BYTES)) == _PROBE_BYTES
        return False

    def _has_its_image(self) -> bool:
        with suppress(OSError):
            return self._image.stat().st_ino == self._image_file
        return False

    def _await_the_end(self) -> None:
        self._link.wait()
        self.namespaces.wait()
        self.gone.set()


def _require_root(user: str | None) -> None:
    if user not in (None, "root", "0"):
        raise PermanentFault(f"Apptainer has only one user, and cannot run a command as {user[:100]!r}")
