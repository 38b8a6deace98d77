"""Which images this tool brought to an engine. No other is ever removed."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from docker.errors import APIError, NotFound
from pydantic import BaseModel, ValidationError
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_fixed

from harness.errors import InfraError
from harness.files import cache_dir, digest, write_json
from harness.sandbox.engine import Engine
from harness.sandbox.faults import engine_call

WARM_LABEL = "swe-harness.warm"


class Entry(BaseModel):
    format_version: Literal[1] = 1
    name: str
    id: str


class Ledger:
    """A file an image, so that runs share it with no lock but each file's own."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def add(self, name: str, image_id: str) -> None:
        write_json(self._path(name), Entry(name=name, id=image_id).model_dump())

    def entries(self) -> list[Entry]:
        """Oldest first. A name that has come to mean another image is no longer ours."""
        found = []
        for path in self._folder.glob("*.json"):
            with suppress(FileNotFoundError, ValidationError):
                entry = Entry.model_validate_json(path.read_bytes())
                if self._engine.image_id(entry.name) == entry.id:
                    found.append((path.stat().st_mtime, entry))
                else:
                    path.unlink()
        return [entry for _, entry in sorted(found, key=lambda pair: pair[0])]

    @contextmanager
    def hold(self, name: str, mode: int = fcntl.LOCK_SH) -> Iterator[None]:
        """Keeps other runs from removing the image."""
        with ExitStack() as stack:
            with suppress(FileNotFoundError):
                fcntl.flock(stack.enter_context(self._path(name).open("rb")), mode)
            yield

    def remove(self, name: str, image_id: str) -> None:
        """An image of ours, with the warm layers on top of it. An InfraError if it is in use."""
        try:
            with self.hold(name, fcntl.LOCK_EX | fcntl.LOCK_NB):
                if self._engine.image_id(name) == image_id:
                    for layer in own_images(self._engine, f"{WARM_LABEL}={image_id}"):
                        remove_image(self._engine, layer)
                    remove_image(self._engine, name)
                self._path(name).unlink(missing_ok=True)
        except BlockingIOError as error:
            raise InfraError(f"another run is using {name}") from error

    @cached_property
    def _folder(self) -> Path:
        # Podman makes up a new `ID` for every answer.
        info = self._engine.info
        return cache_dir() / "images" / digest(info.get("Name"), info.get("DockerRootDir"))[:16]

    def _path(self, name: str) -> Path:
        return self._folder / f"{digest(name)[:32]}.json"


def own_images(engine: Engine, label: str) -> dict[str, dict[str, Any]]:
    """By tag, newest first. A user's image on top of ours inherits the label, so the tag must be ours too."""
    with engine_call("list images"):
        found = sorted(engine.api.images(filters={"label": label}), key=lambda image: -image["Created"])
    return {
        name: image
        for image in found
        for tag in image.get("RepoTags") or ()
        if (name := tag.removeprefix("docker.io/").removeprefix("localhost/")).startswith("swe-harness/")
    }


def image_size(engine: Engine, name: str) -> int:
    """With all its layers, shared or not. Nothing if it is gone."""
    with engine_call(f"inspect {name}"), suppress(NotFound):
        return int(engine.api.inspect_image(name)["Size"])
    return 0


def remove_image(engine: Engine, name: str) -> None:
    """Never by force: the engine spares an image that has a container, and keeps one that has another name."""
    with engine_call(f"remove {name}"), suppress(NotFound):
        _remove(engine, name)


# A container that was just closed may take a moment to go.
@retry(
    retry=retry_if_exception(lambda error: isinstance(error, APIError) and error.status_code == 409),
    stop=stop_after_attempt(3),
    wait=wait_fixed(0.3),
    reraise=True,
)
def _remove(engine: Engine, name: str) -> None:
    engine.api.remove_image(name)
