"""Archives, opened in memory. Their first bytes tell their format, since a cache keeps them under any name."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any

MAX_ARCHIVE_BYTES = 2**27
MAX_UNPACKED_BYTES = 2**29
"""Of all its layers together."""
MAX_FILES = 200_000
MAX_LAYERS = 6
"""A .tar.gz is two."""

_ZIPS = (".whl", ".egg", ".zip", ".jar", ".war", ".pyz", ".pex")
_TARS = [f".tar.{suffix}" for suffix in ("gz", "bz2", "xz", "zst", "lzma", "lz4", "lz", "br", "Z")]
ARCHIVES = (*_ZIPS, *_TARS, ".tar", ".tgz", ".tbz2", ".txz", ".crate", ".conda", ".gem", ".7z", ".rar")
ZIP, TAR, PARQUET = b"PK\3\4", b"ustar", b"PAR1"


def _open_zstd(stream: io.BytesIO) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(stream, "zstd")


_COMPRESSED: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstd,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
_NOT_OPENED = {
    b"7z\xbc\xaf": "7z",
    b"Rar!\x1a": "RAR",
    b"\x04\x22\x4d\x18": "LZ4",
    b"LZIP\x01": "lzip",
    b"!<arch>\ndebian": "deb",
    b"\xed\xab\xee\xdb": "RPM",
    b"cc=4,": "pip's cache",
    b"# v2 git bundle": "git",
    b"# v3 git bundle": "git",
    b"PACK\0\0\0\2": "git",
}
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
STARTS = (ZIP, PARQUET, *_UTF_16, *_COMPRESSED, *_NOT_OPENED)
_GIT_OBJECT = re.compile(r"(^|/)objects/[0-9a-f]{2}/[0-9a-f]{38,62}$")
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error)


class Unsearchable(Exception):
    """A file whose content cannot be searched. The message says why, worded to follow the file's name."""


def contents(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """Every plain file in an archive, under a path that starts with `name`. For a plain file that is itself."""
    try:
        yield from _Unpacker().open(name, content, 0)
    except (*_DAMAGED, OSError, EOFError, RuntimeError, ValueError) as error:
        raise Unsearchable("is a damaged or encrypted archive") from error


def require_small(size: int) -> None:
    if size > MAX_ARCHIVE_BYTES:
        raise Unsearchable(f"is an archive of more than {MAX_ARCHIVE_BYTES:,} bytes")


class _Unpacker:
    def __init__(self) -> None:
        self._bytes_left, self._files_left = MAX_UNPACKED_BYTES, MAX_FILES

    def open(self, name: str, content: bytes, layers: int) -> Iterator[tuple[str, bytes]]:
        members = _members(name, content)
        if members is None:
            yield name, content
            return
        if not layers:
            require_small(len(content))
        if layers == MAX_LAYERS:
            raise Unsearchable(f"is packed in more than {MAX_LAYERS} layers")
        for path, stream in members:
            yield from self.open(path, self._read(stream), layers + 1)

    def _read(self, stream: Any) -> bytes:
        buffer = io.BytesIO()
        self._files_left -= 1
        while self._bytes_left >= 0 and (chunk := stream.read(2**20)):
            self._bytes_left -= buffer.write(chunk)
        if self._bytes_left < 0 or self._files_left < 0:
            raise Unsearchable(f"unpacks to more than {MAX_UNPACKED_BYTES:,} bytes or {MAX_FILES:,} files")
        return buffer.getvalue()


def _members(name: str, content: bytes) -> Iterator[tuple[str, Any]] | None:
    """The name and the stream of each file in an archive. None for a plain file."""
    # A tar starts with a file's name, which may read like any other format's mark.
    if content[257:263] in (TAR + b"\0", TAR + b" ") and b"\0" in content[:257]:
        return _tarred(name, content)
    if content.startswith(ZIP) or (content.startswith(b"#!") and ZIP in content[:256]):
        return _zipped(name, content)
    for start, unpack in _COMPRESSED.items():
        if content.startswith(start):
            return iter([(re.sub(r"\.(gz|bz2|xz|zst)$", "", name), unpack(io.BytesIO(content)))])
    if content.startswith(_UTF_16):
        return iter([(name, io.BytesIO(content.decode("utf-16", "replace").encode()))])
    for start, kind in _NOT_OPENED.items():
        if content.startswith(start):
            raise Unsearchable(f"is packed in a format that is not searched ({kind})")
    if _GIT_OBJECT.search(name):
        raise Unsearchable("holds git's objects")
    if content.startswith(PARQUET) and b"instance_id" in content:
        raise Unsearchable("holds a table of tasks")
    if name.endswith(ARCHIVES) and b"\0" in content.strip(b"\0") and not content.startswith(b"PK\5\6"):
        raise Unsearchable("is packed in a format that is not searched")
    return None


def _zipped(name: str, content: bytes) -> Iterator[tuple[str, Any]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for entry in archive.infolist():
            if not entry.is_dir():
                with archive.open(entry) as stream:
                    yield f"{name}/{entry.filename}", stream


def _tarred(name: str, content: bytes) -> Iterator[tuple[str, Any]]:
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:", ignore_zeros=True) as archive:
        for entry in archive:
            if entry.isfile():
                yield f"{name}/{entry.name}", archive.extractfile(entry)
