"""Has Apptainer make a sandbox's file system and namespaces, and keeps them for as long as they are wanted."""

import json
import os
import re
import signal
import socket
import struct
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from harness.errors import InfraError, PermanentFault
from harness.sandbox.apptainer.scratch import REMOVE, remove
from harness.sandbox.apptainer.warden import REFUSED_CALLS
from harness.sandbox.backend import HOSTNAME
from harness.sandbox.host import disk

_HOSTS = f"127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.0.1\t{HOSTNAME}\n"
_CLOSED = [
    "--containall", "--no-init", "--no-eval", "--no-mount", "home,tmp,cwd,sys,bind-paths,hostfs", "--cwd", "/",
    "--hostname", HOSTNAME, "--no-privs",
]  # fmt: skip
# With more than one id, only a namespace could remove what a sandbox has written.
_AS_ROOT = ["--fakeroot", "--ignore-subuid", "--ignore-fakeroot-command"]
# The rest of /sys would show the host's network, and let a sandbox write to the user's cgroups.
_OF_THE_HOST = ("/sys/devices/system/cpu", "/dev/full")
# Its first words tell us its id. It ends when our end of the socket closes, and collects orphans until then.
_FIRST_PROCESS = "trap '' INT; echo; exec > /dev/null 2>&1; read -r"
# Commands can take over the first process, so it is refused the same calls.
_FILTER = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": REFUSED_CALLS, "action": "SCMP_ACT_ERRNO"}]}
_CREDENTIALS = struct.Struct("3i")


class Namespaces:
    """One `apptainer exec`. Its shell removes the writable layer after it, also if this process is killed."""

    def __init__(self, program: str, parent: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        self._program = program
        self._lifeline: socket.socket | None = None
        self._launcher: subprocess.Popen[bytes] | None = None
        self._first: psutil.Process | None = None
        self._helpers: list[psutil.Process] = []
        """Apptainer's own processes, some of which serve the file system."""
        self._mounts = ""

    @property
    def pid(self) -> int:
        assert self._first
        return self._first.pid

    @property
    def entering(self) -> list[str]:
        """The start of a command line that runs as the sandbox's root, among the host's files."""
        return ["nsenter", "--target", str(self.pid), "--user", "--preserve-credentials"]

    def start(
        self,
        image: Path,
        variables: Mapping[str, str],
        binds: Sequence[str],
        *,
        network: bool,
        beside: "Namespaces | None",
        timeout: float,
    ) -> None:
        """Raises InfraError, with what Apptainer said, if it does not start."""
        options = self._options(binds)
        if not (network or beside):
            options += ["--net", "--network", "none"]
        if beside:
            command = [*beside.entering, "--net", self._program, "--silent", "exec"]
        elif os.getuid() == 0:  # Apptainer would make it no user namespace
            command = ["unshare", "--map-root-user", self._program, "--silent", "exec"]
        else:
            command = [self._program, "--silent", "exec", *_AS_ROOT]
        settings = (f"{name}={value}" for name, value in variables.items())
        command += [*options, str(image), "/usr/bin/env", "-i", *settings, "bash", "-c", _FIRST_PROCESS]
        self._lifeline, theirs = socket.socketpair()
        self._lifeline.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self._lifeline.settimeout(timeout)
        with theirs, tempfile.TemporaryFile(dir=self.folder.parent) as log:
            # In a session of its own, Ctrl-C does not reach it before we do.
            self._launcher = subprocess.Popen(
                ["sh", "-c", f'(shift; exec "$@"); exec >&- <&-; {REMOVE}', "sh", str(self.folder), *command],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=log,
                env=self._own_variables(),
                cwd="/",
                start_new_session=True,
            )
            theirs.close()
            cause = "it ended, and gave no reason"
            try:
                if self._meet_first_process():
                    self._require_sound_layer()
                    return
            except PermanentFault:
                self._kill_what_is_left()
                raise
            except TimeoutError:
                cause = f"it gave no answer in {timeout:g} s"
            except (OSError, psutil.Error) as error:
                cause = str(error)
            self._kill_what_is_left()
            log.seek(0)
            said = " ".join(log.read().decode(errors="replace").split())[:500]
        raise InfraError(f"Apptainer could not start a sandbox: {said or cause}. `harness doctor` checks the machine")

    def helper_threads(self) -> int:
        return sum(helper.num_threads() for helper in self._helpers)

    def is_whole(self) -> bool:
        """False from the moment at which it begins to end, or its file system loses a server."""
        with suppress(OSError, psutil.Error):
            if self._mount_namespace() == self._mounts:
                return all(helper.is_running() and helper.memory_info().vms for helper in self._helpers)
        return False

    def bytes_written(self) -> int | None:
        size = disk.size_of([str(self.folder / "layer")], self.entering)
        if not size:
            return size
        with suppress(FileNotFoundError):
            return size + (self.folder / "hosts").stat().st_size + self._deleted_but_open()
        return None

    def stop(self) -> None:
        """Ends all that runs in it. Does not wait."""
        with suppress(psutil.Error):
            if self._first:
                self._first.kill()
        if self._lifeline:
            self._lifeline.close()

    def wait(self) -> None:
        """Until nothing is left of it."""
        if self._launcher:
            self._launcher.wait()
        for helper in self._helpers:
            with suppress(psutil.Error):
                helper.kill()

    def _options(self, binds: Sequence[str]) -> list[str]:
        layer, hosts, calls = self.folder / "layer", self.folder / "hosts", self.folder / "calls.json"
        for part in ("upper", "work"):
            (layer / part).mkdir(mode=0o755, parents=True)
        (layer / "upper").chmod(0o755)  # it is the sandbox's /
        hosts.write_text(_HOSTS)
        calls.write_text(json.dumps(_FILTER))
        shown = (f"{path}:{path}:ro" for path in _OF_THE_HOST if Path(path).exists())
        mounted = [f"{hosts}:/etc/hosts", *shown, *binds]
        return [*_CLOSED, "--overlay", str(layer), "--security", f"seccomp:{calls}", "--bind", ",".join(mounted)]

    def _own_variables(self) -> dict[str, str]:
        """None of the user's APPTAINER_ variables, by which a site mounts its file systems in every container."""
        kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        return kept | dict.fromkeys(("HOME", "APPTAINER_CONFIGDIR", "APPTAINER_TMPDIR"), str(self.folder))

    def _meet_first_process(self) -> bool:
        assert self._lifeline and self._launcher
        words, notes, _, _ = self._lifeline.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size))
        if not (words and notes):
            return False
        self._first = psutil.Process(_CREDENTIALS.unpack(notes[0][2])[0])
        self._mounts = self._mount_namespace()
        self._helpers = [helper for helper in _children(self._first.ppid()) if helper != self._first]
        return True

    def _require_sound_layer(self) -> None:
        """Where Apptainer turns to the kernel's overlay, a folder can be neither removed nor renamed."""
        mounts = Path(f"/proc/{self.pid}/mountinfo").read_bytes()
        if not re.search(rb"^(?:\S+ ){4}/ .* - (fuse|overlay .*userxattr)", mounts, re.MULTILINE):
            raise PermanentFault("Apptainer made a writable layer on which tests would fail: install fuse-overlayfs")

    def _kill_what_is_left(self) -> None:
        """An Apptainer that crashes or hangs as it starts leaves the servers of its file system behind."""
        assert self._launcher
        for pid in psutil.pids():
            with suppress(OSError):
                if os.getsid(pid) == self._launcher.pid:
                    os.kill(pid, signal.SIGKILL)
        self._launcher.wait()
        remove(self.folder)

    def _mount_namespace(self) -> str:
        return Path(f"/proc/{self.pid}/ns/mnt").readlink().name

    def _deleted_but_open(self) -> int:
        """No folder shows these. The server of the writable layer holds each of them too."""
        sizes = {}
        for helper in self._helpers:
            with suppress(OSError):
                for descriptor in Path(f"/proc/{helper.pid}/fd").iterdir():
                    with suppress(OSError):
                        file = descriptor.stat()
                        if not file.st_nlink:
                            sizes[file.st_ino] = file.st_blocks * 512
        return sum(sizes.values())


def _children(parent: int) -> list[psutil.Process]:
    """Those that live. psutil would read every process of the machine to find them."""
    listed = (name for file in Path(f"/proc/{parent}/task").glob("*/children") for name in file.read_text().split())
    return [child for child in map(psutil.Process, map(int, listed)) if child.status() != psutil.STATUS_ZOMBIE]
