"""A connection to Docker or Podman. It starts locked-down containers, and leaves none behind."""

import json
import math
import os
import socket
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

import psutil
from docker import APIClient
from docker.auth import get_config_header, resolve_repository_name
from docker.errors import APIError, NotFound
from docker.types import LogConfig, Ulimit
from docker.utils import parse_repository_tag

from harness.errors import InfraError
from harness.logs import Logger
from harness.retry import retry
from harness.sandbox.backend import Capabilities
from harness.sandbox.cancellation import Cancellation
from harness.sandbox.docker import host
from harness.sandbox.docker.calls import engine_call, request
from harness.sandbox.docker.container import Container, remove_container
from harness.sandbox.protocol import Sandbox
from harness.sandbox.settings import Limits
from harness.threads import start_thread

_log = Logger(__name__)

_LABEL = "swe-harness"
_CONNECTION_LABEL = f"{_LABEL}.connection"
_SIDECAR_LABEL = f"{_LABEL}.neighbour"
"""Marks a container that was started `beside` another."""
# Test lists were recorded as root: tests change owners and modes, switch users and signal their children.
_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"]
_SIDECAR_CAPABILITIES = ["NET_ADMIN", "NET_BIND_SERVICE"]
_HOSTNAME = "sandbox"
_ENFORCED = {"MemoryLimit": "memory", "PidsLimit": "processes", "CpuCfsQuota": "CPU"}
_CLOSING_SECONDS = 8
_CONTROL_SECONDS = 300
_SILENT_PULL_SECONDS = 600


class Engine:
    """The `Backend` but for its `ImageStore`, and the few calls on images that both that store and builds make."""

    def __init__(self, api: APIClient, *, ulimits: Mapping[str, int] | None = None) -> None:
        self.api = api
        self.cancellation = Cancellation()
        self.build_failures: defaultdict[str, list[str]] = defaultdict(list)
        """By image name, the message of each build that has failed."""
        self._ulimits = [Ulimit(name=name, soft=value, hard=value) for name, value in (ulimits or {}).items()]
        self._connection = uuid.uuid4().hex
        self._creating = 0
        self._used = False
        self._change = threading.Condition()

    @cached_property
    def info(self) -> dict[str, Any]:
        with engine_call("describe itself"):
            return dict(self.api.info())

    @cached_property
    def name(self) -> str:
        with engine_call("give its version"):
            version = self.api.version()
        podman = any("Podman" in part["Name"] for part in version.get("Components") or ())
        return f"{'Podman' if podman else 'Docker'} {version['Version']}"

    @property
    def is_podman(self) -> bool:
        return self.name.startswith("Podman")

    @property
    def capabilities(self) -> Capabilities:
        info = self.info
        lacking = tuple(limit for key, limit in _ENFORCED.items() if not info.get(key))
        return Capabilities(info["NCPU"], info["MemTotal"], info["Architecture"], lacking, layers=True, services=True)

    def ping(self) -> None:
        with engine_call("show that it is alive"):
            self.api.ping()

    def start(
        self, image: str, limits: Limits, *, lifetime: float, network: bool = False, beside: Sandbox | None = None
    ) -> Container:
        assert beside is None or isinstance(beside, Container)
        mode = os.environ.get("HARNESS_NETWORK_MODE", "bridge") if network else "none"
        if beside:
            mode = f"container:{beside.id}"
        start_control = partial(self.start, image, limits, lifetime=_CONTROL_SECONDS)
        with self._delaying_close(), engine_call("create a container"):
            container = Container(self.api, self._create(image, limits, lifetime, mode), limits, start_control)
        if beside:
            beside.sidecars.append(container)
        try:
            self.cancellation.track(container.close)
            with engine_call("start a container"):
                self.api.start(container.id)
        except InfraError:
            container.close()
            raise
        _log.debug("started the container %.12s on %.19s", container.id, image)
        container.watch_disk(host.engine_root(self.info))
        return container

    @contextmanager
    def build_container(self, image: str, command: list[str], **options: Any) -> Iterator[Container]:
        """Creates a container that is to be committed. It lacks our `labels`, which the image would inherit."""
        # With a name of our choosing, it can be removed even if the engine's reply is lost.
        with Container(self.api, f"{_LABEL}-{uuid.uuid4().hex}", Limits(output_mb=1)) as container:
            with engine_call("create a build container"):
                self.api.create_container(image, command, name=container.id, use_config_proxy=False, **options)
            yield container

    def sweep(self) -> None:
        self._remove_containers(_LABEL, is_orphan)

    def close(self) -> None:
        """Removes this connection's containers, which also ends the commands that other threads wait on."""
        with self._change:
            self.cancellation.close()
            self._change.wait_for(lambda: not self._creating, _CLOSING_SECONDS / 2)

        def remove_own() -> None:
            with suppress(InfraError):
                self._remove_containers(f"{_CONNECTION_LABEL}={self._connection}", lambda _: True)

        if self._used:
            start_thread(remove_own).join(_CLOSING_SECONDS)

    def inspect_image(self, name: str) -> dict[str, Any] | None:
        """The engine's record of an image, if it is here."""
        with engine_call(f"inspect {name}"), suppress(NotFound):
            return dict(self.api.inspect_image(name))
        return None

    def image_id(self, name: str) -> str | None:
        found = self.inspect_image(name)
        return found["Id"] if found else None

    def pull(self, name: str, check: Callable[[], None], platform: str | None = None) -> None:
        """As `ImageStore.pull`. The SDK's own `pull` waits for ever, and cannot be hung up on."""
        repository = parse_repository_tag(name.partition("@")[0])[0]
        query = {"fromImage": repository, "tag": parse_repository_tag(name)[1] or "latest", "platform": platform}
        with engine_call(f"pull {name}"):
            login = get_config_header(self.api, resolve_repository_name(repository)[0])
            options = {"params": query, "headers": {"X-Registry-Auth": login}, "stream": True}
            with request(self.api, "POST", "images/create", timeout=_SILENT_PULL_SECONDS, **options) as reply:
                for line in reply.iter_lines():
                    check()
                    if problem := _pull_problem(line):
                        raise InfraError(f"the engine could not pull {name}: {problem}")
        if not self.image_id(name):
            raise InfraError(f"the pull of {name} ended early")

    def pull_if_missing(self, name: str, platform: str | None = None) -> str:
        if not self.image_id(name):
            _log.info("Pulling %s", name)
            self.pull(name, self.cancellation.raise_if_stopping, platform)
        return name

    def remove_image(self, name: str, *, force: bool = False) -> None:
        """As `ImageStore.remove`."""

        def may_be_freed(error: BaseException) -> bool:
            # A container that was just closed may take a moment to go. Force does not wait for that.
            return not force and isinstance(error, APIError) and error.status_code == HTTPStatus.CONFLICT

        with engine_call(f"remove {name}"), suppress(NotFound):
            retry(partial(self.api.remove_image, name, force=force), first_wait=0.2, retry_if=may_be_freed)

    def _create(self, image: str, limits: Limits, lifetime: float, network_mode: str) -> str:
        is_sidecar = network_mode.startswith("container:")
        host_config = self.api.create_host_config(
            auto_remove=True,
            network_mode=network_mode,
            # Tests that look up their own host name expect an answer.
            extra_hosts={_HOSTNAME: "127.0.0.1"} if network_mode == "none" else None,
            cap_drop=["ALL"],
            cap_add=_SIDECAR_CAPABILITIES if is_sidecar else _CAPABILITIES,
            security_opt=["no-new-privileges"],
            nano_cpus=int(self.capabilities.applied(limits).cpus * 1e9),
            mem_limit=limits.memory_mb * 2**20,
            memswap_limit=limits.memory_mb * 2**20,
            pids_limit=limits.processes,
            ulimits=self._ulimits,
            log_config=LogConfig(type="none"),
        )
        created = self.api.create_container(
            image,
            entrypoint=["sleep"],
            command=[str(math.ceil(lifetime))],
            user="0",
            hostname=None if is_sidecar else _HOSTNAME,
            labels=labels(self._connection, lifetime) | ({_SIDECAR_LABEL: "1"} if is_sidecar else {}),
            stop_signal="SIGKILL",
            healthcheck={"test": ["NONE"]},
            host_config=host_config,
            # Otherwise the SDK copies in the proxies of ~/.docker/config.json, passwords included.
            use_config_proxy=False,
        )
        return str(created["Id"])

    @contextmanager
    def _delaying_close(self) -> Iterator[None]:
        """Makes `close` wait for a container that is being created, which it could not yet find."""
        with self._change:
            self.cancellation.raise_if_stopping()
            self._creating += 1
            self._used = True
        try:
            yield
        finally:
            with self._change:
                self._creating -= 1
                self._change.notify_all()

    def _remove_containers(self, label: str, is_chosen: Callable[[Mapping[str, str]], bool]) -> None:
        with engine_call("list containers"):
            found = self.api.containers(all=True, filters={"label": label})
        chosen = [entry for entry in found if is_chosen(entry["Labels"])]
        # Podman removes a container only after those that share its network.
        for sidecars in (True, False):
            ids = [entry["Id"] for entry in chosen if (_SIDECAR_LABEL in entry["Labels"]) == sidecars]
            removers = [start_thread(remove_container, self.api, each) for each in ids]
            for remover in removers:
                remover.join()


def labels(connection: str, lifetime: float) -> dict[str, str]:
    """Labels that say whose a container is, so that a later run can tell whether its owner still lives."""
    return {
        _LABEL: "1",
        _CONNECTION_LABEL: connection,
        f"{_LABEL}.host": _host(),
        f"{_LABEL}.pid": str(os.getpid()),
        f"{_LABEL}.started": str(_started(psutil.Process())),
        f"{_LABEL}.expires": str(int(time.time() + lifetime)),
    }


def is_orphan(found: Mapping[str, str]) -> bool:
    """Whether a container with these labels has long expired, or its owner has died."""
    try:
        if time.time() > int(found[f"{_LABEL}.expires"]) + 600:
            return True
        if found[f"{_LABEL}.host"] != _host():
            return False
        owner = psutil.Process(int(found[f"{_LABEL}.pid"]))
        reused_pid = abs(_started(owner) - float(found[f"{_LABEL}.started"])) > 2
        return reused_pid or owner.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except (KeyError, ValueError, psutil.AccessDenied):
        return False


def _started(process: psutil.Process) -> float:
    """When it started, counted from boot: setting the clock must not make a live owner look like another."""
    return round(process.create_time() - psutil.boot_time(), 2)


def _host() -> str:
    """Names the kernel and the namespace in which our process id holds. CI jobs in containers share an engine."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [
            Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            Path("/proc/self/ns/pid").readlink().name,
        ]
    return " ".join(parts)


def _pull_problem(line: bytes) -> str | None:
    try:
        event = json.loads(line or b"{}")
    except ValueError:
        return "its progress report was cut short"
    problem = event.get("error") or (event.get("errorDetail") or {}).get("message")
    return str(problem).strip() if problem else None
