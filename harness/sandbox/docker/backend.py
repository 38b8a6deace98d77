"""The back end as a whole, and its connection to Docker. `podman.py` makes the one to Podman."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property

import docker
from docker.context import ContextAPI
from docker.errors import DockerException

from harness.errors import InputError
from harness.sandbox.backend import BackendFault, BackendNotInstalled, BackendUnavailable, Obstacle
from harness.sandbox.docker.calls import root_cause
from harness.sandbox.docker.engine import Engine
from harness.sandbox.docker.images import DockerImages
from harness.sandbox.docker.logins import require_readable_logins
from harness.sandbox.docker.tools import DockerTools
from harness.sandbox.host.rootless import user_name
from harness.sandbox.settings import engine_timeout

CONNECTIONS = 64
_START_DOCKER = "start Docker (`sudo systemctl start docker`), and check DOCKER_HOST and `docker context ls`"


class DockerBackend(Engine):
    """An engine with its stores of images and tools. It is a class apart because they need the engine."""

    limits_advice = "enable those cgroup controllers; an engine without root needs cgroup v2, with them delegated"

    @cached_property
    def images(self) -> DockerImages:
        return DockerImages(self)

    @cached_property
    def tools(self) -> DockerTools:
        return DockerTools(self)

    def sweep(self) -> None:
        super().sweep()
        self.tools.sweep()

    def obstacles(self) -> list[Obstacle]:
        """None: an engine that was running before we came has what it needs."""
        return []


@contextmanager
def open_docker() -> Iterator[DockerBackend]:
    address, timeout = "its socket", engine_timeout()
    require_readable_logins()
    try:
        address = os.environ.get("DOCKER_HOST") or _context_address()
        api = docker.from_env(timeout=timeout, max_pool_size=CONNECTIONS).api
    except (DockerException, OSError, ValueError) as error:
        raise _no_answer(address, root_cause(error)) from error
    with closing(api), closing(DockerBackend(api)) as backend:
        yield backend


def _no_answer(address: str, cause: BaseException) -> BackendFault:
    problem = f"Docker does not answer at {address} ({getattr(cause, 'strerror', None) or cause})"
    if isinstance(cause, PermissionError):
        joining = f"have an administrator run `sudo usermod -aG docker {user_name()}`, and log in again"
        return BackendUnavailable(problem, joining)
    mend = _START_DOCKER if shutil.which("docker") else "install Docker"
    if isinstance(cause, FileNotFoundError) and not os.environ.get("DOCKER_HOST"):
        return BackendNotInstalled(problem, mend)
    if isinstance(cause, FileNotFoundError | ConnectionRefusedError):
        return BackendUnavailable(problem, mend)
    return BackendFault(problem, mend)


def _context_address() -> str:
    # The SDK would take a context that does not exist for the default one.
    if context := ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT")):
        return str(context.Host)
    raise InputError("the current Docker context does not exist: see `docker context ls`")
