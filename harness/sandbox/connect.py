"""Finds the engine to use."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import docker
from docker import APIClient
from docker.context import ContextAPI
from docker.errors import DockerException

from harness.errors import InfraError, InputError
from harness.sandbox.engine import Engine
from harness.sandbox.faults import engine_call, root_cause
from harness.sandbox.podman import podman_service, ulimits

_CONNECTIONS = 64


class _NoDaemon(InfraError):
    """Nothing listens there for this user. A daemon that is only slow is no reason to change engines."""


@contextmanager
def connect() -> Iterator[Engine]:
    """Docker or, with no daemon, Podman. On the way out, this connection's containers are removed."""
    with ExitStack() as stack:
        engine = _find(stack)
        with closing(engine.api), closing(engine):
            yield engine


def _find(stack: ExitStack) -> Engine:
    forced, timeout = os.environ.get("HARNESS_ENGINE", "").strip().lower(), _timeout()
    if forced == "docker":
        return _docker(timeout)
    if forced == "podman":
        return _podman(stack, timeout)
    if forced:
        raise InputError(f"HARNESS_ENGINE is {forced!r}: it can be docker or podman")
    try:
        return _docker(timeout)
    except _NoDaemon as no_docker:
        try:
            engine = _podman(stack, timeout)
        except InfraError as error:
            raise InfraError(f"{no_docker}, and {error}. `harness doctor` says how to mend it") from error
        if os.environ.get("DOCKER_HOST") or not isinstance(root_cause(no_docker), FileNotFoundError):
            logging.getLogger(__name__).warning("%s; using Podman", no_docker)
        return engine


def _docker(timeout: int) -> Engine:
    address = "its socket"
    try:
        address = os.environ.get("DOCKER_HOST") or _context_address()
        return Engine(docker.from_env(timeout=timeout, max_pool_size=_CONNECTIONS).api)
    except (DockerException, OSError, ValueError) as error:
        cause = root_cause(error)
        absent = isinstance(cause, FileNotFoundError | ConnectionRefusedError | PermissionError)
        reason = getattr(cause, "strerror", None) or cause
        raise (_NoDaemon if absent else InfraError)(f"Docker does not answer at {address} ({reason})") from error


def _context_address() -> str:
    # The SDK would take a context that does not exist for the default one.
    if context := ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT")):
        return str(context.Host)
    raise InputError("the current Docker context does not exist: see `docker context ls`")


def _podman(stack: ExitStack, timeout: int) -> Engine:
    address = stack.enter_context(podman_service(timeout))
    with engine_call("give its version"):
        return Engine(APIClient(address, timeout=timeout, max_pool_size=_CONNECTIONS), ulimits=ulimits())


def _timeout() -> int:
    given = os.environ.get("HARNESS_ENGINE_TIMEOUT") or "60"
    with suppress(ValueError):
        if 0 < float(given) <= 86_400:
            return math.ceil(float(given))
    raise InputError(f"HARNESS_ENGINE_TIMEOUT is {given!r}: give a number of seconds, up to 86400")
