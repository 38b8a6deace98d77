"""Carries a task's artifacts from the agent's machine to a separate verifier's. Nothing else goes with them."""

import io
import os
import posixpath
import shlex
import tarfile
from collections.abc import Callable
from itertools import dropwhile
from pathlib import PurePosixPath
from typing import NamedTuple

from harness.grading.machine.machine import OWN_SECONDS, Machine
from harness.sandbox.protocol import ExecResult
from harness.tar import FORGED_ARCHIVE
from harness.tasks.verification.outputs import Entry, Outputs, time_of
from harness.tasks.verification.reward import Artifact, ByReward

MAX_BYTES = 2**30
_ALWAYS = Artifact(path="/logs/artifacts")


class NotCarried(Exception):
    """The artifacts pass our limit of size or time, or cannot be unpacked: the work's doing, or the task's."""


class Carried(NamedTuple):
    """The artifacts on their way, by paths from the root with no slash in front."""

    entries: dict[str, Entry]
    replaced: list[str]
    """The artifacts that the agent's machine had. They take the place of the verifier's own."""


def take_artifacts(machine: Machine, task: ByReward) -> Carried:
    carried = Carried({}, [])
    for artifact in (_ALWAYS, *task.artifacts):
        path = posixpath.normpath(posixpath.join(machine.workdir, artifact.path)).lstrip("/")
        entries = _entries_at(machine, path, artifact.exclude)
        if entries is not None:
            carried.entries.update(entries)
            carried.replaced.append(path)
        if sum(len(entry.content) for entry in carried.entries.values()) > MAX_BYTES:
            raise _too_large()
    return carried


def place_artifacts(machine: Machine, carried: Carried) -> None:
    # A folder is emptied, and not removed: it may be the working folder of the verifier's services.
    clear = "".join(
        f"{{ [ ! -d {path} ] || find {path} -mindepth 1 -delete; }} && "
        for path in (shlex.quote(f"/{path}") for path in carried.replaced)
    )
    # A verifier that is not root may build there.
    folders = {path if _is_folder(carried, path) else posixpath.dirname(path) for path in carried.replaced}
    open_up = "".join(f"chmod a+rwx {shlex.quote(f'/{folder}')} && " for folder in sorted(folders) if folder)
    archive = _packed(carried.entries)
    placed = _again_if_slow(lambda: machine.extract("/", archive, before=f"{clear}:", after=f"{open_up}:"))
    if not placed.ok:
        machine.box.require_resources()
        raise NotCarried(f"could not put the artifacts in place: {placed.text[-300:].strip()}")


def _again_if_slow(command: Callable[[], ExecResult]) -> ExecResult:
    """One timeout may be the machine's doing, which a later control run would not show."""
    result = command()
    return command() if result.timed_out else result


def _is_folder(carried: Carried, path: str) -> bool:
    return path in carried.entries and carried.entries[path].kind == tarfile.DIRTYPE


def _packed(entries: dict[str, Entry]) -> bytes:
    """A tar archive, without what lies beneath a link or a file, which could land outside its artifact."""
    leaves = {name for name, entry in entries.items() if entry.kind != tarfile.DIRTYPE}
    kept = {name: entry for name, entry in entries.items() if leaves.isdisjoint(map(str, PurePosixPath(name).parents))}
    return Outputs(kept).archive()


def _entries_at(machine: Machine, path: str, exclude: tuple[str, ...]) -> dict[str, Entry] | None:
    """None if there is nothing at the path. A link at the path itself is followed."""
    # The archive is never a file there, where it would count against the agent's disk limit.
    tar = shlex.join(["tar", "-cf", "-", *(f"--exclude={pattern}" for pattern in exclude)])
    quoted = shlex.quote(f"./{path}")
    script = f"""exec 2> /dev/null; cd / && [ -e {quoted} ] || exit
if [ -d {quoted} ]; then {tar} {quoted}/.; else {tar} -h {quoted}; fi"""
    result = _again_if_slow(lambda: machine.box.exec(script, timeout=OWN_SECONDS, limit=MAX_BYTES))
    if result.truncated:
        raise _too_large()
    if result.timed_out:
        raise NotCarried(f"could not read the artifact /{path} within {OWN_SECONDS} s")
    try:
        return entries_beneath(result.output, path) if result.output else None
    except FORGED_ARCHIVE:
        return None


def entries_beneath(archive: bytes, path: str) -> dict[str, Entry]:
    """Files, folders, and links that stay inside. The agent may have replaced `tar`, so nothing else is believed."""
    found: dict[str, Entry] = {}
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as members:
        for member in members:
            name = PurePosixPath(member.name)
            if ".." in name.parts or not name.is_relative_to(path) or "\0" in member.name + member.linkname:
                continue
            linked = found.get(str(PurePosixPath(member.linkname))) if member.islnk() else None
            if member.isdir():
                kind, content = tarfile.DIRTYPE, b""
            elif member.issym() and _leads_inside(name, member.linkname, path):
                kind, content = tarfile.SYMTYPE, os.fsencode(member.linkname)
            elif linked and linked.kind == tarfile.REGTYPE:
                kind, content = tarfile.REGTYPE, linked.content
            elif member.isreg() and not member.issparse() and (file := members.extractfile(member)):
                kind, content = tarfile.REGTYPE, file.read()
            else:
                continue
            found[str(name)] = Entry(kind, content, member.mode & 0o777, time_of(member))
    return found


def _leads_inside(link: PurePosixPath, target: str, path: str) -> bool:
    # After a name, `..` may step out of another link, so only those in front can be followed on paper.
    if ".." in dropwhile("..".__eq__, PurePosixPath(target).parts):
        return False
    return PurePosixPath(posixpath.normpath("/" / link.parent / target)).is_relative_to(f"/{path}")


def _too_large() -> NotCarried:
    return NotCarried(f"its artifacts pass the limit of {MAX_BYTES:,} bytes")
