"""The witness's orders, and its line to the harness.

A record goes straight to the test command's output, between two secret marks. Once it is written, nothing in the
container can take it back.
"""

import sys
from posix import O_APPEND, O_CREAT, O_RDONLY, O_WRONLY, close, fstat, getpid, open, read, rename, unlink, write

from .sealed import TYPE_CHECKING, seal

if TYPE_CHECKING:
    from typing import Any

seal(globals())

SEPARATOR = "\x1f"
HAS_AUDIT_HOOKS = hasattr(sys, "addaudithook")
_MAX_FIELD = 1000
_MAX_RECORD = 4000  # a pipe keeps a write of this size in one piece
_MAX_ACTS = 200

orders: "dict[str, Any]" = {}
_done: "set[str]" = set()
_acts: "dict[tuple[str, str], str]" = {}


def take_orders(path: str) -> None:
    """The file holds a literal, then the process whose output is the test command's. Raises OSError."""
    literal, _, process = read_file(path).strip().rpartition(b"\n")
    file = open(path, O_RDONLY)
    times = fstat(file)
    close(file)
    orders.update(container_began=times.st_mtime_ns, tests_began=times.st_ctime_ns, path=path, process=int(process))
    orders.update(eval(literal, {}))
    if not HAS_AUDIT_HOOKS:
        withdraw_mark()  # nothing here could keep the patch from reading it


def withdraw_mark() -> None:
    """Processes that start from now on get the spare mark, which the patch may learn, and which counts for less."""
    if orders["mark"] == orders["spare_mark"] or "withdrawn" in _done:
        return
    _done.add("withdrawn")
    draft = "{}.{}".format(orders["path"], getpid())
    try:
        file = open(draft, O_WRONLY | O_CREAT, 0o644)
        write(file, "{!a}\n{}".format(dict(orders, mark=orders["spare_mark"]), orders["process"]).encode())
        close(file)
        rename(draft, orders["path"])
    except OSError:
        try:
            unlink(orders["path"])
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
        line = open("/proc/{}/fd/1".format(orders["process"]), O_WRONLY | O_APPEND)
    except OSError:
        return
    try:
        write(line, orders["mark"] + record + orders["mark"])
    finally:
        close(line)


def send_once(kind: str) -> None:
    if kind not in _done:
        _done.add(kind)
        send(kind)


def report(kind: str, subject: str, detail: str) -> None:
    """An act that casts doubt on the whole run, unless the gold patch's run has one of this kind and subject."""
    if (kind, subject) not in _acts and len(_acts) < _MAX_ACTS:
        _acts[kind, subject] = detail
        send("act", kind, subject, detail)


def sign_off() -> None:
    # The first copies may have been lost in a flood of output.
    for (kind, subject), detail in list(_acts.items()):
        send("act", kind, subject, detail)
    send("end")
