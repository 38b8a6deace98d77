"""Which images this tool pulled, built or warmed. No other is ever removed."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from harness.files import cache_dir, digest, write_json
from harness.sandbox.backend import ImageStore, image_id
from harness.sandbox.host.locks import removing, using

_CHILDREN_FIRST = ("swe-harness/task", "swe-harness/environment", "swe-harness/base")


class LedgerEntry(BaseModel):
    format_version: Literal[1] = 1
    name: str
    id: str


class Ledger:
    """The images that runs have fetched. Each has a file, so that runs share it with no lock but the file's own."""

    def __init__(self, images: ImageStore) -> None:
        self._images = images

    def add(self, name: str, image: str) -> None:
        write_json(self._path(name), LedgerEntry(name=name, id=image).model_dump())

    def entries(self) -> list[LedgerEntry]:
        """The entries, oldest first. It drops any whose name has come to mean another image."""
        found = []
        for path in self._folder.glob("*.json"):
            with suppress(FileNotFoundError, ValidationError):
                entry = LedgerEntry.model_validate_json(path.read_bytes())
                if image_id(self._images, entry.name) == entry.id:
                    found.append((path.stat().st_mtime, entry))
                else:
                    path.unlink()
        return [entry for _, entry in sorted(found, key=lambda pair: pair[0])]

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        """Keeps other runs from removing the image."""
        with ExitStack() as stack:
            with suppress(FileNotFoundError):
                stack.enter_context(using(self._path(name)))
            yield

    def remove(self, name: str, image: str) -> None:
        """Removes an image of ours, with the warm layers on top of it. Raises InfraError if it is in use."""
        with ExitStack() as stack:
            with suppress(FileNotFoundError):
                stack.enter_context(removing(self._path(name), name))
            if image_id(self._images, name) == image:
                for tag, layer in self._images.warm_layers().items():
                    if layer.parent == image:
                        self._images.remove(tag)
                self._images.remove(name)
            self._path(name).unlink(missing_ok=True)

    @cached_property
    def _folder(self) -> Path:
        return cache_dir() / "images" / self._images.identity[:16]

    def _path(self, name: str) -> Path:
        return self._folder / f"{digest(name)[:32]}.json"


def removable(images: ImageStore, only: Collection[str] | None = None) -> dict[str, Callable[[], None]]:
    """By name, a call that removes each of this tool's images, children first.

    With `only`, just the images of those ids and their warm layers.
    """
    ledger, built = Ledger(images), images.built()
    parents = {entry.name: entry.id for entry in ledger.entries()}
    parents |= {name: built[name] for name in sorted(built, key=_depth)}
    found: dict[str, Callable[[], None]] = {}
    for name, layer in images.warm_layers().items():
        if only is None or layer.parent in only:
            found[name] = partial(images.remove, name)
    for name, image in parents.items():
        if only is None or image in only:
            found[name] = partial(ledger.remove, name, image)
    return found


def _depth(name: str) -> tuple[int, str]:
    kind = name.partition(":")[0]
    return _CHILDREN_FIRST.index(kind) if kind in _CHILDREN_FIRST else len(_CHILDREN_FIRST), name
