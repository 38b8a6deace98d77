"""Searches the images that an engine has built for the user's secrets."""

import gzip
import io
import json
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, Any

from harness.errors import InfraError
from harness.files import CHUNK_BYTES
from harness.sandbox.docker import containerd
from harness.sandbox.docker.builds.proxies import proxy_variables
from harness.sandbox.docker.calls import engine_call, request
from harness.sandbox.docker.engine import Engine
from harness.sandbox.recipes.secrets import Place, first_secret, kept_a_secret, places_in, secrets_in_play
from harness.sandbox.settings import BuildSettings

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_NOT_WHOLE = "the engine did not give the whole of a new image, to be searched for secrets"


class SecretSearch:
    """Searches one build's images for the secrets that it could see, and removes those that hold one."""

    def __init__(
        self, engine: Engine, settings: BuildSettings, recipe: Iterable[str], context: IO[bytes] | None = None
    ) -> None:
        self._engine, self._timeout = engine, settings.timeout_seconds
        self._secrets = secrets_in_play(proxy_variables(settings), "\n".join(recipe), context)

    def name_if_clean(self, image: str, name: str) -> None:
        """Gives a new image its name. Other runs use it from then on, so it is searched first."""
        if found := self._remove_if_holding(image):
            raise kept_a_secret(name, found)
        repository, tag = name.split(":")
        with engine_call(f"name {name}"):
            self._engine.api.tag(image, repository, tag)

    def clean_leftovers(self, step_ids: list[str]) -> None:
        """Searches the nameless images that a failed build, and each earlier stage of any, leaves in the cache."""
        if not self._secrets:
            return
        with suppress(InfraError):
            for image in self._engine.list_images(dangling=True):
                if image["Id"].removeprefix("sha256:").startswith(tuple(step_ids)):
                    self._remove_if_holding(image["Id"])

    def _remove_if_holding(self, image: str) -> str | None:
        """Says which secret the image held, and where. An image that cannot be searched goes too."""
        if not self._secrets:
            return None
        is_clean = False
        try:
            found = self._search(image)
            is_clean = not found
            return found
        finally:
            if not is_clean:
                # If it will not go, it still has no name, and nothing uses it.
                with suppress(InfraError):
                    self._engine.remove_image(image)

    def _search(self, image: str) -> str | None:
        with (
            engine_call("read an image"),
            request(self._engine.api, "GET", f"images/{image}/get", stream=True, timeout=self._timeout) as reply,
            suppress(tarfile.TarError, EOFError),
            tarfile.open(fileobj=reply.raw, mode="r|", bufsize=CHUNK_BYTES) as saved,
        ):
            return first_secret(_places(saved), self._secrets)
        raise InfraError(_NOT_WHOLE)


def _places(saved: tarfile.TarFile) -> Iterator[Place]:
    """The settings, the history and every file of every layer, also those that a later layer hides.

    Raises InfraError at the end if the archive lacked any of them.
    """
    manifest = []
    for member in filter(tarfile.TarInfo.isfile, saved):
        part = _decompressed(saved.extractfile(member))
        if member.name == "manifest.json":
            manifest = json.load(part)
            continue
        if part.peek(tarfile.BLOCKSIZE)[257:262] != b"ustar":
            yield "the image's settings or history", part
            continue
        with tarfile.open(fileobj=part, mode="r|") as layer:
            yield from places_in(layer)
    if not manifest:
        raise InfraError(_NOT_WHOLE)
    # The containerd store saves no layer at all if it lacks the archive of one, and reports no error.
    if not {manifest[0]["Config"], *manifest[0]["Layers"]} <= set(saved.getnames()):
        raise InfraError(f"{_NOT_WHOLE}, since its parent is incomplete. {containerd.INCOMPLETE}")


def _decompressed(part: Any) -> Any:
    """The containerd store saves a layer as it was pulled or committed, which is compressed."""
    start = part.peek(len(_ZSTD))
    if start.startswith(_GZIP):
        return io.BufferedReader(gzip.GzipFile(fileobj=part))
    if start.startswith(_ZSTD):
        # It is slow to import, and few images need it.
        import pyarrow

        return io.BufferedReader(pyarrow.CompressedInputStream(part, "zstd"))
    return part
