"""The folder of converted images, which runs on many machines may share.

    images/ID/   image.json, and image.sif or a warm layer's layer.tar
    names/       a file for each name, which holds an id

Each of them comes and goes by a rename, so a reader never sees half of one, with or without locks.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from harness.errors import InfraError
from harness.files import cache_dir, digest, write_atomic
from harness.sandbox.apptainer.scratch import scratch
from harness.sandbox.host.locks import removing, using

SIF, LAYER = "image.sif", "layer.tar"
_RECORD, _IN_USE = "image.json", "in-use"
_HASH = "sha256:"


class StoredImage(BaseModel):
    format_version: Literal[1] = 1
    id: str
    """The hash of its settings, which is its id on Docker too."""
    size: int = 0
    architecture: str | None = None
    variables: dict[str, str] = {}
    user: str = ""
    workdir: str = ""
    entrypoint: tuple[str, ...] = ()
    repo_digests: tuple[str, ...] = ()
    warm_parent: str | None = None
    is_built: bool = False


class _Name(BaseModel):
    format_version: Literal[1] = 1
    name: str
    id: str


def store_folder() -> Path:
    return Path(os.environ.get("HARNESS_APPTAINER_DIR") or cache_dir() / "apptainer").expanduser().resolve()


class ImageFolder:
    def __init__(self, root: Path) -> None:
        self.root, self.locks, self.incoming = root, root / "locks", root / "incoming"

    def find(self, name: str) -> StoredImage | None:
        """By its name or id."""
        with suppress(FileNotFoundError, ValidationError):
            image = name if name.startswith(_HASH) else _Name.model_validate_json(self._name(name).read_bytes()).id
            return StoredImage.model_validate_json((self.folder(image) / _RECORD).read_bytes())
        return None

    def images(self) -> list[StoredImage]:
        return list(filter(None, (self.find(_HASH + path.name) for path in self.root.glob("images/*"))))

    def names(self) -> dict[str, str]:
        """Each name's id, newest first."""
        found = []
        for path in self.root.glob("names/*.json"):
            with suppress(FileNotFoundError, ValidationError):
                found.append((path.stat().st_mtime, _Name.model_validate_json(path.read_bytes())))
        return {entry.name: entry.id for _, entry in sorted(found, key=lambda pair: -pair[0])}

    def folder(self, image: str) -> Path:
        return self.root / "images" / Path(image.removeprefix(_HASH)).name

    def add(self, content: Path, image: StoredImage, *names: str) -> None:
        """Moves `content`, a file in `incoming`, into the store. An image that is there already gains the names."""
        draft, target = content.with_name("draft"), self.folder(image.id)
        image = image.model_copy(update={"size": content.stat().st_size})
        with content.open("rb") as file:
            os.fsync(file.fileno())
        write_atomic(draft / _RECORD, image.model_dump_json().encode())
        (draft / _IN_USE).touch()
        content.rename(draft / (LAYER if image.warm_parent else SIF))
        target.parent.mkdir(exist_ok=True)
        if target.exists() and not self.find(image.id):
            self._discard(target)  # a power cut emptied its record
        try:
            draft.rename(target)
        except OSError:
            known = self.find(image.id)
            if not known:
                raise
            known.repo_digests = tuple(sorted({*known.repo_digests, *image.repo_digests}))
            write_atomic(target / _RECORD, known.model_dump_json().encode())
        for name in names:
            write_atomic(self._name(name), _Name(name=plain_name(name), id=image.id).model_dump_json().encode())

    @contextmanager
    def held(self, name: str) -> Iterator[StoredImage]:
        """The image, safe from `remove`."""
        with ExitStack() as stack:
            image = self.find(name)
            if image:
                with suppress(FileNotFoundError):
                    stack.enter_context(using(self.folder(image.id) / _IN_USE))
            if not (image and self.find(image.id)):
                raise InfraError(f"the image {name} is not here")
            yield image

    def remove(self, name: str, *, force: bool) -> None:
        """As `ImageStore.remove`. A name with a digest keeps no image whose last tag goes."""
        image = self.find(name)
        if not image:
            return
        names = [other for other, target in self.names().items() if target == image.id]
        tags = {other for other in names if "@" not in other}
        if name != image.id and tags - {plain_name(name)}:
            self._name(name).unlink(missing_ok=True)
            return
        with suppress(FileNotFoundError), ExitStack() as stack:
            if not force:
                stack.enter_context(removing(self.folder(image.id) / _IN_USE, name))
            for other in names:
                self._name(other).unlink(missing_ok=True)
            self._discard(self.folder(image.id))

    def _discard(self, folder: Path) -> None:
        with scratch(self.incoming) as waste:
            folder.rename(waste / "removed")

    def _name(self, name: str) -> Path:
        return self.root / "names" / f"{digest(plain_name(name))[:32]}.json"


def plain_name(name: str) -> str:
    """One spelling for each image: with no default registry, and with a digest or else a tag."""
    tagged, _, pinned = name.removeprefix("docker.io/").removeprefix("library/").partition("@")
    repository, _, tag = tagged.rpartition(":")
    if "/" in tag or not repository:
        repository, tag = tagged, "latest"
    return f"{repository}@{pinned}" if pinned else f"{repository}:{tag}"
