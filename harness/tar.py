"""Tar archives in memory, by which files enter and leave a container."""

import io
import tarfile
import time
from collections.abc import Mapping
from typing import NamedTuple


class File(NamedTuple):
    content: bytes
    mode: int = 0o644
    symlink: bool = False
    """If set, `content` is the link's target."""


def pack(files: Mapping[str, File]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path, file in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.mode, entry.mtime = file.mode, int(time.time())
            if file.symlink:
                entry.type, entry.linkname = tarfile.SYMTYPE, file.content.decode(errors="surrogateescape")
            else:
                entry.size = len(file.content)
            archive.addfile(entry, io.BytesIO(file.content))
    return buffer.getvalue()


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
