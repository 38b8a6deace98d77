"""Opens the back end: connects to Docker, or to a Podman service that is started for the run."""

import math
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property

import docker
from docker import APIClient
from docker.context import ContextAPI
from docker.errors import DockerException

from harness.errors import InfraError, InputError
from harness.sandbox.backend import BackendNotInstalled, BackendUnavailable
from harness.sandbox.docker import podman
from harness.sandbox.docker.calls import engine_call, root_cause
from harness.sandbox.docker.engine import Engine
from harness.sandbox.docker.images import DockerImages

_CONNECTIONS = 64


class DockerBackend(Engine):
    """An engine with its store of images. It is a class apart because that store's builds need the engine."""

    @cached_property
    def images(self) -> DockerImages:
        return DockerImages(self)


@contextmanager
def open_docker() -> Iterator[DockerBackend]:
    address, timeout = "its socket", _timeout()
    try:
        address = os.environ.get("DOCKER_HOST") or _context_address()
        api = docker.from_env(timeout=timeout, max_pool_size=_CONNECTIONS).api
    except (DockerException, OSError, ValueError) as error:
        cause = root_cause(error)
        problem = f"Docker does not answer at {address} ({getattr(cause, 'strerror', None) or cause})"
        if isinstance(cause, FileNotFoundError) and not os.environ.get("DOCKER_HOST"):
            raise BackendNotInstalled(problem) from error
        if isinstance(cause, FileNotFoundError | ConnectionRefusedError | PermissionError):
            raise BackendUnavailable(problem) from error
        raise InfraError(problem) from error
    with closing(api), closing(DockerBackend(api)) as backend:
        yield backend


@contextmanager
def open_podman() -> Iterator[DockerBackend]:
    timeout = _timeout()
    with podman.service(timeout) as address:
        with engine_call("give its version"):
            api = APIClient(address, timeout=timeout, max_pool_size=_CONNECTIONS)
        with closing(api), closing(DockerBackend(api, ulimits=podman.ulimits())) as backend:
            yield backend


def _context_address() -> str:
    # The SDK would take a context that does not exist for the default one.
    if context := ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT")):
        return str(context.Host)
    raise InputError("the current Docker context does not exist: see `docker context ls`")


def _timeout() -> int:
    given = os.environ.get("HARNESS_ENGINE_TIMEOUT") or "60"
    with suppress(ValueError):
        if 0 < float(given) <= 86_400:
            return math.ceil(float(given))
    raise InputError(f"HARNESS_ENGINE_TIMEOUT is {given!r}: give a number of seconds, up to 86400")
