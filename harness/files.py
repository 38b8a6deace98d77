"""Files and text, handled one way everywhere."""

import hashlib
import json
import os
import re
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader, FileIO
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from harness.errors import InfraError, InputError
from harness.redaction import mask

# An id becomes a folder name, so it can be neither a path nor a hidden file.
ID_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.+@=-]{0,199}$"
CHUNK_BYTES = 2**20
_SPOOL_BYTES = 2**25
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def bundled(folder: str) -> Path:
    """The folder `images` or `dockerfiles`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    if (package / "bundled").is_dir():
        return package / "bundled" / folder
    return package.parent / folder


def cache_dir() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("HARNESS_CACHE") or user_cache_path("swe-harness"))


def read_text(path: Path, max_bytes: int = 2**30) -> str:
    """A user's UTF-8 file, without its byte-order mark and with its line ends untouched. It may be a pipe."""
    with reading(path) as stream:
        return decoded(read_rest(stream, max_bytes, str(path)), path)


@contextmanager
def reading(path: Path) -> Iterator[BufferedReader]:
    """A user's file, open. A failure to read it becomes an InputError."""
    try:
        with path.open("rb") as stream:
            is_device = path.is_char_device() or path.is_block_device()
            if is_device and not stream.isatty() and stream.peek(1):
                raise InputError(f"{path}: a device, not a file")
            yield stream
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except MemoryError as error:
        raise InputError(f"{path}: too large for the memory that this process may use") from error


def read_rest(stream: BufferedReader, max_bytes: int, where: str) -> bytes:
    """All that is left of the stream. A plain file that passes the limit is refused unread."""
    if not _is_plain_file(stream):
        return _spooled(iter(lambda: stream.read(CHUNK_BYTES), b""), max_bytes, where)
    _check_size(os.fstat(stream.fileno()).st_size - stream.tell(), max_bytes, where)
    return stream.read()


def read_line(stream: BufferedReader, max_bytes: int, where: str) -> bytes:
    """The next line of text. It is measured before it is held."""
    if not _is_plain_file(stream):
        return _spooled(_line_in_pieces(stream, where), max_bytes, f"{where}: a line")
    start = stream.tell()
    for _ in _line_in_pieces(stream, where):
        _check_size(stream.tell() - start, max_bytes, f"{where}: a line")
    stream.seek(start)
    return stream.readline()


def decoded(data: bytes, path: Path, line: int = 1) -> str:
    """The data as UTF-8 text. `line` is where it starts in the file, for the message if it is not."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        raise InputError(f"{path}:{line}: not UTF-8 text; save it as UTF-8") from error


def write_atomic(path: Path, content: str | bytes) -> None:
    """Writes so that readers see the old file or the new one, even after a kill. Text has its secrets masked."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(mask(content.encode(errors="backslashreplace")) if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_atomic(path, json.dumps(value, indent=2) + "\n")


def write_checked(path: Path, content: bytes) -> None:
    """Writes a cache's entry, with its checksum in front."""
    write_atomic(path, hashlib.sha256(content).digest() + content)


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` wrote. None if it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:32], stored[32:]
    return content if hashlib.sha256(content).digest() == checksum else None


def digest(*parts: Any) -> str:
    """A content hash of bytes and JSON values."""
    total = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode()
        total.update(len(data).to_bytes(8) + data)
    return total.hexdigest()


def shown_path(path: Path) -> str:
    """A path fit to be stored or shared: from the current folder if it lies there, or else its last two parts."""
    if not path.is_absolute():
        return str(path)
    here = Path.cwd()
    if path.is_relative_to(here) and here.name:
        return str(path.relative_to(here))
    return "/".join(("...", *path.parts[1:][-2:]))


def without_own_folders(text: str, also: Iterable[Path] = ()) -> str:
    """The text without the host's folders, which tell of the user and the machine."""
    folders = {str(Path.cwd()): ".", sys.prefix: "...", sys.base_prefix: "...", str(Path(__file__).parents[1]): "..."}
    folders = dict.fromkeys(map(str, also), "...") | folders | {str(Path.home()): "~"}
    for folder, short in sorted(folders.items(), key=lambda pair: -len(pair[0])):
        if folder != "/":
            # In JSON, a path at the start of a line follows the n of an escape.
            text = re.sub(rf"(?:(?<![\w./\\-])|(?<=\\[nt])|(?<=file://)){re.escape(folder)}(?![\w-]|\.\w)", short, text)
    return text


def printable(text: str) -> str:
    """Untrusted text with its control characters spelled out, so a terminal or a page only shows them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def natural_order(name: str) -> list[str | int]:
    """A key that sorts sample-2 before sample-10."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def nul_joined(items: Iterable[str]) -> bytes:
    return b"".join(item.encode(errors="surrogateescape") + b"\0" for item in items)


def nul_split(output: bytes) -> list[str]:
    return output.decode(errors="surrogateescape").split("\0")[:-1]


def _line_in_pieces(stream: BufferedReader, where: str) -> Iterator[bytes]:
    while piece := stream.readline(CHUNK_BYTES):
        if b"\0" in piece:
            raise InputError(f"{where}: not UTF-8 text, as it holds a NUL byte; save it as UTF-8")
        yield piece
        if piece.endswith(b"\n"):
            return


def _is_plain_file(stream: BufferedReader) -> bool:
    return isinstance(stream.raw, FileIO) and stat.S_ISREG(os.fstat(stream.fileno()).st_mode)


def _spooled(chunks: Iterable[bytes], max_bytes: int, where: str) -> bytes:
    """Joins content that can be read only once. It waits on disk, so too much is refused in little memory."""
    with SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        for chunk in chunks:
            _check_size(spool.tell() + len(chunk), max_bytes, where)
            try:
                spool.write(chunk)
            except OSError as error:
                raise InfraError(f"{where}: cannot be kept in the temporary folder: {error.strerror}") from error
        spool.seek(0)
        return spool.read()


def _check_size(size: int, max_bytes: int, where: str) -> None:
    if size > max_bytes:
        raise InputError(f"{where}: larger than the limit of {max_bytes:,} bytes")


def typed_path(text: str) -> Path:
    """The path that a user typed, which need not exist. No shell expands the ~ of `SET=~/tasks.jsonl`."""
    if not text.strip() or "\0" in text:
        raise InputError(f"{text[:200]!r} names no file")
    try:
        path = Path(text).expanduser()
        path.exists()
    except (OSError, RuntimeError) as error:
        raise InputError(f"{text[:200]}: {getattr(error, 'strerror', None) or error}") from error
    return path
