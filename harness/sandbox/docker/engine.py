"""A container engine: starts locked-down containers, and leaves none behind."""

import logging
import math
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import psutil
from docker import APIClient
from docker.errors import APIError, NotFound
from docker.types import LogConfig, Ulimit

from harness.errors import InfraError
from harness.retry import retry
from harness.sandbox.backend import Capabilities
from harness.sandbox.cancellation import Cancellation
from harness.sandbox.docker import host
from harness.sandbox.docker.calls import engine_call
from harness.sandbox.docker.container import Container
from harness.sandbox.protocol import Sandbox
from harness.sandbox.settings import Limits

_log = logging.getLogger(__name__)

# JOINED Labels that say whose a container is, so that a later run can tell an orphan from a neighbour.

LABEL = "swe-harness"
CONNECTION = f"{LABEL}.connection"


def labels(connection: str, lifetime: float) -> dict[str, str]:
    return {
        LABEL: "1",
        CONNECTION: connection,
        f"{LABEL}.host": _host(),
        f"{LABEL}.pid": str(os.getpid()),
        f"{LABEL}.started": str(_started(psutil.Process())),
        f"{LABEL}.expires": str(int(time.time() + lifetime)),
    }


def is_orphan(found: Mapping[str, str]) -> bool:
    try:
        if time.time() > int(found[f"{LABEL}.expires"]) + 600:
            return True
        if found[f"{LABEL}.host"] != _host():
            return False
        owner = psutil.Process(int(found[f"{LABEL}.pid"]))
        reused_pid = abs(_started(owner) - float(found[f"{LABEL}.started"])) > 2
        return reused_pid or owner.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except (KeyError, ValueError, psutil.AccessDenied):
        return False


def _started(process: psutil.Process) -> float:
    """Counted from boot, so that setting the clock does not make a live owner look like another process."""
    return round(process.create_time() - psutil.boot_time(), 2)


def _host() -> str:
    """Process ids mean the same only within one kernel and namespace, and CI jobs in containers share an engine."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [
            Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            Path("/proc/self/ns/pid").readlink().name,
        ]
    return " ".join(parts)


# Test lists were recorded as root: tests change owners and modes, switch users and signal their children.
CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"]
HOSTNAME = "sandbox"
_BESIDE = "container:"
_NEIGHBOUR = "swe-harness.neighbour"
_SERVICE_CAPABILITIES = ["NET_ADMIN", "NET_BIND_SERVICE"]
_CLOSING_SECONDS = 8
_TWIN_SECONDS = 300
_ENFORCED = {"MemoryLimit": "memory", "PidsLimit": "processes", "CpuCfsQuota": "CPU"}


class Engine:
    def __init__(self, api: APIClient, *, ulimits: Mapping[str, int] | None = None) -> None:
        self.api = api
        self.cancellation = Cancellation()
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
        """Such as "Docker 27.1.1" or "Podman 4.3.1"."""
        with engine_call("give its version"):
            version = self.api.version()
        podman = any("Podman" in part["Name"] for part in version.get("Components") or ())
        return f"{'Podman' if podman else 'Docker'} {version['Version']}"

    def image_id(self, name: str) -> str | None:
        """The content digest of an image that is here. Never pulls."""
        with engine_call(f"inspect {name}"), suppress(NotFound):
            return str(self.api.inspect_image(name)["Id"])
        return None

    def remove_image(self, name: str, *, force: bool = False) -> None:
        """Without `force`, the engine spares an image that has a container, and keeps one that has another name."""

        def is_in_use(error: BaseException) -> bool:
            return isinstance(error, APIError) and error.status_code == 409

        with engine_call(f"remove {name}"), suppress(NotFound):
            # A container that was just closed may take a moment to go.
            retry(partial(self.api.remove_image, name, force=force), first_wait=0.2, retry_if=is_in_use)

    @property
    def capabilities(self) -> Capabilities:
        info = self.info
        unenforced = tuple(limit for key, limit in _ENFORCED.items() if not info.get(key))
        return Capabilities(
            info["NCPU"], info["MemTotal"], info["Architecture"], unenforced, layers=True, services=True
        )

    def ping(self) -> None:
        with engine_call("show that it is alive"):
            self.api.ping()

    def start(
        self, image: str, limits: Limits, *, lifetime: float, network: bool = False, beside: Sandbox | None = None
    ) -> Container:
        assert beside is None or isinstance(beside, Container)
        twin = partial(self.start, image, limits, lifetime=_TWIN_SECONDS)
        mode = os.environ.get("HARNESS_NETWORK_MODE", "bridge") if network else "none"
        if beside:
            mode = _BESIDE + beside.id
        container = Container(self.api, self._create(image, limits, lifetime, mode), limits, twin)
        if beside:
            beside.neighbours.append(container)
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

    def unlabelled(self, limits: Limits) -> Container:
        """For a container that is to be committed, labels and all. The caller creates it under the name `id`.

        So it can be removed even if the engine's reply to that is lost.
        """
        return Container(self.api, f"{LABEL}-{uuid.uuid4().hex}", limits)

    def sweep(self) -> None:
        """Remove the containers of runs that have died."""
        self._remove(LABEL, is_orphan)

    def close(self) -> None:
        """Remove this connection's containers, which also ends the commands that other threads wait on."""
        with self._change:
            self.cancellation.close()
            self._change.wait_for(lambda: not self._creating, _CLOSING_SECONDS / 2)

        def remove_own() -> None:
            with suppress(InfraError):
                self._remove(f"{CONNECTION}={self._connection}", lambda _: True)

        if self._used:
            cleaner = threading.Thread(target=remove_own, daemon=True)
            cleaner.start()
            cleaner.join(_CLOSING_SECONDS)

    def _create(self, image: str, limits: Limits, lifetime: float, network_mode: str) -> str:
        is_neighbour = network_mode.startswith(_BESIDE)
        with self._change:
            self.cancellation.raise_if_stopping()
            self._creating += 1
            self._used = True
        try:
            with engine_call("create a container"):
                created = self.api.create_container(
                    image,
                    entrypoint=["sleep"],
                    command=[str(math.ceil(lifetime))],
                    user="0",
                    hostname=None if is_neighbour else HOSTNAME,
                    labels=labels(self._connection, lifetime) | ({_NEIGHBOUR: "1"} if is_neighbour else {}),
                    stop_signal="SIGKILL",
                    healthcheck={"test": ["NONE"]},
                    host_config=self._host_config(self.capabilities.applied(limits), network_mode),
                    # Otherwise the SDK copies in the proxies of ~/.docker/config.json, passwords included.
                    use_config_proxy=False,
                )
            return str(created["Id"])
        finally:
            with self._change:
                self._creating -= 1
                self._change.notify_all()

    def _host_config(self, limits: Limits, network_mode: str) -> Any:
        return self.api.create_host_config(
            auto_remove=True,
            network_mode=network_mode,
            # Tests that look up their own host name expect an answer.
            extra_hosts={HOSTNAME: "127.0.0.1"} if network_mode == "none" else None,
            cap_drop=["ALL"],
            cap_add=_SERVICE_CAPABILITIES if network_mode.startswith(_BESIDE) else CAPABILITIES,
            security_opt=["no-new-privileges"],
            nano_cpus=int(limits.cpus * 1e9),
            mem_limit=limits.memory_mb * 2**20,
            memswap_limit=limits.memory_mb * 2**20,
            pids_limit=limits.processes,
            ulimits=self._ulimits,
            log_config=LogConfig(type="none"),
        )

    def _remove(self, label: str, chosen: Callable[[Mapping[str, str]], bool]) -> None:
        with engine_call("list containers"):
            found = self.api.containers(all=True, filters={"label": label})
        doomed = [entry for entry in found if chosen(entry["Labels"])]
        # Podman removes a container only after those that share its network.
        for neighbours in (True, False):
            ids = [entry["Id"] for entry in doomed if (_NEIGHBOUR in entry["Labels"]) == neighbours]
            removers = [threading.Thread(target=Container(self.api, one, Limits()).close, daemon=True) for one in ids]
            for remover in removers:
                remover.start()
            for remover in removers:
                remover.join()
