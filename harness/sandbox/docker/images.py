"""The images of a Docker or Podman engine: inspects, pulls, builds, layers and removes them."""

import hashlib
import io
import json
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from docker.auth import get_config_header, resolve_repository_name
from docker.errors import NotFound, create_api_error_from_http_exception
from docker.utils import parse_repository_tag
from requests import HTTPError

from harness.errors import InfraError
from harness.files import digest
from harness.sandbox.backend import ImageInfo, WarmLayer
from harness.sandbox.docker import host
from harness.sandbox.docker.builds.layer import BUILT_LABEL
from harness.sandbox.docker.builds.recipe import build_environment, build_image
from harness.sandbox.docker.calls import engine_call
from harness.sandbox.docker.engine import Engine
from harness.sandbox.settings import BuildSettings, Limits
from harness.tar import File, pack
from harness.tasks.recipe import Environment
from harness.tasks.task import Task

WARM_LABEL = "swe-harness.warm"
_SILENCE_SECONDS = 600


class DockerImages:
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
        with engine_call(f"inspect {name}"), suppress(NotFound):
            found = self._api.inspect_image(name)
            labels = (found.get("Config") or {}).get("Labels") or {}
            digests = tuple(found.get("RepoDigests") or ())
            return ImageInfo(found["Id"], found["Size"], found.get("Architecture"), digests, labels.get(WARM_LABEL))
        return None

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
        api, repository = self._api, parse_repository_tag(name.partition("@")[0])[0]
        # The SDK's own `pull` waits for ever, and cannot be hung up on.
        with engine_call(f"pull {name}"):
            login = get_config_header(api, resolve_repository_name(repository)[0])
            with api.post(
                f"{api.base_url}/v{api.api_version}/images/create",
                params={"fromImage": repository, "tag": parse_repository_tag(name)[1] or "latest"},
                headers={"X-Registry-Auth": login} if login else {},
                stream=True,
                timeout=_SILENCE_SECONDS,
            ) as reply:
                if not reply.ok:
                    create_api_error_from_http_exception(HTTPError(response=reply))
                for line in reply.iter_lines():
                    check()
                    if problem := _problem(line):
                        raise InfraError(f"the engine could not pull {name}: {problem}")
        if not self.inspect(name):
            raise InfraError(f"the pull of {name} ended early")

    def remote_digest(self, name: str) -> str | None:
        if self._engine.name.startswith("Podman"):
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
        """By tag, newest first. A user's image on top of ours inherits the label, so the tag must be ours too."""
        with engine_call("list images"):
            found = sorted(self._api.images(filters={"label": label}), key=lambda image: -image["Created"])
        images = {}
        for image in found:
            for tag in image.get("RepoTags") or ():
                name = tag.removeprefix("docker.io/").removeprefix("localhost/")
                if name.startswith("swe-harness/"):
                    images[name] = image
        return images


def _load(engine: Engine, parent: str, layer: bytes, name: str) -> None:
    """Some storage drivers commit by comparing every file. Docker loads an archive that lacks the layers it has."""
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
        parts = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
        archive = pack({path: File(content) for path, content in (parts | {files[-1]: layer}).items()})
        list(engine.api.load_image(io.BytesIO(archive)))


def _commit(engine: Engine, parent: str, layer: bytes, name: str) -> None:
    with engine.unlabelled(Limits()) as container, engine_call("commit a layer"):
        labels = {WARM_LABEL: parent}
        engine.api.create_container(parent, ["bash"], name=container.id, labels=labels, use_config_proxy=False)
        engine.api.put_archive(container.id, "/", layer)
        repository, tag = name.split(":")
        engine.api.commit(container.id, repository, tag)


def _problem(line: bytes) -> str | None:
    try:
        event = json.loads(line or b"{}")
    except ValueError:
        return "its progress report was cut short"
    problem = event.get("error") or (event.get("errorDetail") or {}).get("message")
    return str(problem).strip() if problem else None
