"""Adds one layer to an image, at a cost that does not grow with the image below."""

import hashlib
import io
import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from harness.errors import InfraError
from harness.sandbox.docker.calls import engine_call
from harness.sandbox.docker.engine import Engine
from harness.tar import File, pack

WARM_LABEL = "swe-harness.warm"
"""Marks an image that `add_layer` made. Its value is the id of the image below."""
STAND_IN_LABEL = "swe-harness.stand-ins"
"""Marks one that was loaded with a stand-in for each archive of the image below. It runs, but cannot be pushed."""

_STAND_IN = File(b"This archive stands in for a layer that the engine has unpacked already.\n")


def add_layer(engine: Engine, parent: str, layer: bytes, name: str) -> None:
    below = engine.describe_image(parent)
    with suppress(InfraError):
        _load(engine, below, layer, name)
    if not engine.image_id(name):
        _commit(engine, parent, layer, name)


def _load(engine: Engine, below: dict[str, Any], layer: bytes, name: str) -> None:
    """Adds the layer by loading an image's archive. A commit would compare every file of the image below.

    Engines know a layer by its hash in the image's settings, and do not unpack one again. So a stand-in serves for
    each lower layer. If one were unpacked after all, its hash would not match, and the engine would refuse it.
    """
    lower = below["RootFS"]["Layers"]
    settings = below.get("Config") or {}
    labels = (settings.get("Labels") or {}) | {WARM_LABEL: below["Id"], STAND_IN_LABEL: "1"}
    config = {
        "architecture": below["Architecture"],
        "os": below["Os"],
        "created": datetime.now(UTC).isoformat(),
        "config": settings | {"Labels": labels},
        "rootfs": {"type": "layers", "diff_ids": [*lower, f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    stand_in = File(pack({"stand-in": _STAND_IN}))
    archives = {f"{index}.tar": stand_in for index in range(len(lower))} | {"top.tar": File(layer)}
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": list(archives)}]
    parts = {"config.json": File(json.dumps(config).encode()), "manifest.json": File(json.dumps(manifest).encode())}
    with engine_call("load a layer"):
        events = list(engine.api.load_image(io.BytesIO(pack(parts | archives))))
    # The containerd store names an image even if it could not unpack it, as on a full disk.
    if any(event.get("stream", "").startswith("Error unpacking") for event in events):
        engine.remove_image(name, force=True)


def _commit(engine: Engine, parent: str, layer: bytes, name: str) -> None:
    """Adds the layer the slow way, which every engine knows."""
    with engine.build_container(parent, ["bash"], labels={WARM_LABEL: parent}) as box, engine_call("commit a layer"):
        engine.put_archive(box.id, io.BytesIO(layer))
        repository, tag = name.split(":")
        engine.api.commit(box.id, repository, tag)
