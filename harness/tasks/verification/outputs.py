"""What an agent left in an eval's workspace, as the difference from its inputs."""

import io
import os
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from harness.redaction import mask
from harness.tar import FORGED_ARCHIVE, File
from harness.tasks.text_diff import file_diff

MAX_BYTES = 2**29
MAX_ENTRIES = 200_000
ROOT = "."
_LATEST_TIME = 2**33
_LARGEST_DIFFED = 2**22
_KINDS = (tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE)
_TOOL_FOLDERS = {".git", "node_modules", "__pycache__", "site-packages"}
_OF_AN_ENVIRONMENT = {"bin", "include", "lib", "lib64", "share"}


class Entry(NamedTuple):
    """A file, folder, link or pipe."""

    kind: bytes
    """As `tarfile` names it."""
    content: bytes = b""
    """For a link, its target."""
    mode: int = 0o644
    mtime: float = 0
    owner: tuple[int, int] = (0, 0)


class ChangedFile(NamedTuple):
    path: str
    old: File | None
    new: File | None


@dataclass(frozen=True)
class Outputs:
    entries: Mapping[str, Entry] = field(default_factory=dict, repr=False)
    """Every folder, and all else that is new or was touched, by its path in the workspace. Parents come first."""
    removed: tuple[str, ...] = ()
    """The paths that are gone, or hold another kind of thing now."""

    @classmethod
    def from_archive(cls, archive: bytes, removed: tuple[str, ...] = ()) -> Self:
        """Reads a tar archive that the agent may have forged. Raises ValueError if it could reach past its folder."""
        entries: dict[str, Entry] = {}
        try:
            with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as members:
                for member in members:
                    path = member.name.removeprefix("./")
                    _require_inside(path, member, entries)
                    entries[path] = _entry(members, member)
        except FORGED_ARCHIVE as error:
            raise ValueError(str(error)) from error
        return cls(entries, removed)

    def archive(self) -> bytes:
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT) as archive:
            for path, entry in self.entries.items():
                member = tarfile.TarInfo(path)
                member.type, member.mode, member.mtime = entry.kind, entry.mode, entry.mtime
                member.uid, member.gid = entry.owner
                if member.isfile():
                    member.size = len(entry.content)
                else:
                    member.linkname = os.fsdecode(entry.content)
                archive.addfile(member, io.BytesIO(entry.content))
        return buffer.getvalue()

    def masked(self) -> Self:
        """As it may be stored: with the user's secrets starred out."""
        masked = {_masked(path): entry._replace(content=mask(entry.content)) for path, entry in self.entries.items()}
        return type(self)(masked, self.removed)

    @cached_property
    def files(self) -> dict[str, File]:
        """Its files and symbolic links."""
        files: dict[str, File] = {}
        for path, entry in self.entries.items():
            if entry.kind == tarfile.LNKTYPE and (target := files.get(os.fsdecode(entry.content))):
                files[path] = target
            elif entry.kind in (tarfile.REGTYPE, tarfile.SYMTYPE):
                files[path] = File(entry.content, entry.mode, symlink=entry.kind == tarfile.SYMTYPE)
        return files

    def changes(self, inputs: Mapping[str, File]) -> Iterator[ChangedFile]:
        """The files that differ from the inputs, by name."""
        for path in sorted({*self.files, *self.removed}):
            old, new = inputs.get(path), self.files.get(path)
            if old != new:
                yield ChangedFile(path, old, new)

    def diff(self, inputs: Mapping[str, File]) -> bytes:
        """The changes, for people to read. It only names binary and very long files, and leaves out what tools keep."""
        parts = []
        for path, old, new in self.changes(inputs):
            if not self.tool_folder(path):
                is_short = all(len(file.content) <= _LARGEST_DIFFED for file in (old, new) if file)
                parts.append(file_diff(path, old, new, as_text=is_short))
        return b"".join(parts)

    def tool_folder(self, path: str) -> str | None:
        """The outermost folder above the path that holds installed packages, a cache or git's history."""
        folder = ""
        for name in path.split("/")[:-1]:
            # People make a virtual environment in a folder that also holds their code.
            is_installed = name in _OF_AN_ENVIRONMENT and f"{folder}pyvenv.cfg" in self.entries
            folder += f"{name}/"
            is_a_cache = f"{folder}CACHEDIR.TAG" in self.entries and f"{folder}pyvenv.cfg" not in self.entries
            if name in _TOOL_FOLDERS or is_installed or is_a_cache:
                return folder
        return None


def time_of(member: tarfile.TarInfo) -> float:
    """A forged header may hold a time that cannot be written again, such as NaN."""
    return member.mtime if abs(member.mtime) < _LATEST_TIME else 0


def _require_inside(path: str, member: tarfile.TarInfo, earlier: Mapping[str, Entry]) -> None:
    parent, _, name = path.rpartition("/")
    folder = earlier.get(parent or ROOT)
    is_in_a_folder = folder and folder.kind == tarfile.DIRTYPE and name not in ("", ".", "..") and path[0] != "/"
    is_root = path == ROOT and member.isdir()
    if not (is_root or is_in_a_folder) or path in earlier or "\0" in path + member.linkname:
        raise ValueError(f"{path[:200]!r} lies outside the workspace, or is listed twice")
    if member.islnk() and member.linkname.removeprefix("./") not in earlier:
        raise ValueError(f"{path[:200]!r} is a hard link to something outside the workspace")
    if member.type not in _KINDS or member.sparse is not None or len(earlier) >= MAX_ENTRIES:
        raise ValueError(f"{path[:200]!r} is of a kind that is not kept, or is one entry too many")


def _entry(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Entry:
    content = os.fsencode(member.linkname.removeprefix("./") if member.islnk() else member.linkname)
    if member.isfile() and (stream := archive.extractfile(member)):
        content = stream.read()
    return Entry(member.type, content, member.mode, time_of(member), (member.uid, member.gid))


def _masked(path: str) -> str:
    return os.fsdecode(mask(os.fsencode(path)))
