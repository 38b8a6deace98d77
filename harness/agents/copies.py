"""Other versions of the project's code in the image: installed, built, vendored, packed or compiled."""

import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.agents.answer import Edit
from harness.agents.survey import ARCHIVES, MAX_FILE_BYTES, importable

_VENDORED = re.compile(r"/_*(vendor(ed)?|extern(als?)?|third_?party)/")
_RELEASE = re.compile(r"[-_](?:v?\d|main|master)|\.")
_UNREADABLE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError, RuntimeError)


@dataclass(frozen=True)
class Originals:
    """The files that the fix and its tests change, as the agent will find them."""

    edits: list[Edit]
    texts: Mapping[str, str]

    def named_like(self, path: str) -> list[Edit]:
        return [edit for edit in self.edits if path.rpartition("/")[2] == edit.path.rpartition("/")[2]]

    def later_version(self, path: str, content: bytes) -> Edit | None:
        text = content.decode(errors="replace")
        return next((edit for edit in self.named_like(path) if edit.shows_in(text, self.texts[edit.path])), None)

    def packed_in(self, archive: bytes) -> bool | None:
        """None if the archive cannot be opened."""
        try:
            return any(self.later_version(name, content) for name, content in self._members(io.BytesIO(archive)))
        except _UNREADABLE:
            return None

    def _members(self, archive: io.BytesIO) -> Iterator[tuple[str, bytes]]:
        if archive.getvalue().startswith(b"PK"):
            with zipfile.ZipFile(archive) as zipped:
                for entry in zipped.infolist():
                    if self.named_like(entry.filename) and entry.file_size <= MAX_FILE_BYTES:
                        yield entry.filename, zipped.read(entry)
            return
        with tarfile.open(fileobj=archive) as tarred:
            for member in tarred:
                wanted = member.isfile() and self.named_like(member.name) and member.size <= MAX_FILE_BYTES
                if wanted and (content := tarred.extractfile(member)):
                    yield member.name, content.read()


def is_stale(bytecode: bytes, source: bytes) -> bool:
    """Python notes the source's size in the header, in a place that moved with version 3.7."""
    size = len(source).to_bytes(4, "little")
    by_hash = bytecode[4:8] in (b"\1\0\0\0", b"\3\0\0\0")
    return not by_hash and size not in (bytecode[8:12], bytecode[12:16])


def is_vendored(path: str) -> bool:
    return bool(_VENDORED.search(path))


def is_named_after(path: str, projects: set[str]) -> bool:
    """`django-3.2.tar.gz` is named after Django; `django_extensions-1.0.whl` is not."""
    return _dashed(_RELEASE.split(path.rpartition("/")[2])[0]) in map(_dashed, projects)


def _dashed(name: str) -> str:
    return name.lower().replace("_", "-")


def is_archive(path: str) -> bool:
    return path.endswith(ARCHIVES)


def package_of(copy: str, original: str) -> tuple[str, str] | None:
    """The top folder of the copy, and the folder of the repository that it stands for."""
    whole = PurePosixPath(original).parts
    for parts in (whole, importable(original)):
        if copy.endswith("/" + "/".join(parts)):
            below = len(parts) - 1
            return str(PurePosixPath(*PurePosixPath(copy).parts[: -below or None])), "/".join(whole[: -below or None])
    return None
