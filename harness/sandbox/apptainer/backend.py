"""Opens the back end, and starts its sandboxes."""

import os
import platform
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.errors import InfraError, InputError, PermanentFault
from harness.logs import Logger
from harness.sandbox.apptainer import machine, scratch
from harness.sandbox.apptainer.commands import WardenLink
from harness.sandbox.apptainer.faults import as_fault
from harness.sandbox.apptainer.images.conversion import Converter
from harness.sandbox.apptainer.images.folder import LAYER, SIF, ImageFolder, store_folder
from harness.sandbox.apptainer.images.store import ApptainerImages
from harness.sandbox.apptainer.launch import Namespaces
from harness.sandbox.apptainer.sandbox import ApptainerSandbox
from harness.sandbox.apptainer.tools import ToolFolders
from harness.sandbox.backend import (
    DRAFT,
    FILLING_SECONDS,
    HOSTNAME,
    TOOLS,
    BackendFault,
    BackendNotInstalled,
    Capabilities,
    Obstacle,
)
from harness.sandbox.cancellation import Cancellation
from harness.sandbox.host import rootless
from harness.sandbox.protocol import Sandbox
from harness.sandbox.recipes.layer import Layer
from harness.sandbox.settings import Limits, engine_timeout
from harness.sandbox.transfer import put_archive

_log = Logger(__name__)

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID and SETUID, as on Docker. There, low ports need no NET_BIND_SERVICE.
_CAPABILITIES = [0, 1, 3, 4, 5, 6, 7, 10]
_NET_ADMIN = 12
_CLOSING_SECONDS = 8
_GET_APPTAINER = "get Apptainer with no root: `module load apptainer`, or `conda install -c conda-forge apptainer`"


@dataclass(frozen=True)
class _Extras:
    """What only some sandboxes have."""

    network: bool = False
    beside: ApptainerSandbox | None = None
    tools: str | None = None
    draft: Path | None = None
    building: Layer | None = None

    @property
    def variables(self) -> dict[str, str]:
        return self.building.kept_variables() if self.building else {}


class ApptainerBackend:
    """`temporary` is this connection's own folder, for the sandboxes' writable layers."""

    limits_advice = "give the whole job its limits, as Slurm does. A trial that stays past its memory is still ended"

    def __init__(self, program: str, name: str, store: ImageFolder, temporary: Path) -> None:
        self.name, self.cancellation = name, Cancellation()
        self._program, self._store, self._temporary, self._timeout = program, store, temporary, engine_timeout()
        converter = Converter(program, store, temporary)
        self.images = ApptainerImages(store, converter, self.cancellation, self._start_building)
        self.tools = ToolFolders(store, self.cancellation, self._start_filling)
        self.capabilities = _capabilities()
        self._sandboxes: list[ApptainerSandbox] = []
        self._lock = threading.Lock()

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
    ) -> ApptainerSandbox:
        assert beside is None or isinstance(beside, ApptainerSandbox)
        if full_root:
            raise PermanentFault("the task administers a machine, with its users, which needs Docker or Podman")
        if network and os.environ.get("HARNESS_NETWORK_MODE") != "host":
            raise PermanentFault(
                "Apptainer has no network to give but the host's, with its loopback. "
                "If the patches may have that, set HARNESS_NETWORK_MODE=host"
            )
        return self._start(image, limits, lifetime, _Extras(network, beside, tools))

    def ping(self) -> None:
        if not (self._temporary.is_dir() and os.access(self._program, os.X_OK)):
            raise InfraError(f"{self._program} or {self._temporary} is gone")

    def sweep(self) -> None:
        """A sandbox ends with its run. Only if all were killed at once does its writable layer stay."""
        self.ping()
        for parent in (self._temporary.parent, self._store.incoming):
            scratch.sweep(parent)

    def obstacles(self) -> list[Obstacle]:
        return rootless.apptainer_obstacles()

    def close(self) -> None:
        with self._lock:
            self.cancellation.close()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for sandbox in self._sandboxes:
            sandbox.close()
        for sandbox in self._sandboxes:
            sandbox.gone.wait(max(0, deadline - time.monotonic()))

    def _start_building(self, image: str, layer: Layer, lifetime: float, online: bool) -> ApptainerSandbox:
        # As on Docker, a build has the whole machine.
        limits = Limits(output_mb=1, memory_mb=self.capabilities.memory_bytes // 2**20, disk_mb=2**30)
        return self._start(image, limits, lifetime, _Extras(online, building=layer))

    def _start_filling(self, image: str, draft: Path, base: str | None) -> ApptainerSandbox:
        return self._start(image, Limits(), FILLING_SECONDS, _Extras(tools=base, draft=draft))

    @as_fault("start a sandbox")
    def _start(self, name: str, limits: Limits, lifetime: float, extras: _Extras) -> ApptainerSandbox:
        self.cancellation.raise_if_stopping()
        if not rootless.has_fuse():
            raise PermanentFault("Apptainer needs /dev/fuse, which this user cannot open: see `harness doctor`")
        limits = self.capabilities.applied(limits)
        with ExitStack() as held:
            image = held.enter_context(self._store.held(name))
            below = held.enter_context(self._store.held(image.warm_parent)) if image.warm_parent else image
            file = self._store.folder(below.id) / SIF
            binds = [f"{held.enter_context(self.tools.held(extras.tools))}:{TOOLS}:ro"] if extras.tools else []
            binds += [f"{extras.draft}:{DRAFT}"] if extras.draft else []
            variables = {"PATH": _PATH, "HOSTNAME": HOSTNAME, "HOME": "/root", **image.variables, **extras.variables}
            namespaces = Namespaces(self._program, self._temporary)
            held.callback(namespaces.stop)
            beside = extras.beside.namespaces if extras.beside else None
            namespaces.start(file, variables, binds, network=extras.network, beside=beside, timeout=self._timeout)
            workdir = (extras.building and extras.building.workdir) or image.workdir or "/"
            link = WardenLink(_warden_settings(namespaces, limits, lifetime, workdir, extras), self._timeout)
            held.callback(link.stop)
            sandbox = ApptainerSandbox(namespaces, link, limits, variables, file, held.pop_all())
        try:
            self._track(sandbox, extras.beside)
            if image.warm_parent:
                put_archive(sandbox, (self._store.folder(image.id) / LAYER).read_bytes())
        except BaseException:
            sandbox.close()
            raise
        _log.debug("started the sandbox %d on %.19s", namespaces.pid, image.id)
        return sandbox

    def _track(self, sandbox: ApptainerSandbox, beside: ApptainerSandbox | None) -> None:
        with self._lock:
            self.cancellation.track(sandbox.close)
            self._sandboxes = [*(other for other in self._sandboxes if not other.gone.is_set()), sandbox]
        if beside:
            beside.sidecars.append(sandbox)


def _capabilities() -> Capabilities:
    shared = machine.users_processes()
    return Capabilities(
        cpus=machine.cpus(),
        memory_bytes=machine.memory_bytes(),
        architecture=platform.machine(),
        unenforced=("memory", "CPU") if machine.counts_processes() else ("memory", "processes", "CPU"),
        layers=True,
        services=True,
        tools=True,
        # With half of the user's processes, no one sandbox can starve the others.
        processes=shared // 2 if shared else None,
    )


def _warden_settings(
    namespaces: Namespaces, limits: Limits, lifetime: float, workdir: str, extras: _Extras
) -> dict[str, object]:
    # A sidecar shares its neighbour's count, which has Apptainer's own threads in it too.
    is_counted = machine.counts_processes() and not extras.beside
    return {
        "pid": namespaces.pid,
        "lifetime": lifetime,
        "workdir": workdir,
        "capabilities": [*_CAPABILITIES, _NET_ADMIN] if extras.beside else _CAPABILITIES,
        "builds": bool(extras.building),
        "memory": limits.memory_mb * 2**20,
        "processes": limits.processes,
        "may_starve": bool(machine.users_processes()),
        "tasks": limits.processes + namespaces.helper_threads() if is_counted else None,
    }


@contextmanager
def open_apptainer() -> Iterator[ApptainerBackend]:
    program = shutil.which("apptainer")
    if not program:
        raise BackendNotInstalled("Apptainer is not installed", _GET_APPTAINER)
    store = ImageFolder(store_folder())
    parent = Path(os.environ.get("APPTAINER_TMPDIR") or tempfile.gettempdir()).resolve()
    for folder in (store.root, parent):
        if {":", ","} & set(str(folder)):
            raise InputError(f"{folder}: Apptainer cannot mount from a path that has a colon or a comma")
    with ExitStack() as stack:
        with as_fault("start Apptainer"):
            version = subprocess.run([program, "version"], capture_output=True, text=True, check=False)
            if version.returncode:
                raise BackendFault(f"Apptainer does not run: {version.stderr.strip()[-300:]}", _GET_APPTAINER)
            store.root.mkdir(parents=True, exist_ok=True)
            temporary = stack.enter_context(scratch.scratch(parent))
        name = f"Apptainer {version.stdout.strip()}"
        yield stack.enter_context(closing(ApptainerBackend(program, name, store, temporary)))
