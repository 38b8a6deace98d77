"""The steps of a build on Apptainer. Each image is a whole file system, packed from the sandbox that made it."""

import io
import json
import shlex
import shutil
import tarfile
from collections.abc import Callable
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import IO

from harness.errors import InfraError, PermanentFault
from harness.logs import Logger
from harness.sandbox.apptainer.images.conversion import Converter
from harness.sandbox.apptainer.images.folder import ImageFolder
from harness.sandbox.apptainer.sandbox import ApptainerSandbox
from harness.sandbox.apptainer.scratch import scratch
from harness.sandbox.backend import ImageStore
from harness.sandbox.cancellation import Cancellation
from harness.sandbox.protocol import BuildFailed
from harness.sandbox.recipes.builder import RecipeBuilder
from harness.sandbox.recipes.layer import AddInputs, Layer, packed_inputs, run_commands
from harness.sandbox.recipes.network import host_proxy_variables
from harness.sandbox.recipes.secrets import first_secret, kept_a_secret, places_in, secrets_in_play
from harness.sandbox.settings import BuildSettings
from harness.sandbox.transfer import put_archive
from harness.tasks.task import Task

_log = Logger(__name__)

# apt would change to a user of its own, and check that it has.
_APT_AS_ROOT = {"/etc/apt/apt.conf.d/99one-user": b'APT::Sandbox::User "root";\n'}
# What Apptainer adds to every image and sandbox, and ours above.
_LEFT_OUT = [
    ".singularity.d", ".exec", ".run", ".shell", ".test", "environment", "singularity", "sys/*", "dev/*", "proc/*",
    "etc/hosts", "etc/hostname", "etc/resolv.conf", *(path.lstrip("/") for path in _APT_AS_ROOT),
]  # fmt: skip
_PACK = shlex.join(["tar", "-cf", "-", "-C", "/", "--anchored", *(f"--exclude=./{path}" for path in _LEFT_OUT), "."])
_NO_NETWORK = (
    "\nUnder Apptainer a set's build has no network, since the only one to give is the host's, with its loopback. "
    "If you trust the set, give --build-network host"
)
StartBuilding = Callable[[str, Layer, float, bool], ApptainerSandbox]
"""Starts a sandbox of an image, for a layer, with a lifetime, and with or without the host's network."""


class ApptainerBuilder(RecipeBuilder):
    def __init__(
        self,
        images: ImageStore,
        store: ImageFolder,
        converter: Converter,
        cancellation: Cancellation,
        start: StartBuilding,
    ) -> None:
        super().__init__(cancellation)
        self._images, self._store, self._converter, self._start = images, store, converter, start

    def lock_folder(self) -> Path:
        return self._store.locks

    def has(self, name: str) -> bool:
        return bool(self._store.find(name))

    def pull_if_missing(self, name: str) -> str:
        if not self.has(name):
            _log.info("Pulling %s", name)
            self._images.pull(name, self._cancellation.raise_if_stopping)
        return name

    def import_root(self, archive: IO[bytes], name: str, settings: BuildSettings) -> None:
        with scratch(self._converter.temporary) as work:
            with (work / "root.tar").open("wb") as file:
                shutil.copyfileobj(archive, file)
            self._converter.adopt(work / "root.tar", name, {}, self._cancellation.raise_if_stopping)

    def build_layer(self, layer: Layer, parent: str, settings: BuildSettings, add_inputs: AddInputs) -> None:
        online = settings.network == "host" or (layer.is_ours and settings.network != "none")
        proxies = host_proxy_variables(settings)
        secrets = secrets_in_play(proxies, "\n".join(layer.texts), None)
        with scratch(self._converter.temporary) as work:
            root = work / "root.tar"
            with (
                packed_inputs(layer, settings, add_inputs) as inputs,
                self._start(parent, layer, settings.lifetime, online) as box,
            ):
                put_archive(box, inputs.read())
                box.put(_APT_AS_ROOT)
                try:
                    run_commands(box, layer, settings.model_copy(update={"network": "host"}), proxies)
                except BuildFailed as error:
                    raise BuildFailed(f"{error}{'' if online else _NO_NETWORK}") from error
                _pack(box, root)
            below = self._store.find(parent)
            variables = (below.variables if below else {}) | layer.kept_variables()
            config = {"Env": [f"{name}={value}" for name, value in variables.items()], "WorkingDir": layer.workdir}
            if secrets:
                with tarfile.open(root) as files:
                    described = ("the image's settings", io.BytesIO(json.dumps(config).encode()))
                    if found := first_secret(chain([described], places_in(files)), secrets):
                        raise kept_a_secret(layer.name, found)
            self._converter.adopt(root, layer.name, config, self._cancellation.raise_if_stopping)

    def build_dockerfile(self, task: Task, dockerfile: Path, settings: BuildSettings) -> str:
        raise PermanentFault(
            f"{task.instance_id}: Apptainer builds no Dockerfile. "
            "Build and push it elsewhere, and name the image with --image-template"
        )


def _pack(box: ApptainerSandbox, target: Path) -> None:
    box.signal("kill -9 -1")
    with target.open("wb") as file, closing(box.stream(_PACK)) as stream:
        file.writelines(iter(stream.read, b""))
        if stream.running.status():
            raise InfraError("the files of a new image could not be packed")
    with box.no_faults_so_far():
        box.require_resources()
