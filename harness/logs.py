"""Where log records go: to the terminal, to a run's run.log, and from a cluster's node to its driver.

WARNING and INFO are for the user. DEBUG tells what each trial did: run.log always has it, and the terminal with -v.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from harness.files import printable, without_own_folders
from harness.redaction import redact

RUN_LOG = "run.log"
_PACKAGE = logging.getLogger("harness")
_trial: ContextVar[str] = ContextVar("trial", default="")

Sink = Callable[[logging.LogRecord], None]


class _Handler(logging.Handler):
    def __init__(self, sink: Sink) -> None:
        super().__init__()
        self._sink = sink

    def emit(self, record: logging.LogRecord) -> None:
        record.__dict__.setdefault("trial", _trial.get())
        # A full disk must not fail the trial that was only being described.
        with suppress(OSError):
            self._sink(record)


@contextmanager
def about_trial(name: str) -> Iterator[None]:
    """Marks what this thread logs within the block with the trial's name."""
    token = _trial.set(name)
    try:
        yield
    finally:
        _trial.reset(token)


@contextmanager
def sending_to(sink: Sink) -> Iterator[None]:
    """Gives `sink` each of the package's records, of every level and from every thread."""
    _enable_every_level()
    handler = _Handler(sink)
    _PACKAGE.addHandler(handler)
    try:
        yield
    finally:
        _PACKAGE.removeHandler(handler)


@contextmanager
def run_log(folder: Path) -> Iterator[None]:
    """Appends every record to the folder's run.log."""

    def append(record: logging.LogRecord) -> None:
        with (folder / RUN_LOG).open("a", encoding="utf-8") as file:
            file.write(without_own_folders(as_line(record)) + "\n")

    with sending_to(append):
        yield


def message(record: logging.LogRecord) -> str:
    """The record's text, with no secret and no control character."""
    return printable(redact(record.getMessage()))


def as_line(record: logging.LogRecord) -> str:
    """The record with its time, level and trial. It is one line, so a quoted log cannot pass for a record."""
    when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
    trial = getattr(record, "trial", "")
    text = " | ".join(message(record).splitlines())
    return f"{when} {record.levelname:<7} " + (f"[{printable(trial)}] {text}" if trial else text)


@cache
def _enable_every_level() -> None:
    """A program that imports the package still gets only the levels that it asked for."""
    root, asked = logging.getLogger(), _PACKAGE.level

    def pass_on(record: logging.LogRecord) -> None:
        if root.handlers and record.levelno >= (asked or root.level):
            root.handle(record)

    _PACKAGE.setLevel(logging.DEBUG)
    _PACKAGE.propagate = False
    _PACKAGE.addHandler(_Handler(pass_on))
