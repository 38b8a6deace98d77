"""Bounds what a container writes, by measuring it from outside. Few storage drivers have quotas."""

import os
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from harness.errors import InfraError
from harness.sandbox.protocol import DiskLimitPassed
from harness.threads import start_thread

FULL_BYTES = 20 * 10**6
_FEWEST_INODES = 100
_DU_SECONDS = 120
_LOW_BYTES = 10**9
_LEAST_FALL = 2**22
_TICK_SECONDS = 0.25
_FIRST_SECONDS = 10
# Measuring takes no more than about a twentieth of the time, unless the disk is filling.
_PAUSE_FACTOR = 20


class DiskWatch:
    """Measures one container now and then, and calls `on_excess` if it has to go.

    Free space is cheap to read, so a fall in it is the cue to measure ahead of time.
    `measure` gives the bytes written. Unless it is told that they are due, it may give None rather than take long.
    """

    def __init__(
        self, measure: Callable[[bool], int | None], limit: int, folders: list[str], on_excess: Callable[[], None]
    ) -> None:
        self.excess: InfraError | None = None
        """Why the container had to go."""
        self._was_full = False
        self.sees_the_host = bool(folders)
        self._measure, self._limit, self._folders, self._on_excess = measure, limit, folders, on_excess
        self._size = 0
        self._first_free = self._most_free = self._free()
        self._due = time.monotonic() + _FIRST_SECONDS
        self._stopped, self._checking = threading.Event(), threading.Lock()
        start_thread(self._watch)

    def check(self, *, last: bool = False) -> None:
        """Measures if it is due. The `last` check always does, unless that needs the engine's slow count."""
        with self._checking:
            free = self._free()
            self._most_free = list(map(max, self._most_free, free))
            is_filling = any(map(self._is_filling, self._most_free, free))
            due = is_filling or (not last and time.monotonic() >= self._due)
            if self.excess or not (due or last):
                return
            began = time.monotonic()
            size = self._measure(due)
            if size is None:
                return
            self._size, self._most_free = size, free
            self._due = time.monotonic() + max(_FIRST_SECONDS, _PAUSE_FACTOR * (time.monotonic() - began))
            self.excess = self._excess(size, free)
        if self.excess:
            self._on_excess()

    def has_been_full(self) -> bool:
        self._free()
        return self._was_full

    @contextmanager
    def raising_excess(self) -> Iterator[None]:
        """If the container has been removed for its size, raises that in place of whatever came of the block."""
        try:
            yield
        except InfraError:
            if not self.excess:
                raise
        if self.excess:
            raise self.excess

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        while not self._stopped.wait(_TICK_SECONDS):
            try:
                self.check()
            except InfraError:
                self._stopped.wait(_FIRST_SECONDS)

    def _is_filling(self, most_free: int, free: int) -> bool:
        """Whether half of the room that was left at the last measurement has gone, in the limit or on the disk."""
        room = min(max(self._limit - self._size, self._limit // 10), most_free)
        return most_free - free > max(room // 2, _LEAST_FALL)

    def _excess(self, size: int, free: list[int]) -> InfraError | None:
        if size > self._limit:
            return DiskLimitPassed(f"it wrote more than the disk limit of {self._limit // 2**20:,} MiB (--disk)")
        # On a disk smaller than the limit, other containers are spared all the same. Whose fault it is stays open.
        for first, now in zip(self._first_free, free, strict=True):
            if now < _LOW_BYTES and size > max(_LOW_BYTES, first // 2):
                return InfraError("the container was about to fill the engine's disk")
        return None

    def _free(self) -> list[int]:
        """The free bytes in each of the engine's folders, which may be on different disks."""
        found = [free_space(folder) for folder in self._folders]
        self._was_full |= any(free is not None and free < FULL_BYTES for free in found)
        return [free or 0 for free in found]


def free_space(folder: str) -> int | None:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return None
    out_of_inodes = disk.f_files and disk.f_favail < _FEWEST_INODES
    return 0 if out_of_inodes else disk.f_bavail * disk.f_frsize


def size_of(folders: list[str], prefix: Sequence[str] = ()) -> int | None:
    """The bytes that the folders take. None if they cannot be read from here. `du` runs behind the `prefix`."""
    if not folders or not all(os.access(folder, os.R_OK | os.X_OK) for folder in folders):
        return None
    try:
        # Its status is no guide: it fails whenever a file goes while it counts.
        done = subprocess.run([*prefix, "du", "-skx", *folders], capture_output=True, timeout=_DU_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
    sizes = re.findall(rb"^(\d+)\t", done.stdout, re.MULTILINE)
    return 1024 * sum(map(int, sizes)) if sizes else None
