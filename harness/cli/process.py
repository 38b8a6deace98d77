"""Keeps a closed terminal or pipe from changing what a command stores, or how it ends, and secrets off both."""

import errno
import io
import signal
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, TextIO

from harness.redaction import mask

_CLEANING_SECONDS = 10


class _Output(io.FileIO):
    """Drops what it cannot write, where `may_drop` allows."""

    def __init__(self, descriptor: int, may_drop: Callable[[OSError], bool]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._may_drop = may_drop

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if self._may_drop(error):
                return len(data)
            # Told once: Python would otherwise try again as it exits, and end with a status of its own.
            self._may_drop = lambda error: True
            raise


class _Masking(io.BufferedWriter):
    """Sees each piece of text whole, where the file below it may get a secret in two halves."""

    def write(self, data: Any, /) -> int:
        return super().write(mask(bytes(data)))


def outlive_the_reader() -> None:
    """A result that a full disk refuses is an error. One that nobody reads is not, nor is a line of progress."""
    sys.stdout = _tolerant(sys.stdout, lambda error: error.errno in (errno.EPIPE, errno.EIO, errno.ECONNRESET))
    sys.stderr = _tolerant(sys.stderr, lambda error: True)


def stop_cleanly_on_signals() -> None:
    """A scheduler's SIGTERM and a closed terminal's SIGHUP act as Ctrl-C. Under nohup, SIGHUP stays ignored."""
    deaf_until = 0.0

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal deaf_until
        # Terminals and wrappers often send two, and the second must not cut the clean-up short.
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _CLEANING_SECONDS
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, stop)


def _tolerant(stream: TextIO | None, may_drop: Callable[[OSError], bool]) -> TextIO:
    if stream is None:  # it was closed before we started
        return io.TextIOWrapper(io.FileIO("/dev/null", "w"))
    output = _Masking(_Output(stream.fileno(), may_drop))
    return io.TextIOWrapper(output, stream.encoding, "backslashreplace", line_buffering=True)
