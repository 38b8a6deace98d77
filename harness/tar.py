"""Tar archives in memory, by which files enter and leave a container."""

import io
import tarfile
import time
from collections.abc import Mapping
from typing import IO, NamedTuple

FORGED_ARCHIVE = (tarfile.TarError, ValueError, OverflowError, LookupError, RecursionError)
"""What `tarfile` raises on headers that no tar would write."""


class File(NamedTuple):
    content: bytes
    mode: int = 0o644
    symlink: bool = False
    """If set, `content` is the link's target."""


def pack(files: Mapping[str, File], *, mtime: int | None = None) -> bytes:
    """A path that ends in a slash is a folder."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path, file in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.mode, entry.mtime = file.mode, mtime or int(time.time())
            if file.symlink:
                entry.type, entry.linkname = tarfile.SYMTYPE, file.content.decode(errors="surrogateescape")
            elif path.endswith("/"):
                entry.type = tarfile.DIRTYPE
            else:
                entry.size = len(file.content)
            archive.addfile(entry, io.BytesIO(file.content))
    return buffer.getvalue()


def cut_padding(file: IO[bytes]) -> None:
    """Cuts off the zeros that follow an archive's end mark, and rewinds the file."""
    file.seek(0)
    with tarfile.open(fileobj=file, mode="r:") as archive:
        archive.getmembers()
        file.truncate(archive.offset + 2 * tarfile.BLOCKSIZE)
    file.seek(0)


def unpack(data: bytes) -> dict[str, File]:
    """The files and symbolic links in a tar archive, in memory: nothing is written on the host."""
    files = {}
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for entry in archive:
            path = entry.name.removeprefix("./")
            if entry.issym():
                files[path] = File(entry.linkname.encode(errors="surrogateescape"), entry.mode, symlink=True)
            elif content := archive.extractfile(entry):
                files[path] = File(content.read(), entry.mode)
    return files
