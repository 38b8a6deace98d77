"""Lets any thread end a trial, or the whole run, by closing its sandboxes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from harness.errors import InfraError
from harness.threads import start_thread


class Cancellation:
    """Knows which sandboxes each thread has opened, and whether that thread should give up."""

    def __init__(self) -> None:
        self.closed = threading.Event()
        """Set once the whole run is stopping."""
        self.cause = "the run is stopping"
        """What the work that `close` ends is told."""
        self._lock = threading.Lock()
        self._scopes: dict[int, _Scope] = {}

    @contextmanager
    def scope(self, stop: threading.Event) -> Iterator[None]:
        """Lets `cancel(stop)` end the work that this thread does within the block."""
        thread = threading.get_ident()
        with self._lock:
            outer = self._scopes.get(thread)
            self._scopes[thread] = _Scope(stop)
            if self.closed.is_set():
                stop.set()
        try:
            yield
        finally:
            with self._lock:
                del self._scopes[thread]
                if outer:
                    self._scopes[thread] = outer

    def track(self, close: Callable[[], None]) -> None:
        """Adds a new sandbox to this thread's scope. Raises InfraError if a cancel came while it was being made."""
        with self._lock:
            self.raise_if_stopping()
            if scope := self._scopes.get(threading.get_ident()):
                scope.closers.append(close)

    def cancel(self, stop: threading.Event) -> None:
        """Sets the event, and closes the sandboxes of its scopes in the background."""
        with self._lock:
            stop.set()
            closers = [close for scope in self._scopes.values() if scope.stop is stop for close in scope.closers]
        for close in closers:
            start_thread(close)

    def close(self) -> None:
        """Tells every thread to give up. The back end removes their sandboxes."""
        with self._lock:
            self.closed.set()
            for scope in self._scopes.values():
                scope.stop.set()

    @contextmanager
    def on_closing(self, stop: Callable[[], None]) -> Iterator[None]:
        """Calls `stop` if the run is interrupted during the block."""
        over = threading.Event()

        def watch() -> None:
            while not over.wait(0.2):
                if self.closed.is_set():
                    stop()
                    return

        start_thread(watch)
        try:
            yield
        finally:
            over.set()

    @property
    def stopping(self) -> threading.Event:
        """The event that tells the calling thread to give up."""
        scope = self._scopes.get(threading.get_ident())
        return scope.stop if scope else self.closed

    def raise_if_closed(self) -> None:
        """For work that trials share, such as a build, which goes on when one of them is cancelled."""
        if self.closed.is_set():
            raise InfraError(self.cause)

    def raise_if_stopping(self) -> None:
        self.raise_if_closed()
        if self.stopping.is_set():
            raise InfraError("the trial was cancelled")


@dataclass
class _Scope:
    """One thread's `scope` block."""

    stop: threading.Event
    closers: list[Callable[[], None]] = field(default_factory=list)
