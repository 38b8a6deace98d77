"""Connects to Podman, through a Docker-compatible service that is started for the run."""

import os
import platform
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from docker import APIClient
from platformdirs import user_config_path

from harness.files import cache_dir, digest, write_atomic
from harness.sandbox.backend import BackendFault, BackendNotInstalled, Obstacle
from harness.sandbox.docker.backend import CONNECTIONS, DockerBackend
from harness.sandbox.docker.calls import engine_call
from harness.sandbox.host.rootless import podman_obstacles
from harness.sandbox.settings import engine_timeout

_STOPPING_SECONDS = 3
_MOST_FILES = 2**20
# The kernel closes our end of the pipe however we die, and the watcher then ends its process group.
_SERVE_PODMAN = """
exec 3<&0
(read -r _ <&3; rm -rf "$1"; kill 0) &
exec podman --default-mounts-file=/dev/null system service --time=0 "unix://$1/api.sock" 3<&- </dev/null
"""


class PodmanBackend(DockerBackend):
    """A Podman that runs as this user."""

    def obstacles(self) -> list[Obstacle]:
        return podman_obstacles()


@contextmanager
def open_podman() -> Iterator[PodmanBackend]:
    timeout = engine_timeout()
    with _service(timeout) as address:
        with engine_call("give its version"):
            api = APIClient(address, timeout=timeout, max_pool_size=CONNECTIONS)
        with closing(api), closing(PodmanBackend(api, ulimits=_ulimits())) as backend:
            yield backend


@contextmanager
def _service(timeout: float) -> Iterator[str]:
    """Runs Podman's Docker-compatible service, which only this user can reach, and gives its address."""
    if not shutil.which("podman"):
        raise BackendNotInstalled("Podman is not installed", "install Podman, as with `sudo apt-get install -y podman`")
    if platform.system() != "Linux":
        problem = "Podman runs in a machine of its own here: set DOCKER_HOST to that machine's socket"
        raise BackendFault(problem, "find Podman's socket with `podman machine inspect`")
    environment = os.environ | _variables()
    folder = tempfile.mkdtemp(prefix="swe-harness-")
    with tempfile.TemporaryFile() as log:
        # In a session of its own, it outlives Ctrl-C for long enough to remove our containers.
        process = subprocess.Popen(
            ["sh", "-c", _SERVE_PODMAN, "sh", folder],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment,
            # Podman leaves a file named `oom` in its working folder after a kill at the memory limit.
            cwd=folder,
            start_new_session=True,
        )
        try:
            if not _listens(process, f"{folder}/api.sock", timeout):
                log.seek(0)
                said = log.read().decode(errors="replace").strip()[-500:]
                problem = f"Podman's service did not start: {said or 'it gave no reason'}"
                raise BackendFault(problem, "run `podman info`, which shows what Podman lacks", podman_obstacles())
            yield f"unix://{folder}/api.sock"
        finally:
            try:
                process.communicate(timeout=_STOPPING_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def _ulimits() -> dict[str, int]:
    """The ulimits for containers, which are this process's own: Podman's defaults fail if it may not raise them."""
    # Podman lowers its own limit on processes to the kernel's highest process id.
    highest_pid = int(Path("/proc/sys/kernel/pid_max").read_text())
    return {
        "nofile": _hard_limit(resource.RLIMIT_NOFILE, _MOST_FILES),
        "nproc": _hard_limit(resource.RLIMIT_NPROC, highest_pid),
    }


def _hard_limit(kind: int, ceiling: int) -> int:
    hard = resource.getrlimit(kind)[1]
    return ceiling if hard == resource.RLIM_INFINITY else min(hard, ceiling)


def _listens(process: subprocess.Popen[bytes], path: str, timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
            probe.connect(path)
            return True
        time.sleep(0.02)
    return False


def _variables() -> dict[str, str]:
    """The variables that give Podman our settings, which builds need as much as containers do."""
    settings = _config()
    # Podman reads the file again when a container expires, so it has to outlast the run.
    path = cache_dir().absolute() / "podman" / f"{digest(settings)[:16]}.conf"
    write_atomic(path, settings)
    variables = {"CONTAINERS_CONF_OVERRIDE": str(path)}
    # Older releases know only the variable that replaces every other file, so a user's own file comes first.
    places = (Path("/etc/containers"), user_config_path("containers"))
    if not any(any(place.glob("containers.conf*")) for place in places):
        variables["CONTAINERS_CONF"] = str(path)
    return {name: os.environ.get(name, value) for name, value in variables.items()}


def _config() -> str:
    lines = [
        "[containers]",
        f"default_ulimits = {[f'{name}={value}:{value}' for name, value in _ulimits().items()]}",
        "http_proxy = false",
        "env_host = false",
        'base_hosts_file = "none"',
    ]
    # crun refuses a host that mounts both versions of cgroups.
    if Path("/sys/fs/cgroup/unified").is_dir() and shutil.which("runc"):
        lines += ["[engine]", 'runtime = "runc"']
    return "\n".join(lines) + "\n"
