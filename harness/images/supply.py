"""Makes sure that each task's image is there when its trials need it."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Self

from harness.errors import HarnessError, InfraError
from harness.images.budget import DiskBudget, ImageState
from harness.images.fetcher import ImageFetcher, check_room, has_spare_room, human_size
from harness.images.names import ImageNames
from harness.images.reference import is_id, locate
from harness.images.settings import ImageSettings, Pin
from harness.sandbox.backend import Backend, image_id, image_size
from harness.sandbox.protocol import BuildFailed
from harness.tasks.recipe import Environment
from harness.tasks.task import Task

_log = logging.getLogger(__name__)


# Pinned, since tests assert on httpbin's answers.
RELAY_ENVIRONMENT = Environment(
    python="3.11",
    pip_packages=("httpbin==0.10.4", "flask==3.1.3", "werkzeug==3.1.9", "gunicorn==23.0.0", "trustme==1.2.1"),
)


_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i686": "386"}
_POLL_SECONDS = 0.2
_REMEMBER_FAILURE_SECONDS = 600
_SPARE_SECONDS = 60


class ImageSupply:
    """Safe to use from many threads, if each holds one image at a time."""

    def __init__(self, backend: Backend, settings: ImageSettings) -> None:
        self.backend, self.settings, self._images = backend, settings, backend.images
        self._names = ImageNames(settings)
        self._fetcher = ImageFetcher(backend.images, settings, self._stopped)
        self._budget = DiskBudget(settings.disk_budget)
        self._change = threading.Condition()
        self._slots: dict[str, ImageState] = {}
        self._ahead: deque[ImageState] = deque()
        self._needed: set[ImageState] = set()
        self._workers = 0
        self._jobs = 0
        self._settling = False
        self._closed = False
        self._looked_at: set[str] = set()
        self._warned: set[str] = set()
        for slot in self._fetcher.left_over() if settings.disk_budget else ():
            self._slots[slot.name] = slot
            self._budget.count(slot)

    def name(self, task: Task) -> str:
        """The image's name, after templates, locks and recipes. Pulls and builds nothing."""
        return self._names.of(task)[0]

    def present(self, task: Task) -> str | None:
        """The id of the task's image, if it is already here."""
        return next(filter(None, (image_id(self._images, name) for name in self._names.of(task))), None)

    def pin(self, task: Task, image: str) -> Pin:
        """How to get this image of the task's again. It has another digest in each repository that it was pushed to."""
        found = self._images.inspect(image)
        if not found:
            raise InfraError(f"the image {image} was removed while it was in use")
        known = found.repo_digests
        places = {locate(name) for name in self._names.of(task) if not is_id(name)}
        return Pin(digest=next((name.partition("@")[2] for name in known if locate(name) in places), None), id=image)

    def new_pins(self, task: Task, image: str) -> dict[str, Pin]:
        """What a workspace must add to its pins, now that it uses this image. A built image is named by its recipe."""
        if task.recipe or is_id(name := self._names.listed(task)):
            return {}
        known = self.settings.pins.get(name)
        if not known or (known.id != image and (self.settings.lock or not known.digest)):
            return {name: self.pin(task, image)}
        if not self.settings.lock and image_id(self._images, name) not in (None, image):
            self._warn(name, f"{name} is now another image. This workspace keeps to the one in its images.lock.json")
        return {}

    def expect(self, tasks: Sequence[Task]) -> None:
        """Take the coming work, an entry a trial, in order: check images and disk space, and start pulling ahead."""
        images = {self.name(task): task for task in tasks}
        missing = [task for task in images.values() if not self.present(task)]
        if missing:
            check_room(self._images, len(missing), self.settings.disk_budget)
            _log.info(f"{len(missing)} of {len(images)} images are not here yet")
        with self._change:
            for task in tasks:
                self._slot(task).trials += 1
            for slot in map(self._slot, missing):
                slot.wanted_ahead = True
                self._ahead.append(slot)
            self._wake()

    @contextmanager
    def use(self, task: Task) -> Iterator[str]:
        """The id of the task's image, pulled or built if need be, and safe from eviction until the block ends."""
        with self._change:
            slot = self._slot(task)
            slot.users += 1
        try:
            while True:
                with self._change:
                    self._wait_for(lambda: not (slot.fetching or slot.evicting))
                    fetches = slot.fetches
                with self._fetcher.ledger.hold(slot.name):
                    if image := self.present(task):
                        self._look_at(image)
                        yield image
                        return
                self._demand(slot, fetches)
        finally:
            with self._change:
                slot.users -= 1
                slot.idle_since = time.monotonic()
                self._wake()

    def relay_image(self) -> str:
        """The name of the image that stands beside a task that needs a network. It is built if it is missing."""
        try:
            return self._images.build_environment(RELAY_ENVIRONMENT, self.settings.build)
        except BuildFailed as error:
            raise BuildFailed(f"the task needs a network, and the image of its relay is missing: {error}") from error

    def done(self, task: Task) -> None:
        """One of the expected trials is over. An image with none left may be evicted."""
        with self._change:
            slot = self._slot(task)
            slot.trials = max(0, slot.trials - 1)
            self._wake()
        self._trim()

    def adopt(self, task: Task, derived: str) -> None:
        """Count an image that was made on top of the task's against the budget, and evict the two together."""
        if not self.settings.disk_budget or not (layer := image_id(self._images, derived)):
            return
        if (parent := self.present(task)) in (None, layer):
            return
        size = max(0, image_size(self._images, layer) - image_size(self._images, str(parent)))
        with self._change:
            slot = self._slot(task)
            if not slot.evicting:
                slot.warm[layer] = size
                self._budget.count(slot)
        self._trim()

    def settle(self) -> dict[str, HarnessError]:
        """Wait until all that is expected and fits the budget is here. Returns what failed, by name."""
        with self._change:
            self._settling = True
            self._wait_for(lambda: not self._jobs and not self._next_job(take=False))
            return {slot.name: slot.failure for slot in self._slots.values() if slot.failure}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Stop pulling."""
        with self._change:
            self._closed = True
            self._change.notify_all()

    def _stopped(self) -> bool:
        return self._closed or self.backend.cancellation.closed.is_set()

    def _slot(self, task: Task) -> ImageState:
        name = self.name(task)
        slot = self._slots.get(name) or self._slots.setdefault(name, ImageState(name))
        if not slot.task:
            slot.task, slot.place = task, time.monotonic_ns()
            self._budget.count(slot)
        return slot

    def _wait_for(self, ready: Callable[[], bool]) -> None:
        while not self._change.wait_for(ready, _POLL_SECONDS):
            if self._stopped():
                raise InfraError("the run is stopping")

    def _demand(self, slot: ImageState, fetches: int) -> None:
        """Unless a fetch has begun since the image was found missing, ask for one. Then wait for its end."""
        with self._change:
            if slot.fetches == fetches and time.monotonic() >= slot.failed_until:
                self._needed.add(slot)
                self._forget(slot)
            self._wait_for(lambda: slot not in self._needed and not slot.fetching)
            if slot.failure:
                raise type(slot.failure)(str(slot.failure))

    def _wake(self) -> None:
        self._change.notify_all()
        while self._workers < min(self.settings.pull_workers, self._jobs + len(self._needed) + len(self._ahead)):
            self._workers += 1
            # A daemon, since a call to the engine that hangs must not keep the process alive.
            threading.Thread(target=self._work, name="pull", daemon=True).start()

    def _work(self) -> None:
        while True:
            with self._change:
                while not (job := None if self._stopped() else self._next_job()):
                    if self._stopped() or not (self._needed or self._ahead):
                        self._workers -= 1
                        return
                    self._change.wait(_POLL_SECONDS)
            job()

    def _next_job(self, *, take: bool = True) -> Callable[[], None] | None:
        while self._ahead and not (self._ahead[0].wanted_ahead and self._ahead[0].trials):
            self._ahead.popleft()
        needed = min(self._needed, key=lambda slot: slot.place, default=None)
        if not (slot := needed or next(iter(self._ahead), None)):
            return None
        if self._budget.has_room():
            # The containers that run now need the rest of the disk more than a later trial needs its image.
            if not (needed or self._settling or has_spare_room(self._images)):
                return None
            if take:
                self._needed.discard(slot)
                slot.wanted_ahead, slot.fetching = False, True
                slot.fetches += 1
                self._begin(slot)
            return partial(self._fetch, slot)
        if victim := self._budget.victim(needed):
            if take:
                victim.evicting = True
                self._begin(victim)
            return partial(self._evict, victim)
        return None

    def _begin(self, slot: ImageState) -> None:
        self._jobs += 1
        self._budget.count(slot)

    def _end(self, slot: ImageState) -> None:
        with self._change:
            self._jobs -= 1
            slot.fetching = slot.evicting = False
            slot.idle_since = time.monotonic()
            self._budget.count(slot)
            self._wake()

    def _fetch(self, slot: ImageState) -> None:
        assert slot.task
        remember = 0
        try:
            if not self.present(slot.task):
                remember = _REMEMBER_FAILURE_SECONDS
                slot.brought, slot.size = self._fetcher.fetch(slot.name, slot.task)
            slot.failure = None
        except Exception as error:  # noqa: BLE001 - whatever it is, it belongs to the threads that wait for the image
            slot.failure = error if isinstance(error, HarnessError) else InfraError(f"{slot.name}: {error!r}")
            _log.debug("could not get %s: %s", slot.name, slot.failure)
            slot.failed_until = time.monotonic() + remember
        finally:
            self._end(slot)
        if slot.size > (self.settings.disk_budget or slot.size):
            self._warn("budget", f"{slot.name} alone takes {human_size(slot.size)}, more than the disk budget")
        self._trim()

    def _evict(self, slot: ImageState) -> None:
        try:
            self._fetcher.evict(slot)
            with self._change:
                self._forget(slot)
        except (InfraError, OSError) as error:
            slot.spared_until = time.monotonic() + _SPARE_SECONDS
            self._warn(slot.name, f"{slot.name} stays, and still counts against the disk budget: {error}")
        finally:
            self._end(slot)

    def _forget(self, slot: ImageState) -> None:
        slot.brought, slot.size, slot.warm = None, 0, {}
        self._budget.count(slot)
        self._wake()

    def _trim(self) -> None:
        """An image or a warm layer may be larger than was foreseen."""
        while not self._stopped():
            with self._change:
                if not (self._budget.exceeded and (victim := self._budget.victim())):
                    return
                victim.evicting = True
                self._begin(victim)
            self._evict(victim)

    def _look_at(self, image: str) -> None:
        if image not in self._looked_at:
            self._looked_at.add(image)
            if warning := emulation_warning(self.backend, image):
                self._warn("emulation", warning)

    def _warn(self, topic: str, warning: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            _log.warning(warning)


def emulation_warning(backend: Backend, image: str) -> str | None:
    """What to tell the user if an image that is here was made for another processor."""
    found = backend.images.inspect(image)
    made_for = (found.architecture if found else None) or ""
    made_for, host = (_ARCHITECTURES.get(name, name) for name in (made_for, backend.capabilities.architecture))
    if not made_for or made_for == host:
        return None
    return (
        f"{image} is for {made_for} and this engine is {host}, so it runs emulated, if at all: "
        f"tests are slower and may time out. An image built here from a recipe is {host}"
    )
