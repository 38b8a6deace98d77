"""A container engine: starts locked-down containers, and leaves none behind."""

import math
import os
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from docker import APIClient
from docker.errors import NotFound
from docker.types import LogConfig, Ulimit

from harness.errors import InfraError
from harness.sandbox import host, owner
from harness.sandbox.container import Container
from harness.sandbox.faults import engine_call
from harness.sandbox.limits import Limits

# Test lists were recorded as root: tests change owners and modes, switch users and signal their children.
CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"]
HOSTNAME = "sandbox"
_BESIDE = "container:"
_NEIGHBOUR = "swe-harness.neighbour"
_SERVICE_CAPABILITIES = ["NET_ADMIN", "NET_BIND_SERVICE"]
_CLOSING_SECONDS = 8
_TWIN_SECONDS = 300


@dataclass
class _Block:
    """One thread's `cancellable` block."""

    stop: threading.Event
    containers: list[Container] = field(default_factory=list)


class Engine:
    def __init__(self, api: APIClient, *, ulimits: Mapping[str, int] | None = None) -> None:
        self.api = api
        self.closed = threading.Event()
        self._ulimits = [Ulimit(name=name, soft=value, hard=value) for name, value in (ulimits or {}).items()]
        self._connection = uuid.uuid4().hex
        self._creating = 0
        self._used = False
        self._change = threading.Condition()
        self._blocks: dict[int, _Block] = {}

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

    def within_reach(self, limits: Limits) -> Limits:
        """The limits that really apply here."""
        return limits.model_copy(update={"cpus": float(min(limits.cpus, self.info["NCPU"]))})

    def start(
        self, image: str, limits: Limits, *, lifetime: float, network: bool = False, beside: Container | None = None
    ) -> Container:
        """A fresh container that removes itself after `lifetime` seconds, whatever becomes of this process.

        With `network` it is on the engine's. One that is `beside` another shares its loopback, and may configure it.
        """
        twin = partial(self.start, image, limits, lifetime=_TWIN_SECONDS)
        mode = os.environ.get("HARNESS_NETWORK_MODE", "bridge") if network else "none"
        if beside:
            mode = _BESIDE + beside.id
        container = Container(self.api, self._create(image, limits, lifetime, mode), limits, twin)
        if beside:
            beside.neighbours.append(container)
        try:
            self._mark(container)
            with engine_call("start a container"):
                self.api.start(container.id)
        except InfraError:
            container.close()
            raise
        container.watch_disk(host.engine_root(self.info))
        return container

    def unlabelled(self, limits: Limits) -> Container:
        """For a container that is to be committed, labels and all. The caller creates it under the name `id`.

        So it can be removed even if the engine's reply to that is lost.
        """
        return Container(self.api, f"{owner.LABEL}-{uuid.uuid4().hex}", limits)

    @contextmanager
    def cancellable(self, stop: threading.Event) -> Iterator[None]:
        """Lets `cancel(stop)` end the work that this thread does within the block."""
        thread = threading.get_ident()
        with self._change:
            outer = self._blocks.get(thread)
            self._blocks[thread] = _Block(stop)
            if self.closed.is_set():
                stop.set()
        try:
            yield
        finally:
            with self._change:
                del self._blocks[thread]
                if outer:
                    self._blocks[thread] = outer

    def cancel(self, stop: threading.Event) -> None:
        """Set the event, and remove its blocks' containers in the background. Any thread may call it."""
        with self._change:
            stop.set()
            doomed = [each for block in self._blocks.values() if block.stop is stop for each in block.containers]
        for container in doomed:
            threading.Thread(target=container.close, daemon=True).start()

    @property
    def stopping(self) -> threading.Event:
        """The event that tells the calling thread to give up."""
        block = self._blocks.get(threading.get_ident())
        return block.stop if block else self.closed

    def refuse_if_stopping(self) -> None:
        if self.closed.is_set():
            raise InfraError("the run is stopping")
        if self.stopping.is_set():
            raise InfraError("the trial was cancelled")

    def sweep(self) -> None:
        """Remove the containers of runs that have died."""
        self._remove(owner.LABEL, owner.is_orphan)

    def close(self) -> None:
        """Remove this connection's containers, which also ends the commands that other threads wait on."""
        with self._change:
            self.closed.set()
            for block in self._blocks.values():
                block.stop.set()
            self._change.wait_for(lambda: not self._creating, _CLOSING_SECONDS / 2)

        def remove_own() -> None:
            with suppress(InfraError):
                self._remove(f"{owner.CONNECTION}={self._connection}", lambda _: True)

        if self._used:
            cleaner = threading.Thread(target=remove_own, daemon=True)
            cleaner.start()
            cleaner.join(_CLOSING_SECONDS)

    def _mark(self, container: Container) -> None:
        with self._change:
            # A cancel that came while the container was being created did not see it.
            self.refuse_if_stopping()
            if block := self._blocks.get(threading.get_ident()):
                block.containers.append(container)

    def _create(self, image: str, limits: Limits, lifetime: float, network_mode: str) -> str:
        is_neighbour = network_mode.startswith(_BESIDE)
        with self._change:
            self.refuse_if_stopping()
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
                    labels=owner.labels(self._connection, lifetime) | ({_NEIGHBOUR: "1"} if is_neighbour else {}),
                    stop_signal="SIGKILL",
                    healthcheck={"test": ["NONE"]},
                    host_config=self._host_config(self.within_reach(limits), network_mode),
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
