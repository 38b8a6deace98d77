"""Work that several threads may need, and only one should do."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


class KeyedLocks:
    """A lock for each key, kept only while it is wanted."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, threading.Semaphore] = WeakValueDictionary()
        self._guard = threading.Lock()

    @contextmanager
    def take(self, key: Hashable) -> Iterator[None]:
        with self._guard:
            lock = self._locks.setdefault(key, threading.Semaphore())
        with lock:
            yield


class Once(Generic[T]):
    """Remembers results, but not exceptions."""

    def __init__(self) -> None:
        self._turns = KeyedLocks()
        self._known: dict[Hashable, T] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._turns.take(key):
            if key not in self._known:
                self._known[key] = make()
            return self._known[key]
