"""Puts a small layer of files on top of an image."""

import hashlib
import io
import json
from contextlib import closing, suppress
from datetime import UTC, datetime

from harness.errors import InfraError
from harness.images.ledger import WARM_LABEL
from harness.sandbox.archive import File, pack
from harness.sandbox.container import Container
from harness.sandbox.engine import Engine
from harness.sandbox.faults import engine_call
from harness.sandbox.limits import Limits


def add_layer(engine: Engine, parent: str, layer: bytes, name: str) -> None:
    """`layer` is a tar archive."""
    with suppress(InfraError):
        _load(engine, parent, layer, name)
    if not engine.image_id(name):
        _commit(engine, parent, layer, name)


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
    with engine_call("commit a layer"):
        created = engine.api.create_container(
            parent, command=["bash"], labels={WARM_LABEL: parent}, use_config_proxy=False
        )
        with closing(Container(engine.api, created["Id"], Limits())) as container:
            engine.api.put_archive(container.id, "/", layer)
            repository, tag = name.split(":")
            engine.api.commit(container.id, repository, tag)
