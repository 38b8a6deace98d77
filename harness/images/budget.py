"""Decides which image has to go, so that another fits. It only does sums: the supply holds the lock and acts."""

import time
from dataclasses import dataclass, field

from harness.errors import HarnessError
from harness.tasks.task import Task

# Between an agent's box and its grading box, or two attempts, an image is idle but about to be used.
_GRACE_SECONDS = 5


@dataclass(eq=False)
class ImageState:
    """What a run knows of one image."""

    name: str
    task: Task | None = None
    """One of its tasks. None for an image that only an earlier run needed."""
    place: int = 0
    """In the order of the work."""
    trials: int = 0
    users: int = 0
    idle_since: float = field(default_factory=time.monotonic)
    wanted_ahead: bool = False
    fetching: bool = False
    fetches: int = 0
    evicting: bool = False
    brought: str | None = None
    """Its id, if this tool brought it."""
    size: int = 0
    warm: dict[str, int] = field(default_factory=dict)
    failure: HarnessError | None = None
    failed_until: float = 0
    spared_until: float = 0
    """It could not be removed, and is left alone for a while."""

    @property
    def finished(self) -> bool:
        return self.trials <= 0 and not self.users

    @property
    def footprint(self) -> int:
        return self.size + sum(self.warm.values())


class DiskBudget:
    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self._held: dict[ImageState, None] = {}
        self._largest = 0
        self._largest_warm = 0

    @property
    def exceeded(self) -> bool:
        return self.limit is not None and sum(slot.footprint for slot in self._held) > self.limit

    def count(self, slot: ImageState) -> None:
        """Call it whenever a slot's size or state has changed."""
        if self.limit is None:
            return
        if slot.footprint or slot.fetching:
            self._held[slot] = None
        else:
            self._held.pop(slot, None)
        if slot.task:
            self._largest = max(self._largest, slot.size)
            self._largest_warm = max(self._largest_warm, sum(slot.warm.values()))

    def has_room(self) -> bool:
        """For one more image. Its size is unknown until it is here, so the largest so far stands in for it."""
        if self.limit is None:
            return True
        if not self._largest and any(slot.fetching for slot in self._held):
            return False
        now = time.monotonic()
        # With nothing to wait for, even an image that is too large has to come.
        if all(slot.spared_until > now for slot in self._held):
            return True
        return sum(map(self._claim, self._held)) + self._largest + self._largest_warm <= self.limit

    def victim(self, needed: ImageState | None = None) -> ImageState | None:
        """The next to go: one whose trials are over or, for an image that is `needed` now, the one needed last."""
        if any(slot.evicting or (slot.fetching and not self._largest) for slot in self._held):
            return None
        now = time.monotonic()
        idle = [slot for slot in self._held if not (slot.users or slot.fetching) and slot.spared_until <= now]
        if finished := [slot for slot in idle if slot.finished]:
            return min(finished, key=lambda slot: slot.idle_since)
        # One that is in use will soon be finished, and to wait for it costs no second download.
        if not needed or any(slot.users for slot in self._held):
            return None
        later = [slot for slot in idle if slot.place > needed.place or now - slot.idle_since > _GRACE_SECONDS]
        return max(later, key=lambda slot: slot.place, default=None)

    def _claim(self, slot: ImageState) -> int:
        to_be_warmed = not (slot.warm or slot.finished)
        return slot.footprint + self._largest * slot.fetching + self._largest_warm * to_be_warmed
