"""Where log records go: to the terminal, to a run's run.log, and from a cluster's node to its driver.

WARNING and INFO are for the user. DEBUG tells what each trial did: run.log always has it, and the terminal with -v.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from harness.files import printable, without_own_folders
from harness.redaction import redact

RUN_LOG = "run.log"
Sink = Callable[[logging.LogRecord], None]

_PACKAGE = logging.getLogger("harness")
_log = logging.getLogger(__name__)
_trial: ContextVar[str] = ContextVar("trial", default="")
_run_log: ContextVar["_RunLog | None"] = ContextVar("run_log", default=None)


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
    _router.add(sink)
    try:
        yield
    finally:
        _router.remove(sink)


@contextmanager
def keeping_for_run_log() -> Iterator["_RunLog"]:
    """Keeps what is logged before a run's folder is open. A `run_log` within the block then begins with it."""
    if log := _run_log.get():
        yield log
        return
    log = _RunLog()
    token = _run_log.set(log)
    try:
        with sending_to(log.write):
            yield log
    finally:
        _run_log.reset(token)


@contextmanager
def run_log(folder: Path) -> Iterator[None]:
    """Appends every record to the folder's run.log, and last the exception that ends the block, if any."""
    with keeping_for_run_log() as log:
        log.file = folder / RUN_LOG
        try:
            yield
        except BaseException as error:
            _log.debug("the run is stopped by %s", f"{type(error).__name__}: {error}".removesuffix(": "))
            raise
        finally:
            log.file = None


def message(record: logging.LogRecord) -> str:
    """The record's text, with no secret and no control character."""
    return printable(redact(record.getMessage()))


def as_line(record: logging.LogRecord) -> str:
    """The record with its time, level and trial. It is one line, so a quoted log cannot pass for a record."""
    when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
    text = message(record)
    if trial := getattr(record, "trial", ""):
        text = f"[{printable(trial)}] {text}"
    return f"{when} {record.levelname:<7} " + " | ".join(text.splitlines())


class _RunLog:
    """Holds lines back until it has a file."""

    def __init__(self) -> None:
        self.file: Path | None = None
        self._waiting: list[str] = []

    def write(self, record: logging.LogRecord) -> None:
        self._waiting.append(without_own_folders(as_line(record)) + "\n")
        if file := self.file:
            lines, self._waiting = self._waiting, []
            with file.open("a", encoding="utf-8") as stream:
                stream.writelines(lines)


class _Router(logging.Handler):
    """Hands records to the sinks.

    They want every level, but a program that imports the package must get only the levels that it asked for. So while
    there is a sink, that program's settings for the package's logger live on a stand-in.
    """

    def __init__(self) -> None:
        super().__init__()
        self._sinks: list[Sink] = []
        self._changing = threading.Lock()
        self._stand_in = logging.Logger(_PACKAGE.name)
        self._stand_in.parent = _PACKAGE.parent

    def add(self, sink: Sink) -> None:
        with self._changing:
            if not self._sinks:
                _configure(self._stand_in, _PACKAGE.level, _PACKAGE.handlers, _PACKAGE.propagate)
                _configure(_PACKAGE, logging.DEBUG, [self], propagate=False)
            self._sinks.append(sink)

    def remove(self, sink: Sink) -> None:
        with self._changing:
            self._sinks.remove(sink)
            if not self._sinks:
                added = [handler for handler in _PACKAGE.handlers if handler is not self]
                _configure(_PACKAGE, self._stand_in.level, self._stand_in.handlers + added, self._stand_in.propagate)

    def emit(self, record: logging.LogRecord) -> None:
        record.__dict__.setdefault("trial", _trial.get())
        for sink in list(self._sinks):
            try:
                sink(record)
            except OSError:
                pass  # a full disk must not fail the trial that was only being described
            except Exception:  # noqa: BLE001 - nor may anything else
                self.handleError(record)
        if self._stand_in.hasHandlers() and record.levelno >= self._stand_in.getEffectiveLevel():
            self._stand_in.handle(record)


def _configure(logger: logging.Logger, level: int, handlers: list[logging.Handler], propagate: bool) -> None:
    logger.handlers, logger.propagate = handlers, propagate
    logger.setLevel(level)


_router = _Router()
