"""Apptainer's `ImageStore`."""

import hashlib
from collections.abc import Callable

from harness.files import digest
from harness.sandbox.apptainer.faults import as_fault
from harness.sandbox.apptainer.images.builds import ApptainerBuilder, StartBuilding
from harness.sandbox.apptainer.images.conversion import Converter
from harness.sandbox.apptainer.images.folder import ImageFolder, StoredImage
from harness.sandbox.apptainer.scratch import scratch
from harness.sandbox.backend import ImageInfo, Login, WarmLayer
from harness.sandbox.cancellation import Cancellation
from harness.sandbox.host import disk
from harness.sandbox.host.locks import making
from harness.sandbox.settings import BuildSettings
from harness.tasks.recipe import Environment
from harness.tasks.task import Task


class ApptainerImages:
    def __init__(
        self, store: ImageFolder, converter: Converter, cancellation: Cancellation, start: StartBuilding
    ) -> None:
        self._store, self._converter = store, converter
        self._builder = ApptainerBuilder(self, store, converter, cancellation, start)

    @property
    def identity(self) -> str:
        return digest("apptainer", self.folder)

    @property
    def folder(self) -> str:
        return str(self._store.root)

    def free_space(self) -> int | None:
        return disk.free_space(self.folder)

    @as_fault("inspect an image")
    def inspect(self, name: str) -> ImageInfo | None:
        image = self._store.find(name)
        if not image:
            return None
        below = self._store.find(image.warm_parent) if image.warm_parent else None
        return ImageInfo(
            id=image.id,
            size=image.size + (below.size if below else 0),
            architecture=image.architecture,
            repo_digests=image.repo_digests,
            warm_parent=image.warm_parent,
            user=image.user,
            workdir=image.workdir,
            entrypoint=image.entrypoint,
        )

    @as_fault("list images")
    def ids(self) -> set[str]:
        return {image.id for image in self._store.images()}

    def built(self) -> dict[str, str]:
        return {name: image.id for name, image in self._named().items() if image.is_built}

    def warm_layers(self) -> dict[str, WarmLayer]:
        named = self._named().items()
        return {name: WarmLayer(image.id, image.warm_parent) for name, image in named if image.warm_parent}

    @as_fault("pull an image")
    def pull(self, name: str, check: Callable[[], None]) -> None:
        """Of the jobs that want a missing image at once, one converts it, and the others wait."""
        was_here = bool(self._store.find(name))
        with making(self._store.locks, f"pull {name}", check):
            if was_here or not self._store.find(name):
                self._converter.pull(name, check)

    def login(self, name: str) -> Login | None:
        """Apptainer reads the user's logins itself."""
        return None

    def remote_digest(self, name: str) -> str | None:
        return None

    @as_fault("build an image")
    def build(self, task: Task, settings: BuildSettings) -> str:
        return self._builder.build(task, settings)

    @as_fault("build an image")
    def build_environment(self, environment: Environment, settings: BuildSettings) -> str:
        return self._builder.build_environment(environment, settings)

    @as_fault("add a layer")
    def add_layer(self, parent: str, layer: bytes, name: str) -> None:
        """It stays an archive, which each sandbox unpacks as it starts."""

        def add() -> None:
            with self._store.held(parent) as below, scratch(self._store.incoming) as incoming:
                (incoming / "layer").write_bytes(layer)
                own = {"id": f"sha256:{hashlib.sha256(parent.encode() + layer).hexdigest()}", "warm_parent": parent}
                image = below.model_copy(update=own | {"repo_digests": (), "is_built": False})
                self._store.add(incoming / "layer", image, name)

        self._builder.once(name, add)

    @as_fault("remove an image")
    def remove(self, name: str, *, force: bool = False) -> None:
        self._store.remove(name, force=force)

    @as_fault("list images")
    def _named(self) -> dict[str, StoredImage]:
        found = {name: self._store.find(image) for name, image in self._store.names().items()}
        return {name: image for name, image in found.items() if image}
