"""The command's process: what it prints, its exit status after an error, and how it takes signals and a closed pipe."""

import errno
import io
import logging
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, TextIO

from harness.errors import Exit, HarnessError
from harness.files import printable
from harness.logs import as_line
from harness.redaction import mask

_CLEANING_SECONDS = 10
_WRONG_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)
_printing = threading.RLock()


def run_as_process(program: Callable[[], object]) -> None:
    """Runs a command line's program, and turns each kind of error into its message and exit status."""
    guard_output()
    stop_cleanly_on_signals()
    try:
        program()
    except HarnessError as error:
        say_aside(f"error: {error}")
        sys.exit(error.exit_status)
    except OSError as error:
        say_aside(f"error: {error}")
        sys.exit(Exit.BAD_INPUT if isinstance(error, _WRONG_PATH) else Exit.INCOMPLETE)
    except Exception:  # noqa: BLE001 - Python's own status would be 1, which says that a gate failed
        traceback.print_exc()
        sys.exit(Exit.INCOMPLETE)


def say(*lines: str) -> None:
    """Prints a result on standard output, with its control characters spelled out."""
    _write(sys.stdout, lines)


def say_aside(*lines: str) -> None:
    """Prints progress, a warning or an error on standard error, above the progress bar if there is one."""
    _write(sys.stderr, lines)


def show_record(record: logging.LogRecord, *, verbose: bool) -> None:
    if verbose:
        say_aside(as_line(record))
    elif record.levelno >= logging.WARNING:
        say_aside(f"warning: {record.getMessage()}")
    elif record.levelno >= logging.INFO:
        say_aside(record.getMessage())


def guard_output() -> None:
    """Masks secrets in all that is printed, and lets the command go on when nobody reads it.

    A result that a full disk refuses is still an error. A lost line of progress never is.
    """
    sys.stdout = _tolerant(sys.stdout, lambda error: error.errno in (errno.EPIPE, errno.EIO, errno.ECONNRESET))
    sys.stderr = _tolerant(sys.stderr, lambda error: True)


def stop_cleanly_on_signals() -> None:
    """Makes SIGTERM and SIGHUP act as Ctrl-C. Under nohup, SIGHUP stays ignored."""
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


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    with _printing:
        stream.write("".join(printable(line) + "\n" for line in lines))


def _tolerant(stream: TextIO | None, may_drop: Callable[[OSError], bool]) -> TextIO:
    if stream is None:  # it was closed before we started
        return io.TextIOWrapper(io.FileIO("/dev/null", "w"))
    output = _Masking(_Output(stream.fileno(), may_drop))
    return io.TextIOWrapper(output, stream.encoding, "backslashreplace", line_buffering=True)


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
    """Masks secrets. It sees each text whole, where the file below it may get a secret in two halves."""

    def write(self, data: Any, /) -> int:
        return super().write(mask(bytes(data)))
