"""Brings one image to the engine, or takes one away."""

import threading
from collections.abc import Callable

from harness.errors import InfraError
from harness.images.budget import Slot
from harness.images.build import build_image
from harness.images.disk import require_room
from harness.images.ledger import WARM_LABEL, Ledger, image_size, own_images, remove_image
from harness.images.pull import Puller
from harness.images.reference import is_id
from harness.images.settings import ImageSettings
from harness.sandbox.engine import Engine
from harness.sandbox.faults import engine_call
from harness.tasks.task import Task


class Store:
    def __init__(
        self, engine: Engine, settings: ImageSettings, say: Callable[[str], None], stopped: Callable[[], bool]
    ) -> None:
        self.ledger = Ledger(engine)
        self._engine, self._settings, self._say = engine, settings, say
        self._puller = Puller(engine, settings, say, stopped)
        self._foreign: set[str] | None = None
        self._listing = threading.Lock()

    def left_over(self) -> list[Slot]:
        """The images that earlier runs brought."""
        entries = self.ledger.entries()
        slots = {
            entry.id: Slot(entry.name, brought=entry.id, size=image_size(self._engine, entry.id)) for entry in entries
        }
        for tag, layer in own_images(self._engine, WARM_LABEL).items() if slots else ():
            if parent := slots.get(layer["Labels"][WARM_LABEL]):
                parent.warm[layer["Id"]] = max(0, image_size(self._engine, tag) - parent.size)
        return list(slots.values())

    def fetch(self, name: str, task: Task) -> tuple[str | None, int]:
        """Its id and size, or None and 0 if the user turns out to have had the same image under another name."""
        if is_id(name):
            raise InfraError(f"{task.instance_id}: the image {name} is not here, and an id cannot be pulled")
        require_room(self._engine)
        foreign = self._foreign_images()
        if task.recipe:
            build_image(self._engine, task, self._settings.build, self._say)
        else:
            self._say(f"Pulling {name}")
            self._puller.pull(name)
        if not (image := self._engine.image_id(name)):
            raise InfraError(f"{name} was removed as soon as it came")
        if image in foreign:
            return None, 0
        self.ledger.add(name, image)
        return image, image_size(self._engine, image)

    def evict(self, slot: Slot) -> None:
        if slot.brought:
            self.ledger.remove(slot.name, slot.brought)
        for layer in slot.warm:
            remove_image(self._engine, layer)

    def _foreign_images(self) -> set[str]:
        with self._listing:
            if self._foreign is None:
                with engine_call("list images"):
                    here = set(self._engine.api.images(quiet=True))
                self._foreign = here - {entry.id for entry in self.ledger.entries()}
            return self._foreign
