"""Bounds what a container writes, by measuring it from outside. Few storage drivers have quotas."""

import threading
import time
from collections.abc import Callable
from typing import Any

from docker import APIClient

from harness.errors import InfraError
from harness.sandbox.docker import host
from harness.sandbox.docker.calls import engine_call
from harness.sandbox.protocol import DiskLimitPassed

FULL_BYTES = 20 * 10**6
_LOW_BYTES = 10**9
_LEAST_FALL = 2**22
_TICK_SECONDS = 0.25
_FIRST_SECONDS = 10
# Measuring takes no more than about a twentieth of the time, unless the disk is filling.
_REST = 20


class DiskWatch:
    """Free space is cheap to read, so a fall in it is the cue to measure the container ahead of time."""

    def __init__(
        self,
        api: APIClient,
        container: str,
        limit: int,
        root: str | None,
        record: Callable[[], dict[str, Any]],
        on_passing: Callable[[], None],
    ) -> None:
        self.excess: InfraError | None = None
        """Why the container had to go."""
        self._was_full = False
        self.sees_the_host = root is not None
        self._api, self._container, self._limit, self._root = api, container, limit, root
        self._record, self._on_passing = record, on_passing
        self._size = 0
        self._first_free = self._most_free = self._free() or 0
        self._due = time.monotonic() + _FIRST_SECONDS
        self._stopped, self._looking = threading.Event(), threading.Lock()
        threading.Thread(target=self._watch, daemon=True).start()

    def look(self, *, last: bool = False) -> None:
        """The `last` look measures in any case, unless that would mean the engine's slow count of a quiet disk."""
        with self._looking:
            free = self._free() or 0
            self._most_free = max(self._most_free, free)
            due = self._is_filling(free) or (not last and time.monotonic() >= self._due)
            if self.excess or not (due or last):
                return
            began = time.monotonic()
            size = self._size_on_host()
            if size is None and due:
                size = self._size_by_engine()
            if size is None:
                return
            self._size, self._most_free = size, free
            self._due = time.monotonic() + max(_FIRST_SECONDS, _REST * (time.monotonic() - began))
            self.excess = self._excess(size, free)
        if self.excess:
            self._on_passing()

    def has_been_full(self) -> bool:
        self._free()
        return self._was_full

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        while not self._stopped.wait(_TICK_SECONDS):
            try:
                self.look()
            except InfraError:
                self._stopped.wait(_FIRST_SECONDS)

    def _is_filling(self, free: int) -> bool:
        """Whether half of the room that was left at the last measurement has gone, in the limit or on the disk."""
        room = min(max(self._limit - self._size, self._limit // 10), self._most_free)
        return self._most_free - free > max(room // 2, _LEAST_FALL)

    def _excess(self, size: int, free: int) -> InfraError | None:
        if size > self._limit:
            return DiskLimitPassed(f"it wrote more than the disk limit of {self._limit // 2**20:,} MiB (--disk)")
        # On a disk smaller than the limit, the neighbours are spared all the same. Whose fault it is stays open.
        if self.sees_the_host and free < _LOW_BYTES and size > max(_LOW_BYTES, self._first_free // 2):
            return InfraError("the container was about to fill the engine's disk")
        return None

    def _free(self) -> int | None:
        free = host.free_space(self._root) if self._root else None
        self._was_full |= free is not None and free < FULL_BYTES
        return free

    def _size_on_host(self) -> int | None:
        if not self._root:
            return None
        record = self._record()
        upper = ((record.get("GraphDriver") or {}).get("Data") or {}).get("UpperDir")
        size = host.size_of([upper]) if upper else None
        if size is None:
            return None
        # An image may declare volumes.
        volumes = host.size_of([mount["Source"] for mount in record.get("Mounts") or ()]) or 0
        # The engine mounts these from a folder of its own, and the container can write to them.
        mounted = host.size_of_files(record.get(key) for key in ("HostnamePath", "HostsPath", "ResolvConfPath"))
        return size + volumes + mounted + host.size_of_unlinked(self._container, record["State"]["Pid"])

    def _size_by_engine(self) -> int:
        url = f"{self._api.base_url}/v{self._api.api_version}/containers/{self._container}/json"
        with engine_call("measure a container"):
            reply = self._api.get(url, params={"size": "1"}, timeout=self._api.timeout)
            reply.raise_for_status()
            return int(reply.json().get("SizeRw") or 0)
