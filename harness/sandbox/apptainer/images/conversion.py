"""Has Apptainer turn an OCI image, from a registry or of our own making, into a SIF file in the store."""

import hashlib
import json
import os
import platform
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.errors import InfraError
from harness.sandbox.apptainer.images.folder import ImageFolder, StoredImage, plain_name
from harness.sandbox.apptainer.scratch import scratch
from harness.sandbox.backend import architecture_to_pull, image_architecture

# A sandbox has one user id. The default compression, gzip, takes several times as long to make and to read.
_SQUASH = "-all-root -comp zstd -Xcompression-level 1"
_POLL_SECONDS = 0.2
# The kernel closes our end of the pipe however we die, and the watcher then ends its process group.
_UNTIL_WE_GO = 'exec 3<&0; (read -r _ <&3; kill -9 0) > /dev/null 2>&1 & exec "$@" 3<&- < /dev/null'
_NATIVE = image_architecture(platform.machine())
_OCI = "application/vnd.oci.image"
Check = Callable[[], None]
"""Is called now and then, and raises to end the work."""


class Converter:
    def __init__(self, program: str, store: ImageFolder, temporary: Path) -> None:
        self._program, self._store, self.temporary = program, store, temporary

    def pull(self, name: str, check: Check) -> None:
        """Its blobs stay in no cache, where the disk budget would not count them."""
        # Apptainer takes no name that has both a tag and a digest.
        source = plain_name(name)
        architecture = architecture_to_pull(name, platform.machine())
        with scratch(self.temporary) as work, scratch(self._store.incoming) as incoming:
            self._convert(f"docker://{source}", incoming / "image", work, check, "--arch", architecture)
            manifest, image = _described(work / "cache" / "blob", name)
            repository, is_pinned, _ = source.partition("@")
            pinned = source if is_pinned else f"{repository.rpartition(':')[0]}@{manifest}"
            self._store.add(incoming / "image", image.model_copy(update={"repo_digests": (pinned,)}), pinned, name)

    def adopt(self, root: Path, name: str, config: Mapping[str, Any], check: Check) -> None:
        """Makes an image of the tar archive of a whole file system, which it takes away."""
        with scratch(self.temporary) as work, scratch(self._store.incoming) as incoming:
            layout = work / "layout"
            _write_layout(layout, root, config)
            self._convert(f"oci:{layout}", incoming / "image", work, check, "--disable-cache")
            image = _described(layout, name)[1]
            self._store.add(incoming / "image", image.model_copy(update={"is_built": True}), name)

    def _convert(self, source: str, target: Path, work: Path, check: Check, *options: str) -> None:
        # The user's other variables stay, for proxies and logins.
        own = {"APPTAINER_CACHEDIR": str(work), "APPTAINER_TMPDIR": str(work), "APPTAINER_DISABLE_CACHE": "false"}
        command = [self._program, "--silent", "build", *options, "--mksquashfs-args", _SQUASH, str(target), source]
        with (
            tempfile.TemporaryFile() as log,
            subprocess.Popen(
                ["sh", "-c", _UNTIL_WE_GO, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | own,
                cwd=work,
                start_new_session=True,
            ) as process,
        ):
            while process.poll() is None:
                check()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
            if process.returncode:
                log.seek(0)
                said = " ".join(log.read().decode(errors="replace").split())[-600:]
                raise InfraError(f"Apptainer could not convert {source}: {said}")


def _described(layout: Path, name: str) -> tuple[str, StoredImage]:
    """The digest of the manifest of the one image in an OCI layout, and that image's settings."""

    def blob(digest: str) -> Any:
        return json.loads(layout.joinpath("blobs", *digest.split(":", 1)).read_bytes())

    try:
        manifest = json.loads((layout / "index.json").read_bytes())["manifests"][0]["digest"]
        image = blob(manifest)["config"]["digest"]
        record = blob(image)
        config = record.get("config") or {}
        return manifest, StoredImage(
            id=image,
            architecture=record.get("architecture"),
            variables=dict(setting.partition("=")[::2] for setting in config.get("Env") or ()),
            user=config.get("User") or "",
            workdir=config.get("WorkingDir") or "",
            entrypoint=config.get("Entrypoint") or (),
        )
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InfraError(f"the settings of {name} cannot be read: {error}") from error


def _write_layout(layout: Path, root: Path, config: Mapping[str, Any]) -> None:
    blobs = layout / "blobs" / "sha256"
    blobs.mkdir(parents=True)

    def add(file: Path, kind: str) -> dict[str, Any]:
        with file.open("rb") as content:
            name = hashlib.file_digest(content, "sha256").hexdigest()
        size = file.rename(blobs / name).stat().st_size
        return {"mediaType": f"{_OCI}.{kind}", "digest": f"sha256:{name}", "size": size}

    def add_json(value: object, kind: str) -> dict[str, Any]:
        (layout / "draft").write_text(json.dumps(value))
        return add(layout / "draft", f"{kind}.v1+json")

    layer = add(root, "layer.v1.tar")
    files = {"type": "layers", "diff_ids": [layer["digest"]]}
    settings = add_json({"architecture": _NATIVE, "os": "linux", "config": config, "rootfs": files}, "config")
    manifest = {"schemaVersion": 2, "mediaType": f"{_OCI}.manifest.v1+json", "config": settings, "layers": [layer]}
    (layout / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [add_json(manifest, "manifest")]}))
    (layout / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
