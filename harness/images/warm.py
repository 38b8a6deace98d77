"""Puts a small layer of files on top of an image."""

import hashlib
import io
import json
import tarfile
import time
from contextlib import suppress
from datetime import UTC, datetime

from docker.errors import NotFound

from harness.errors import InfraError
from harness.images.ledger import WARM_LABEL
from harness.sandbox.archive import File, pack, unpack
from harness.sandbox.engine import Engine
from harness.sandbox.faults import engine_call
from harness.sandbox.limits import Limits

_CHECKSUMS = "/.swe-harness.sha256"
_CHECK_SECONDS = 300


def add_layer(engine: Engine, parent: str, layer: bytes, name: str) -> None:
    """`layer` is a tar archive."""
    layer = _with_checksums(layer)
    with suppress(InfraError):
        _load(engine, parent, layer, name)
    if not find_layer(engine, parent, name):
        _commit(engine, parent, layer, name)


def find_layer(engine: Engine, parent: str, name: str) -> str | None:
    """The id of the image of that name, if it was made on top of `parent`."""
    with engine_call(f"inspect {name}"), suppress(NotFound):
        found = engine.api.inspect_image(name)
        if ((found.get("Config") or {}).get("Labels") or {}).get(WARM_LABEL) == parent:
            return str(found["Id"])
    return None


def is_sound(engine: Engine, layer: str, limits: Limits) -> bool:
    """Whether each of its files is still as it was made. Engines do not check an image once it is unpacked."""
    with engine.start(layer, limits, lifetime=2 * _CHECK_SECONDS) as box:
        return box.exec(f"sha256sum -c {_CHECKSUMS} > /dev/null", timeout=_CHECK_SECONDS).ok


def remove_layer(engine: Engine, name: str) -> None:
    """By force, which takes the name away even while other trials' containers use the image."""
    with engine_call(f"remove {name}"), suppress(NotFound):
        engine.api.remove_image(name, force=True)


def _with_checksums(layer: bytes) -> bytes:
    files = {path: file for path, file in unpack(layer).items() if not (file.symlink or "\n" in path)}
    lines = [f"{hashlib.sha256(file.content).hexdigest()}  /{path}\n" for path, file in files.items()]
    listing = "".join(lines or [f"{hashlib.sha256().hexdigest()}  /dev/null\n"]).encode(errors="surrogateescape")
    entry = tarfile.TarInfo(_CHECKSUMS.lstrip("/"))
    # The time gives a layer that is made again a digest of its own, so the engine unpacks it anew.
    entry.size, entry.mtime = len(listing), int(time.time())
    buffer = io.BytesIO(layer)
    with tarfile.open(fileobj=buffer, mode="a", format=tarfile.GNU_FORMAT) as archive:
        archive.addfile(entry, io.BytesIO(listing))
    return buffer.getvalue()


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
