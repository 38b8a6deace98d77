"""The images of a Docker or Podman engine: inspects, pulls, builds, layers and removes them."""

import hashlib
import io
import json
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from harness.errors import InfraError
from harness.files import digest
from harness.sandbox.backend import ImageInfo, WarmLayer
from harness.sandbox.docker import host
from harness.sandbox.docker.builds.layer import BUILT_LABEL
from harness.sandbox.docker.builds.recipe import build_environment, build_image
from harness.sandbox.docker.calls import engine_call
from harness.sandbox.docker.engine import Engine
from harness.sandbox.settings import BuildSettings
from harness.tar import File, pack
from harness.tasks.recipe import Environment
from harness.tasks.task import Task

WARM_LABEL = "swe-harness.warm"
"""Marks an image that `add_layer` made. Its value is the id of the image below."""


class DockerImages:
    """An engine's `ImageStore`."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._api = engine, engine.api

    @property
    def identity(self) -> str:
        # Podman makes up a new `ID` for every answer.
        return digest(self._engine.info.get("Name"), self._engine.info.get("DockerRootDir"))

    @property
    def folder(self) -> str:
        return str(self._engine.info["DockerRootDir"])

    def free_space(self) -> int | None:
        root = host.engine_root(self._engine.info)
        return host.free_space(root) if root else None

    def inspect(self, name: str) -> ImageInfo | None:
        found = self._engine.inspect_image(name)
        if not found:
            return None
        labels = (found.get("Config") or {}).get("Labels") or {}
        digests = tuple(found.get("RepoDigests") or ())
        return ImageInfo(found["Id"], found["Size"], found.get("Architecture"), digests, labels.get(WARM_LABEL))

    def ids(self) -> set[str]:
        with engine_call("list images"):
            return set(self._api.images(quiet=True))

    def built(self) -> dict[str, str]:
        labelled = self._labelled(BUILT_LABEL)
        return {name: image["Id"] for name, image in labelled.items() if WARM_LABEL not in image["Labels"]}

    def warm_layers(self) -> dict[str, WarmLayer]:
        labelled = self._labelled(WARM_LABEL)
        return {name: WarmLayer(image["Id"], image["Labels"][WARM_LABEL]) for name, image in labelled.items()}

    def pull(self, name: str, check: Callable[[], None]) -> None:
        self._engine.pull(name, check)

    def remote_digest(self, name: str) -> str | None:
        if self._engine.is_podman:
            return None
        with engine_call(f"look up {name}"):
            return str(self._api.inspect_distribution(name)["Descriptor"]["digest"])

    def build(self, task: Task, settings: BuildSettings) -> str:
        return build_image(self._engine, task, settings)

    def build_environment(self, environment: Environment, settings: BuildSettings) -> str:
        return build_environment(self._engine, environment, settings)

    def add_layer(self, parent: str, layer: bytes, name: str) -> None:
        with suppress(InfraError):
            _load(self._engine, parent, layer, name)
        loaded = self.inspect(name)
        if not loaded or loaded.warm_parent != parent:
            _commit(self._engine, parent, layer, name)

    def remove(self, name: str, *, force: bool = False) -> None:
        self._engine.remove_image(name, force=force)

    def _labelled(self, label: str) -> dict[str, dict[str, Any]]:
        """Our images with that label, by name, newest first."""
        with engine_call("list images"):
            found = sorted(self._api.images(filters={"label": label}), key=lambda image: -image["Created"])
        images = {}
        for image in found:
            for tag in image.get("RepoTags") or ():
                name = tag.removeprefix("docker.io/").removeprefix("localhost/")
                # A user's image on top of ours inherits the label, so the name must be ours too.
                if name.startswith("swe-harness/"):
                    images[name] = image
        return images


def _load(engine: Engine, parent: str, layer: bytes, name: str) -> None:
    """Adds the layer by loading an image's archive, which for Docker may lack the layers that it has.

    That is quicker than a commit, for which some storage drivers compare every file.
    """
    with engine_call("load a layer"):
        below = engine.api.inspect_image(parent)
        layers = [*below["RootFS"]["Layers"], f"sha256:{hashlib.sha256(layer).hexdigest()}"]
        settings = below.get("Config") or {}
        config = {
            "architecture": below["Architecture"],
            "os": below["Os"],
            "created": datetime.now(UTC).isoformat(),
            "config": settings | {"Labels": (settings.get("Labels") or {}) | {WARM_LABEL: parent}},
            "rootfs": {"type": "layers", "diff_ids": layers},
        }
        files = [f"{index}.tar" for index in range(len(layers))]
        manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": files}]
        parts = {
            "config.json": File(json.dumps(config).encode()),
            "manifest.json": File(json.dumps(manifest).encode()),
            files[-1]: File(layer),
        }
        list(engine.api.load_image(io.BytesIO(pack(parts))))


def _commit(engine: Engine, parent: str, layer: bytes, name: str) -> None:
    """Adds the layer the slow way, which every engine knows."""
    with engine.build_container(parent, ["bash"], labels={WARM_LABEL: parent}) as box, engine_call("commit a layer"):
        engine.api.put_archive(box.id, "/", layer)
        repository, tag = name.split(":")
        engine.api.commit(box.id, repository, tag)
