"""A connection to Docker or Podman. It starts locked-down containers, and leaves none behind."""

import json
import math
import os
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from http import HTTPStatus
from typing import IO, Any
from urllib.parse import quote

from docker import APIClient
from docker.errors import APIError, NotFound
from docker.types import LogConfig, Mount, Ulimit
from docker.utils import parse_repository_tag

from harness.errors import InfraError
from harness.logs import Logger
from harness.retry import retry
from harness.sandbox.backend import DRAFT, HOSTNAME, TOOLS, Capabilities
from harness.sandbox.cancellation import Cancellation
from harness.sandbox.docker import containerd, host, ownership
from harness.sandbox.docker.calls import engine_call, request
from harness.sandbox.docker.container import Container, remove_container
from harness.sandbox.docker.logins import login_header
from harness.sandbox.docker.ownership import CONNECTION_LABEL, LABEL, SIDECAR_LABEL, TICKET_LABEL, TOOLS_LABEL
from harness.sandbox.host import disk
from harness.sandbox.protocol import Sandbox
from harness.sandbox.settings import Limits
from harness.tar import cut_padding
from harness.threads import start_thread

_log = Logger(__name__)

# Test lists were recorded as root: tests change owners and modes, switch users and signal their children.
_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"]
# The rest of Docker's default, for tasks that administer a machine: sshd needs chroot, and ping raw sockets.
_FULL_ROOT = [*_CAPABILITIES, "AUDIT_WRITE", "MKNOD", "NET_BIND_SERVICE", "NET_RAW", "SETFCAP", "SETPCAP", "SYS_CHROOT"]
_SIDECAR_CAPABILITIES = ["NET_ADMIN", "NET_BIND_SERVICE"]
_ENFORCED = {"MemoryLimit": "memory", "PidsLimit": "processes", "CpuCfsQuota": "CPU"}
_CLOSING_SECONDS = 8
_CONTROL_SECONDS = 300
_LIST_ATTEMPTS = 8
_SILENT_PULL_SECONDS = 600


class Engine:
    """The `Backend` but for its stores, and the few calls on images and volumes that they share with it."""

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
        # Podman claims the machine's cgroups even where, with no root, it may use none.
        has_none = info.get("Rootless") and info.get("CgroupVersion") != "2"
        lacking = tuple(limit for key, limit in _ENFORCED.items() if has_none or not info.get(key))
        machine = info["NCPU"], info["MemTotal"], info["Architecture"]
        return Capabilities(*machine, lacking, layers=True, services=True, tools=True)

    def folders(self) -> list[str]:
        """Where the engine writes, first of all its images and its containers' files. Empty if not seen from here."""
        root = host.engine_root(self.info)
        if not root:
            return []
        if not containerd.is_in_use(self.info):
            return [root]
        store = self._containerd_folder
        # Volumes stay in Docker's own folder.
        return [store, root] if store and disk.free_space(store) is not None else []

    @cached_property
    def _containerd_folder(self) -> str | None:
        return containerd.store_folder(self.info)

    def ping(self) -> None:
        with engine_call("show that it is alive"):
            self.api.ping()

    def start(
        self,
        image: str,
        limits: Limits,
        *,
        lifetime: float,
        network: bool = False,
        beside: Sandbox | None = None,
        tools: str | None = None,
        full_root: bool = False,
        draft: str | None = None,
    ) -> Container:
        """As `Backend.start`. `draft` is a volume that it is to fill."""
        assert beside is None or isinstance(beside, Container)
        mode = os.environ.get("HARNESS_NETWORK_MODE", "bridge") if network else "none"
        if beside:
            mode = f"container:{beside.id}"
        start_control = partial(self.start, image, limits, lifetime=_CONTROL_SECONDS)
        volumes = {folder: volume for folder, volume in {TOOLS: tools, DRAFT: draft}.items() if volume}
        ticket = ownership.take_ticket()
        try:
            with self._delaying_close(), engine_call("create a container"):
                created = self._create(image, limits, lifetime, mode, volumes, full_root, ticket)
        except InfraError:
            ownership.return_ticket(ticket)  # the container may exist, with only the reply lost
            raise
        container = Container(self.api, created, limits, start_control, ticket)
        if beside:
            beside.sidecars.append(container)
        try:
            self.cancellation.track(container.close)
            self._require_ours(volumes.values(), container)
            with engine_call("start a container"):
                self.api.start(container.id)
        except InfraError:
            container.close()
            raise
        _log.debug("started the container %.12s on %.19s", container.id, image)
        container.watch_disk(self.folders())
        return container

    @contextmanager
    def build_container(self, image: str, command: list[str], **options: Any) -> Iterator[Container]:
        """Creates a container that is to be committed. It lacks our `labels`, which the image would inherit."""
        # With a name of our choosing, it can be removed even if the engine's reply is lost.
        with Container(self.api, f"{LABEL}-{uuid.uuid4().hex}", Limits(output_mb=1)) as container:
            with engine_call("create a build container"):
                self.api.create_container(image, command, name=container.id, use_config_proxy=False, **options)
            yield container

    def put_archive(self, container: str, archive: IO[bytes]) -> None:
        """Unpacks a tar archive at a container's root, which need not be running."""
        # Podman stops reading at the end mark, and now and then fails the call if anything follows it.
        cut_padding(archive)
        with engine_call("copy files into a container"):
            self.api.put_archive(container, "/", archive)

    def volume_labels(self, name: str) -> dict[str, str]:
        """Empty if there is no such volume."""
        with engine_call(f"inspect {name}"), suppress(NotFound):
            return dict(self.api.inspect_volume(name).get("Labels") or {})
        return {}

    def sweep(self) -> None:
        self._remove_containers(LABEL, ownership.is_orphan)

    def close(self) -> None:
        """Removes this connection's containers, which also ends the commands that other threads wait on."""
        with self._change:
            self.cancellation.close()
            self._change.wait_for(lambda: not self._creating, _CLOSING_SECONDS / 2)

        def remove_own() -> None:
            with suppress(InfraError):
                self._remove_containers(f"{CONNECTION_LABEL}={self._connection}", lambda _: True)

        if self._used:
            start_thread(remove_own).join(_CLOSING_SECONDS)

    def list_images(self, **filters: str | bool) -> list[dict[str, Any]]:
        def lost_a_race(error: BaseException) -> bool:
            # The containerd store and Podman fail the whole list if an image is removed meanwhile.
            said = str(error.explanation) if isinstance(error, APIError) else ""
            return "not found" in said or "not known" in said

        with engine_call("list images"):
            listing = partial(self.api.images, filters=filters)
            return list(retry(listing, attempts=_LIST_ATTEMPTS, first_wait=0.02, retry_if=lost_a_race))

    def inspect_image(self, name: str) -> dict[str, Any] | None:
        """The engine's record of an image, if it is here."""
        path = f"images/{quote(name, safe='/:')}/json"
        with engine_call(f"inspect {name}"), suppress(NotFound):
            # The containerd store gives its sizes with the manifests. Others ignore the parameter.
            return dict(request(self.api, "GET", path, params={"manifests": "1"}, timeout=self.api.timeout).json())
        return None

    def describe_image(self, name: str) -> dict[str, Any]:
        """As `inspect_image`, but raises unless the record has the image's settings and layers."""
        found = self.inspect_image(name)
        if not found:
            raise InfraError(f"the image {name} is not here")
        if not found.get("Os"):
            raise InfraError(f"the engine does not give the settings of {name}. {containerd.INCOMPLETE}")
        return found

    def image_id(self, name: str) -> str | None:
        found = self.inspect_image(name)
        return found["Id"] if found else None

    def pull(self, name: str, check: Callable[[], None], platform: str | None = None) -> None:
        """As `ImageStore.pull`. The SDK's own `pull` waits for ever, and cannot be hung up on."""
        repository = parse_repository_tag(name.partition("@")[0])[0]
        query = {"fromImage": repository, "tag": parse_repository_tag(name)[1] or "latest", "platform": platform}
        with engine_call(f"pull {name}"):
            login = login_header(repository)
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

    def _require_ours(self, volumes: Iterable[str], container: Container) -> None:
        """In place of a volume that has been removed, the engine makes an empty one without a word."""
        for volume in volumes:
            if TOOLS_LABEL not in self.volume_labels(volume):
                container.close()
                with suppress(InfraError), engine_call(f"remove {volume}"):
                    self.api.remove_volume(volume)
                raise InfraError("the agent's tools were removed while they were in use")

    def _create(
        self,
        image: str,
        limits: Limits,
        lifetime: float,
        network_mode: str,
        volumes: Mapping[str, str],
        full_root: bool,
        ticket: str,
    ) -> str:
        mounts = [Mount(folder, name, read_only=folder != DRAFT, no_copy=True) for folder, name in volumes.items()]
        is_sidecar = network_mode.startswith("container:")
        of_root = _FULL_ROOT if full_root else _CAPABILITIES
        host_config = self.api.create_host_config(
            auto_remove=True,
            mounts=mounts or None,
            network_mode=network_mode,
            # Tests that look up their own host name expect an answer.
            extra_hosts={HOSTNAME: "127.0.0.1"} if network_mode == "none" else None,
            cap_drop=["ALL"],
            cap_add=_SIDECAR_CAPABILITIES if is_sidecar else of_root,
            security_opt=None if full_root else ["no-new-privileges"],
            ulimits=self._ulimits,
            log_config=LogConfig(type="none"),
            **self._enforced(limits),
        )
        labels = ownership.labels(self._connection, lifetime) | {TICKET_LABEL: ticket}
        created = self.api.create_container(
            image,
            # With that signal ignored the kernel collects orphans, which would else use up the limit on processes.
            entrypoint=["bash", "-c", 'trap "" CHLD; exec sleep "$0"'],
            command=[str(math.ceil(lifetime))],
            user="0",
            hostname=None if is_sidecar else HOSTNAME,
            labels=labels | ({SIDECAR_LABEL: "1"} if is_sidecar else {}),
            stop_signal="SIGKILL",
            healthcheck={"test": ["NONE"]},
            host_config=host_config,
            # Otherwise the SDK copies in the proxies of ~/.docker/config.json, passwords included.
            use_config_proxy=False,
        )
        return str(created["Id"])

    def _enforced(self, limits: Limits) -> dict[str, Any]:
        """An engine refuses a container that asks for a limit which it lacks. The run records those."""
        machine, memory = self.capabilities, limits.memory_mb * 2**20
        asked = {
            "CPU": {"nano_cpus": int(machine.applied(limits).cpus * 1e9)},
            "memory": {"mem_limit": memory, "memswap_limit": memory},
            "processes": {"pids_limit": limits.processes},
        }
        return {key: value for name in asked.keys() - machine.unenforced for key, value in asked[name].items()}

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
            ids = [entry["Id"] for entry in chosen if (SIDECAR_LABEL in entry["Labels"]) == sidecars]
            removers = [start_thread(remove_container, self.api, each) for each in ids]
            for remover in removers:
                remover.join()


def _pull_problem(line: bytes) -> str | None:
    try:
        event = json.loads(line or b"{}")
    except ValueError:
        return "its progress report was cut short"
    problem = event.get("error") or (event.get("errorDetail") or {}).get("message")
    return str(problem).strip() if problem else None
