"""Brings one image to the engine, or takes one away."""

import logging
import threading
from collections.abc import Callable

from pydantic import ByteSize

from harness.errors import InfraError
from harness.images.budget import ImageState
from harness.images.ledger import Ledger
from harness.images.pull import Puller
from harness.images.reference import is_id
from harness.images.settings import ImageSettings
from harness.sandbox.backend import ImageStore, image_id, image_size
from harness.tasks.task import Task

_log = logging.getLogger(__name__)

# JOINED The room that is left where the engine keeps its images.

LEAST_FREE = 10**9
SPARE = 10 * 10**9
# Only for a warning: a registry does not tell how large an image is once it is unpacked.
_ASSUMED_IMAGE = 10**9


def require_room(images: ImageStore) -> None:
    if (free := images.free_space()) is not None and free < LEAST_FREE:
        raise InfraError(
            f"only {human_size(free)} is free in {images.folder}, too little for another image: "
            "make room, as with `harness images prune`, or give a smaller --disk-budget"
        )


def has_spare_room(images: ImageStore) -> bool:
    return (free := images.free_space()) is None or free >= SPARE


def check_room(images: ImageStore, missing: int, budget: int | None) -> None:
    require_room(images)
    if (free := images.free_space()) is not None and free < min(missing * _ASSUMED_IMAGE, budget or float("inf")):
        _log.warning(
            f"{human_size(free)} is free, which may be too little for {missing} more images; "
            "a --disk-budget below that keeps the run within it"
        )


def human_size(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")


class ImageFetcher:
    def __init__(self, images: ImageStore, settings: ImageSettings, stopped: Callable[[], bool]) -> None:
        self.ledger = Ledger(images)
        self._images, self._settings = images, settings
        self._puller = Puller(images, settings, stopped)
        self._foreign: set[str] | None = None
        self._listing = threading.Lock()

    def left_over(self) -> list[ImageState]:
        """The images that earlier runs brought."""
        entries = self.ledger.entries()
        slots = {
            entry.id: ImageState(entry.name, brought=entry.id, size=image_size(self._images, entry.id))
            for entry in entries
        }
        for tag, layer in self._images.warm_layers().items():
            if parent := slots.get(layer.parent):
                parent.warm[layer.id] = max(0, image_size(self._images, tag) - parent.size)
        return list(slots.values())

    def fetch(self, name: str, task: Task) -> tuple[str | None, int]:
        """Its id and size, or None and 0 if the user turns out to have had the same image under another name."""
        if is_id(name):
            raise InfraError(f"{task.instance_id}: the image {name} is not here, and an id cannot be pulled")
        require_room(self._images)
        foreign = self._foreign_images()
        if task.recipe:
            self._images.build(task, self._settings.build)
        else:
            _log.info(f"Pulling {name}")
            self._puller.pull(name)
        if not (image := image_id(self._images, name)):
            raise InfraError(f"{name} was removed as soon as it came")
        _log.debug("%s is here, as %.19s", name, image)
        if image in foreign:
            return None, 0
        self.ledger.add(name, image)
        return image, image_size(self._images, image)

    def evict(self, slot: ImageState) -> None:
        _log.debug("evicting %s, to keep within the disk budget", slot.name)
        if slot.brought:
            self.ledger.remove(slot.name, slot.brought)
        for layer in slot.warm:
            self._images.remove(layer)

    def _foreign_images(self) -> set[str]:
        with self._listing:
            if self._foreign is None:
                here = self._images.ids()
                self._foreign = here - {entry.id for entry in self.ledger.entries()}
            return self._foreign
