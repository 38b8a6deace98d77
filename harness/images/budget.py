"""Disk space for images: how much is free, and which image has to go so that another fits the budget."""

import time
from dataclasses import dataclass, field

from pydantic import ByteSize

from harness.errors import HarnessError, InfraError
from harness.logs import Logger
from harness.sandbox.backend import ImageStore
from harness.tasks.task import Task

_log = Logger(__name__)

LEAST_FREE = 10**9
"""With fewer bytes free, no image is fetched."""
AMPLE_FREE = 10 * 10**9
"""With fewer, none is fetched ahead of its trials."""
# Only for a warning: a registry does not tell how large an image is once it is unpacked.
_ASSUMED_IMAGE = 10**9
# Between an agent's box and its grading box, or two attempts, an image is idle but about to be used.
_GRACE_SECONDS = 5


@dataclass(eq=False)
class ImageState:
    """What a run knows of one image."""

    name: str
    task: Task | None = None
    """One of its tasks. None for an image that only an earlier run needed."""
    order: int = 0
    """Lower for an image that the work needs sooner."""
    trials: int = 0
    """How many are still to come."""
    users: int = 0
    """How many threads hold it now."""
    idle_since: float = field(default_factory=time.monotonic)
    wanted_ahead: bool = False
    fetching: bool = False
    fetches: int = 0
    evicting: bool = False
    own_id: str | None = None
    """Its id, if this tool pulled or built it. Otherwise it is never removed."""
    size: int = 0
    warm_sizes: dict[str, int] = field(default_factory=dict)
    """By id, what each warm layer on top of it adds."""
    failure: HarnessError | None = None
    failed_until: float = 0
    unremovable_until: float = 0

    @property
    def is_built(self) -> bool:
        """Whether it comes from a recipe, and not from a registry."""
        return bool(self.task and self.task.recipe)

    @property
    def finished(self) -> bool:
        return self.trials <= 0 and not self.users

    @property
    def footprint(self) -> int:
        return self.size + sum(self.warm_sizes.values())


class DiskBudget:
    """Keeps count of the images against `--disk-budget`. It only does sums: the supply holds the lock and acts."""

    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self._on_disk: dict[ImageState, None] = {}
        self._largest = 0
        self._largest_warm = 0

    @property
    def exceeded(self) -> bool:
        return self.limit is not None and sum(state.footprint for state in self._on_disk) > self.limit

    def count(self, state: ImageState) -> None:
        """Counts the image anew. Call it whenever its size has changed, or a fetch has begun or ended."""
        if self.limit is None:
            return
        if state.footprint or state.fetching:
            self._on_disk[state] = None
        else:
            self._on_disk.pop(state, None)
        if state.task:
            self._largest = max(self._largest, state.size)
            self._largest_warm = max(self._largest_warm, sum(state.warm_sizes.values()))

    def has_room(self) -> bool:
        """Whether one more image fits. Its size is unknown until it is here, so the largest so far stands in."""
        if self.limit is None:
            return True
        if not self._largest and any(state.fetching for state in self._on_disk):
            return False
        now = time.monotonic()
        # With nothing to wait for, even an image that is too large has to come.
        if all(state.unremovable_until > now for state in self._on_disk):
            return True
        return sum(map(self._expected_size, self._on_disk)) + self._largest + self._largest_warm <= self.limit

    def victim(self, needed: ImageState | None = None) -> ImageState | None:
        """The next to go: one whose trials are over or, for an image that is `needed` now, the one needed last."""
        if any(state.evicting or (state.fetching and not self._largest) for state in self._on_disk):
            return None
        now = time.monotonic()
        removable = [state for state in self._on_disk if state.unremovable_until <= now]
        idle = [state for state in removable if not (state.users or state.fetching)]
        if finished := [state for state in idle if state.finished]:
            return min(finished, key=lambda state: state.idle_since)
        # One that is in use will soon be finished, and to wait for it costs no second download.
        if not needed or any(state.users for state in self._on_disk):
            return None
        later = [state for state in idle if state.order > needed.order or now - state.idle_since > _GRACE_SECONDS]
        return max(later, key=lambda state: state.order, default=None)

    def _expected_size(self, state: ImageState) -> int:
        to_be_warmed = not (state.warm_sizes or state.finished)
        return state.footprint + self._largest * state.fetching + self._largest_warm * to_be_warmed


def require_room(images: ImageStore) -> None:
    free = images.free_space()
    if free is not None and free < LEAST_FREE:
        raise InfraError(
            f"only {human_size(free)} is free in {images.folder}, too little for another image: "
            "make room, as with `harness images prune`, or give a smaller --disk-budget"
        )


def has_ample_room(images: ImageStore) -> bool:
    free = images.free_space()
    return free is None or free >= AMPLE_FREE


def check_room(images: ImageStore, missing: int, budget: int | None) -> None:
    """Raises if there is no room for one image, and warns if there may be none for all that are missing."""
    require_room(images)
    free = images.free_space()
    if free is not None and free < min(missing * _ASSUMED_IMAGE, budget or float("inf")):
        _log.warning(
            f"{human_size(free)} is free, which may be too little for {missing} more images; "
            "a --disk-budget below that keeps the run within it"
        )


def human_size(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")
