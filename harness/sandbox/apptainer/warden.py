"""The program that runs a sandbox's commands, and watches its time, memory and processes. Usage: warden.py SETTINGS

It joins the sandbox's namespaces once, and forks for each command. It stays outside the process namespace, so nothing
in there can see or signal it. `apptainer exec instance://` would not do: it takes a tenth of a second a command,
leaves root with no capability, and needs an instance that outlives a killed run.

Its standard input is a socket to the harness. Each message there is RUN or OPEN_TERMINAL, with descriptors.
Once inside, it must import nothing and load no library, since every file is then the sandbox's.
"""

import array  # noqa: F401 - from Python 3.14, `socket` imports it only as it passes descriptors
import ctypes
import errno
import fcntl
import json
import os
import resource
import select
import signal
import socket
import sys
import termios
import time
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, NoReturn

RUN, OPEN_TERMINAL = b"r", b"t"
"""The first comes with a `Request`, and the second with a socket for the terminal's two ends."""
READY, OUT_OF_MEMORY, STARVED, NEVER_BEGAN = b"ready", b"out of memory", b"starved", b"never began: "
SCRIPT = 200
"""The descriptor on which a command finds its script."""
REFUSED_CALLS = [
    "keyctl", "add_key", "request_key", "unshare", "setns", "bpf", "perf_event_open", "userfaultfd", "io_uring_setup",
]  # fmt: skip
"""Docker refuses these too. A cluster's Kerberos tickets may be in the kernel's keyring."""
_NEW_USER_NAMESPACE = 0x10000000
# There is one user id here, so these can only fail, where under Docker they succeed.
_OWNER_CALLS = ["chown", "fchown", "lchown", "fchownat"]
# Packages' scripts also change to the users that they have made.
_USER_CALLS = ["setuid", "setgid", "setreuid", "setregid", "setresuid", "setresgid", "setgroups"]
# The real root may write to these with no capability, and the devices are the host's own.
_READ_ONLY = [
    *(f"/proc/{name}" for name in ("sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi", "asound", "driver")),
    *(f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")),
]
_HIDDEN = ["/proc/keys", "/proc/timer_list", "/proc/sched_debug"]
_ALLOW, _FAIL, _MASKED_EQUAL = 0x7FFF0000, 0x00050000, 7
_BIND, _REMOUNT, _RECURSIVE = 4096, 32, 16384
_SET_DUMPABLE, _DROP_CAPABILITY = 4, 24
_TERMINAL_NUMBER, _LOCK_TERMINAL = 0x80045430, 0x40045431  # TIOCGPTN and TIOCSPTLCK, which `termios` lacks
_TICK_SECONDS = 0.25
_MOST_FILES = 2**20
_MAX_BASH_BYTES = 2**26
_CLOSE_ON_EXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)


class Request(NamedTuple):
    """The descriptors that start a command."""

    reply: int
    """A socket for its exit status."""
    description: int
    """JSON: its `argv` and `env`, whether it has a `terminal`, and whether the limit on processes `counts`."""
    script: int
    stdin: int
    stdout: int
    stderr: int


class _Comparison(ctypes.Structure):
    _fields_ = (("argument", ctypes.c_uint), ("kind", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64))


class Warden:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._harness = socket.socket(fileno=0)
        self._libseccomp = ctypes.CDLL("libseccomp.so.2")
        self._replies: dict[int, int] = {}
        """By process id."""
        self._told: set[bytes] = set()

    def run(self) -> None:
        self._enter()
        self._confine()
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        self._harness.send(READY)
        now = time.monotonic()
        end, due = now + self._settings["lifetime"], now + _TICK_SECONDS
        try:
            while now < end:
                ready = select.select([0, woken], [], [], max(0, due - now))[0]
                if woken in ready:
                    os.read(woken, 4096)
                if 0 in ready and not self._take_request():
                    break
                self._report_exits(os.WNOHANG)
                now = time.monotonic()
                if now >= due:
                    self._watch()
                    due = time.monotonic() + _TICK_SECONDS
        finally:
            if os.path.exists("/proc/1"):  # so its id on the host is still its own
                os.kill(self._settings["pid"], signal.SIGKILL)
            self._report_exits(0)

    def _enter(self) -> None:
        process = f"/proc/{self._settings['pid']}"
        paths = {
            f"{process}/ns/{kind}": f"/proc/self/ns/{kind}" for kind in ("user", "pid", "net", "ipc", "uts", "mnt")
        }
        others = [os.open(path, os.O_RDONLY) for path, own in paths.items() if os.readlink(path) != os.readlink(own)]
        sys.path.clear()
        sys.meta_path.clear()
        user, *rest = others
        self._call("setns", user, 0)
        root = os.open(f"{process}/root", os.O_RDONLY)
        for namespace in rest:
            self._call("setns", namespace, 0)
        os.fchdir(root)
        os.chroot(".")
        for descriptor in (root, *others):
            os.close(descriptor)
        os.makedirs(self._settings["workdir"], exist_ok=True)

    def _confine(self) -> None:
        """What its commands inherit."""
        for path in filter(os.path.exists, _READ_ONLY):
            self._call("mount", path.encode(), path.encode(), None, _BIND | _RECURSIVE, None)
            # A user namespace may add to a mount's flags, but must repeat those that it has.
            kept = os.statvfs(path).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
            self._call("mount", None, path.encode(), None, _BIND | _REMOUNT | os.ST_RDONLY | kept, None)
        for path in filter(os.path.exists, _HIDDEN):
            self._call("mount", b"/dev/null", path.encode(), None, _BIND, None)
        for capability in set(range(64)).difference(self._settings["capabilities"]):
            _libc.prctl(_DROP_CAPABILITY, ctypes.c_ulong(capability), 0, 0, 0)
        self._call("prctl", _SET_DUMPABLE, ctypes.c_ulong(0), 0, 0, 0)
        self._filter_calls()
        os.umask(0o022)
        # A site's `ulimit` is no part of a task.
        for kind in (resource.RLIMIT_CPU, resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE):
            resource.setrlimit(kind, (resource.getrlimit(kind)[1],) * 2)
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, _MOST_FILES), most))

    def _filter_calls(self) -> None:
        """It also keeps any program from gaining privileges."""
        library = self._libseccomp
        library.seccomp_init.restype = ctypes.c_void_p
        rules = ctypes.c_void_p(library.seccomp_init(_ALLOW))
        if os.uname().machine == "x86_64":
            library.seccomp_arch_add(rules, library.seccomp_arch_resolve_name(b"x86"))

        def answer(name: str, error: int, comparison: _Comparison | None = None) -> None:
            number = library.seccomp_syscall_resolve_name(name.encode())
            pointer = ctypes.byref(comparison) if comparison else None
            library.seccomp_rule_add_array(rules, _FAIL | error, number, int(bool(comparison)), pointer)

        for name in REFUSED_CALLS:
            answer(name, errno.EPERM)
        answer("clone", errno.EPERM, _Comparison(0, _MASKED_EQUAL, _NEW_USER_NAMESPACE, _NEW_USER_NAMESPACE))
        answer("clone3", errno.ENOSYS)  # its flags cannot be read, and the C library then turns to `clone`
        for name in _OWNER_CALLS + (_USER_CALLS if self._settings["builds"] else []):
            answer(name, 0)
        if failure := library.seccomp_load(rules):
            raise OSError(-failure, "the filter of system calls was refused")

    def _call(self, name: str, *arguments: object) -> None:
        if getattr(_libc, name)(*arguments):
            raise OSError(ctypes.get_errno(), f"{name}{arguments}: {os.strerror(ctypes.get_errno())}")

    def _take_request(self) -> bool:
        """False once the harness has gone."""
        message, descriptors, _, _ = socket.recv_fds(self._harness, 1, len(Request._fields))
        if not message:
            return False
        if message == OPEN_TERMINAL:
            _send_terminal(descriptors[0])
            return True
        request = Request(*descriptors)
        for descriptor in request:
            os.set_inheritable(descriptor, False)
        try:
            child = os.fork()
        except OSError:
            os.close(request.reply)  # with no status, which is a fault
        else:
            if not child:
                self._become(request)
            self._replies[child] = request.reply
        for descriptor in request[1:]:
            os.close(descriptor)
        return True

    def _become(self, request: Request) -> NoReturn:
        try:
            with open(request.description, "rb", closefd=False) as file:
                command = json.load(file)
            signal.set_wakeup_fd(-1)
            for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, [])
            os.setsid()
            for descriptor, place in zip(request[2:], (SCRIPT, 0, 1, 2), strict=True):
                os.dup2(descriptor, place)
            os.set_inheritable(SCRIPT, True)
            if command["terminal"]:
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            if command["counts"] and (processes := self._settings["tasks"]):
                most = resource.getrlimit(resource.RLIMIT_NPROC)[1]
                processes = processes if most == resource.RLIM_INFINITY else min(processes, most)
                resource.setrlimit(resource.RLIMIT_NPROC, (processes, processes))
            os.chdir(self._settings["workdir"])
            os.execve(_copy_of_bash(command["env"]["PATH"]), command["argv"], command["env"])
        except (OSError, ValueError) as error:
            os.write(request.reply, NEVER_BEGAN + str(error).encode(errors="replace")[:500])
        except Exception as error:  # noqa: BLE001 - a fault of ours, which must not pass for the command's status
            os.write(request.reply, f"the warden failed: {error!r}".encode(errors="replace")[:500])
        finally:
            os._exit(126)

    def _report_exits(self, options: int) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, options))[0]:
                reply, status = self._replies.pop(ended[0], None), os.waitstatus_to_exitcode(ended[1])
                if reply is not None:
                    with suppress(OSError):
                        os.write(reply, b"%d" % (status if status >= 0 else 128 - status))
                    os.close(reply)

    def _watch(self) -> None:
        """Stands in for cgroups, which an ordinary user seldom has. It misses what is over between two looks."""
        processes = [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]
        if len(processes) > self._settings["processes"] and not self._settings["tasks"]:
            _kill_inside(-1)
            return
        if self._settings["may_starve"] and not _kill_inside(1, 0) and os.path.exists("/proc/1"):
            self._tell(STARVED)
        # The quick count has the pages of forked processes once for each. The exact one is slow.
        if not self._hog(processes, "status", b"RssAnon:", b"RssShmem:"):
            return
        if hog := self._hog(processes, "smaps_rollup", b"Pss_Anon:", b"Pss_Shmem:"):
            self._tell(OUT_OF_MEMORY)
            _kill_inside(hog)

    def _hog(self, processes: list[int], file: str, private: bytes, shared: bytes) -> int | None:
        """The largest process, if all together are past the limit on memory."""
        used = {process: _bytes_in(f"/proc/{process}/{file}", private, shared) for process in processes}
        in_files = sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in map(os.statvfs, ("/dev", "/dev/shm")))
        # Shared memory may be those same files.
        total = sum(own for own, _ in used.values()) + max(in_files, sum(common for _, common in used.values()))
        if total <= self._settings["memory"]:
            return None
        return max(used, key=lambda process: sum(used[process]), default=None)

    def _tell(self, news: bytes) -> None:
        if news not in self._told:
            self._told.add(news)
            self._harness.send(news)


def memory_file(name: bytes) -> int:
    """As `os.memfd_create`, which conda-forge's Python lacks."""
    descriptor = int(_libc.memfd_create(name, _CLOSE_ON_EXEC))
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _send_terminal(reply: int) -> None:
    """Sends both ends of a new terminal, or nothing. `os.openpty` could load a library, to look up a group."""
    with socket.socket(fileno=reply) as harness, suppress(OSError), ExitStack() as opened:

        def open_end(name: object) -> int:
            end = os.open(f"/dev/pts/{name}", os.O_RDWR | os.O_NOCTTY)
            opened.callback(os.close, end)
            return end

        master = open_end("ptmx")
        fcntl.ioctl(master, _LOCK_TERMINAL, bytes(4))
        number = int.from_bytes(fcntl.ioctl(master, _TERMINAL_NUMBER, bytes(4)), sys.byteorder)
        socket.send_fds(harness, [b"."], [master, open_end(number)])


def _copy_of_bash(path: str) -> int:
    """The sandbox's bash, where it cannot be changed between our look at it and its start.

    If it were a script for /proc/self/exe, the sandbox would get hold of the host's Python.
    """
    found = next(filter(os.path.isfile, (f"{folder}/bash" for folder in path.split(":"))), None)
    if not found:
        raise FileNotFoundError("there is no bash")
    with open(found, "rb") as file:
        program = file.read(_MAX_BASH_BYTES)
    if not program.startswith(b"\x7fELF"):
        raise ValueError("bash is no program")
    copy = memory_file(b"bash")
    with open(copy, "wb", closefd=False) as written:
        written.write(program)
    return copy


def _bytes_in(path: str, *keys: bytes) -> list[int]:
    """These figures of a process's file. 0 for one that it lacks."""
    figures = {}
    with suppress(OSError), open(path, "rb") as file:
        figures = {words[0]: words[1] for words in map(bytes.split, file) if len(words) == 3}
    return [1024 * int(figures.get(key, 0)) for key in keys]


def _kill_inside(process: int, number: int = signal.SIGKILL) -> bool:
    """By its id in the sandbox, which only a child of ours can use. False if there is no room for that child."""
    try:
        child = os.fork()
    except OSError:
        return False
    if not child:
        try:
            os.kill(process, number)
        finally:
            os._exit(0)
    return True


if __name__ == "__main__":
    Warden(json.loads(sys.argv[1])).run()
