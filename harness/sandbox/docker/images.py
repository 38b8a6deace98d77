"""The images of a Docker or Podman engine: inspects, pulls, builds, layers and removes them."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from docker.errors import NotFound
from docker.utils import parse_repository_tag

from harness.errors import InfraError
from harness.files import digest
from harness.sandbox.backend import ImageInfo, Login, WarmLayer, architecture_to_pull
from harness.sandbox.docker import containerd, logins
from harness.sandbox.docker.builds.builder import DockerBuilder
from harness.sandbox.docker.builds.commit import BUILT_LABEL
from harness.sandbox.docker.calls import engine_call
from harness.sandbox.docker.engine import Engine
from harness.sandbox.docker.warm_layers import STAND_IN_LABEL, WARM_LABEL, add_layer
from harness.sandbox.host import disk
from harness.sandbox.settings import BuildSettings
from harness.tasks.recipe import Environment
from harness.tasks.task import Task

_AMD64 = "linux/amd64"
# As Docker's two stores and Podman say it.
_OTHER_PLATFORM = re.compile(r"no matching manifest|no match for platform|the specified platform|no image found in")


class DockerImages:
    """An engine's `ImageStore`."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._api, self._builder = engine, engine.api, DockerBuilder(engine)

    @property
    def identity(self) -> str:
        # Podman makes up a new `ID` for every answer.
        return digest(self._engine.info.get("Name"), self._engine.info.get("DockerRootDir"))

    @property
    def folder(self) -> str:
        folders = self._engine.folders()
        return folders[0] if folders else "the engine's folder"

    def free_space(self) -> int | None:
        folders = self._engine.folders()
        return disk.free_space(folders[0]) if folders else None

    def inspect(self, name: str) -> ImageInfo | None:
        found = self._engine.inspect_image(name)
        if not found:
            return None
        config = found.get("Config") or {}
        return ImageInfo(
            id=found["Id"],
            size=self._size(found),
            architecture=found.get("Architecture"),
            repo_digests=tuple(found.get("RepoDigests") or ()),
            warm_parent=_labels(found).get(WARM_LABEL),
            user=config.get("User") or "",
            workdir=config.get("WorkingDir") or "",
            entrypoint=tuple(config.get("Entrypoint") or ()),
        )

    def ids(self) -> set[str]:
        return {image["Id"] for image in self._engine.list_images()}

    def built(self) -> dict[str, str]:
        found = [image for image in self._labelled(BUILT_LABEL) if not _warm_parent(image)]
        return {name: image["Id"] for image in found for name in _own_names(image)}

    def warm_layers(self) -> dict[str, WarmLayer]:
        layers: dict[str, WarmLayer] = {}
        for image in self._labelled(WARM_LABEL):
            if parent := _warm_parent(image):
                names = [image["Id"]] if self._is_nameless_layer(image, parent) else _own_names(image)
                layers |= dict.fromkeys(names, WarmLayer(image["Id"], parent))
        return layers

    def pull(self, name: str, check: Callable[[], None]) -> None:
        platform = f"linux/{architecture_to_pull(name, self._engine.capabilities.architecture)}"
        try:
            self._engine.pull(name, check, platform)
        except InfraError as error:
            if platform == _AMD64 or not _OTHER_PLATFORM.search(str(error)):
                raise
            self._engine.pull(name, check, _AMD64)

    def login(self, name: str) -> Login | None:
        return logins.login(name)

    def remote_digest(self, name: str) -> str | None:
        if self._engine.is_podman:
            return None
        with engine_call(f"look up {name}"):
            return str(self._api.inspect_distribution(name, logins.stored_login(name))["Descriptor"]["digest"])

    def build(self, task: Task, settings: BuildSettings) -> str:
        return self._builder.build(task, settings)

    def build_environment(self, environment: Environment, settings: BuildSettings) -> str:
        return self._builder.build_environment(environment, settings)

    def add_layer(self, parent: str, layer: bytes, name: str) -> None:
        self._builder.once(name, partial(add_layer, self._engine, parent, layer, name))

    def remove(self, name: str, *, force: bool = False) -> None:
        repository, _, pinned = name.partition("@")
        if pinned and containerd.is_in_use(self._engine.info):
            # This store takes the repository's tags along with its digest, and they may be the user's.
            tags = _names(self._engine.inspect_image(name) or {})
            if _short(parse_repository_tag(repository)[0]) in (parse_repository_tag(tag)[0] for tag in tags):
                return
        self._engine.remove_image(name, force=force)

    def _size(self, record: dict[str, Any]) -> int:
        """What an image takes on disk. The containerd store keeps each layer twice: as an archive, and unpacked."""
        if not containerd.is_in_use(self._engine.info):
            return int(record["Size"])
        manifests = [manifest for manifest in record.get("Manifests") or () if manifest["Available"]]
        archives = sum(manifest["Size"]["Content"] for manifest in manifests) or int(record["Size"])
        labels = _labels(record)
        if STAND_IN_LABEL in labels and (below := self._engine.inspect_image(labels[WARM_LABEL])):
            # Its archives are those of its own layer alone, which is not compressed.
            return self._size(below) + 2 * archives
        if manifests:
            return sum(manifest["Size"]["Total"] for manifest in manifests)
        # No manifest is listed before Docker 28, and none is available if a pull found a layer unpacked already.
        return archives + sum(step["Size"] for step in self._history(record["Id"]))

    def _is_nameless_layer(self, image: dict[str, Any], parent: str) -> bool:
        """Whether it is a warm layer that has lost its name. A user's image on top of one has the label too."""
        if _names(image):
            return False
        # Podman gives this id without its prefix.
        is_committed_on_parent = image.get("ParentId") in (parent, parent.removeprefix("sha256:"))
        # One that was loaded has no history, and every builder writes some.
        return is_committed_on_parent or not self._history(image["Id"])

    def _history(self, image: str) -> list[dict[str, Any]]:
        with engine_call(f"give the history of {image}"), suppress(NotFound):
            return list(self._api.history(image) or ())
        return []

    def _labelled(self, label: str) -> list[dict[str, Any]]:
        """The images with that label, newest first."""
        return sorted(self._engine.list_images(label=label), key=lambda image: -image["Created"])


def _labels(record: dict[str, Any]) -> dict[str, str]:
    return (record.get("Config") or {}).get("Labels") or {}


def _warm_parent(image: dict[str, Any]) -> str | None:
    # The containerd store finds an incomplete image by its labels, but lists it without them.
    return (image.get("Labels") or {}).get(WARM_LABEL)


def _names(image: dict[str, Any]) -> list[str]:
    tags = [tag for tag in image.get("RepoTags") or () if tag != "<none>:<none>"]
    return list(map(_short, tags))


def _short(name: str) -> str:
    return name.removeprefix("docker.io/").removeprefix("library/").removeprefix("localhost/")


def _own_names(image: dict[str, Any]) -> list[str]:
    # A user's image on top of ours inherits our labels, so the name must be ours too.
    return [name for name in _names(image) if name.startswith("swe-harness/")]
