"""Where log records go: to the standard `logging`, and to the run.log of the run that they belong to.

WARNING and INFO are for the user. DEBUG tells what each trial did: run.log always has it, and the terminal with -v.
A thread knows its run and its trial from its context, so start threads with `threads.start_thread`.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from harness.files import printable, without_own_folders
from harness.redaction import redact

RUN_LOG = "run.log"
# A link must not lead the lines out of the run, nor a pipe hold the run up.
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK

_trial: ContextVar[str] = ContextVar("trial", default="")
_run_log: ContextVar["_RunLog | None"] = ContextVar("run_log", default=None)


class Logger(logging.LoggerAdapter[logging.Logger]):
    """A module's logger. Its records hold no secret, and reach run.log however a program has set up its logging."""

    def __init__(self, name: str) -> None:
        super().__init__(logging.getLogger(name))

    def log(self, level: int, msg: object, *args: object, **options: Any) -> None:
        text = str(msg) % args if args else str(msg)
        self.emit(level, time.time(), _trial.get(), text)

    def emit(self, level: int, created: float, trial: str, text: str) -> None:
        """Logs what happened at that time, here or on another machine."""
        record = self.logger.makeRecord(self.name, level, "", 0, printable(redact(text)), (), None)
        record.__dict__.update(created=created, trial=printable(redact(trial)))
        if log := _run_log.get():
            log.write(record)
        if self.isEnabledFor(level):
            self.logger.handle(record)


_log = Logger(__name__)


@contextmanager
def about_trial(name: str) -> Iterator[None]:
    """Marks what is logged within the block with the trial's name."""
    token = _trial.set(name)
    try:
        yield
    finally:
        _trial.reset(token)


@contextmanager
def sending_to(sink: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    """Gives all of the package's records to `sink`, and none to the root logger. For a process that is our own."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            sink(record)

    package, handler = logging.getLogger("harness"), Handler()
    level, propagate = package.level, package.propagate
    package.setLevel(logging.DEBUG)
    package.propagate = False
    package.addHandler(handler)
    try:
        yield
    finally:
        package.removeHandler(handler)
        package.propagate = propagate
        package.setLevel(level)


@contextmanager
def keeping_for_run_log() -> Iterator["_RunLog"]:
    """Keeps what is logged before a run's folder is open. A `run_log` within the block then begins with it."""
    log = _run_log.get() or _RunLog()
    token = _run_log.set(log)
    try:
        yield log
    finally:
        _run_log.reset(token)


@contextmanager
def run_log(folder: Path) -> Iterator[None]:
    """Appends every record to the folder's run.log, and last the exception that ends the block, if any."""
    with keeping_for_run_log() as log:
        try:
            os.close(os.open(folder / RUN_LOG, _APPEND, 0o666))
            log.file = folder / RUN_LOG
        except OSError as error:
            log.file = Path(os.devnull)
            _log.warning("%s cannot be written (%s), so this run keeps no log", folder / RUN_LOG, error.strerror)
        try:
            yield
        except BaseException as error:
            _log.debug("the run is stopped by %s", f"{type(error).__name__}: {error}".removesuffix(": "))
            raise
        finally:
            log.file = None


def as_line(record: logging.LogRecord) -> str:
    """The record with its time, level and trial. It is one line, so a quoted log cannot pass for a record."""
    when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
    text = record.getMessage()
    if trial := getattr(record, "trial", ""):
        text = f"[{trial}] {text}"
    return f"{when} {record.levelname:<7} " + " | ".join(text.splitlines())


class _RunLog:
    """Holds lines back until it has a file."""

    def __init__(self) -> None:
        self.file: Path | None = None
        self._waiting: list[str] = []
        self._writing = threading.Lock()

    def write(self, record: logging.LogRecord) -> None:
        with self._writing:
            self._waiting.append(without_own_folders(as_line(record)) + "\n")
            if not (file := self.file):
                return
            lines, self._waiting = self._waiting, []
            # A full disk must not fail the trial that was only being described.
            with suppress(OSError), os.fdopen(os.open(file, _APPEND, 0o666), "a", encoding="utf-8") as stream:
                stream.writelines(lines)
