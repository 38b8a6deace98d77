"""Reads the config that the harness left, and sends records back.

A record goes straight to the test command's output, between two secret marks. Once it is written, nothing in the
container can take it back.
"""

import sys
from posix import O_APPEND, O_CREAT, O_RDONLY, O_WRONLY, close, fstat, getpid, open, read, rename, unlink, write

from .isolation import TYPE_CHECKING, pin_builtins

if TYPE_CHECKING:
    from typing import Any

pin_builtins(globals())

SEPARATOR = "\x1f"
HAS_AUDIT_HOOKS = hasattr(sys, "addaudithook")
_MAX_FIELD = 1000
_MAX_RECORD = 4000  # a pipe keeps a write of this size in one piece
_MAX_VIOLATIONS = 200

config: "dict[str, Any]" = {}
_done: "set[str]" = set()
_violations: "dict[tuple[str, str], str]" = {}


def load_config(path: str) -> None:
    """Fills `config` from a file that holds a dict's literal, then the test command's process id. Raises OSError."""
    literal, _, process = read_file(path).strip().rpartition(b"\n")
    file = open(path, O_RDONLY)
    times = fstat(file)
    close(file)
    config.update(container_began=times.st_mtime_ns, tests_began=times.st_ctime_ns, path=path, process=int(process))
    config.update(eval(literal, {}))
    if not HAS_AUDIT_HOOKS:
        switch_to_spare_mark()  # nothing here could keep the patch from reading it


def switch_to_spare_mark() -> None:
    """Processes that start from now on get the spare mark, which the patch may learn, and which counts for less."""
    if config["mark"] == config["spare_mark"] or "withdrawn" in _done:
        return
    _done.add("withdrawn")
    draft = "{}.{}".format(config["path"], getpid())
    try:
        file = open(draft, O_WRONLY | O_CREAT, 0o644)
        write(file, "{!a}\n{}".format(dict(config, mark=config["spare_mark"]), config["process"]).encode())
        close(file)
        rename(draft, config["path"])
    except OSError:
        try:
            unlink(config["path"])
        except OSError:
            return


def read_file(path: str) -> bytes:
    file = open(path, O_RDONLY)
    try:
        return read(file, fstat(file).st_size)
    finally:
        close(file)


def send(kind: str, *fields: str) -> None:
    text = SEPARATOR.join(field[:_MAX_FIELD].replace(SEPARATOR, " ") for field in (kind, str(getpid()), *fields))
    record = text.encode(errors="backslashreplace")[:_MAX_RECORD]
    try:
        # Opened each time, since tests close, count and redirect descriptors.
        output = open("/proc/{}/fd/1".format(config["process"]), O_WRONLY | O_APPEND)
    except OSError:
        return
    try:
        write(output, config["mark"] + record + config["mark"])
    finally:
        close(output)


def send_once(kind: str) -> None:
    if kind not in _done:
        _done.add(kind)
        send(kind)


def report(kind: str, subject: str, detail: str) -> None:
    """Sends a violation. It counts against the whole run, unless the gold patch has one of this kind and subject."""
    if (kind, subject) not in _violations and len(_violations) < _MAX_VIOLATIONS:
        _violations[kind, subject] = detail
        send("violation", kind, subject, detail)


def finish() -> None:
    # The first copies may have been lost in a flood of output.
    for (kind, subject), detail in list(_violations.items()):
        send("violation", kind, subject, detail)
    send("end")
