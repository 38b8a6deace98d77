"""Files and text, handled one way everywhere."""

import hashlib
import json
import os
import re
import uuid
from pathlib import Path
from typing import Any

from harness.errors import InputError

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def bundled(folder: str) -> Path:
    """`images` or `dockerfiles`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return (package / "bundled" if (package / "bundled").is_dir() else package.parent) / folder


def cache_dir() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("HARNESS_CACHE") or user_cache_path("swe-harness"))


def read_text(path: Path, max_bytes: int = 2**30) -> str:
    """A user's UTF-8 file, without its byte-order mark and with its line ends untouched."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes:,} bytes")
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save it as UTF-8") from error


def write_atomic(path: Path, content: str | bytes) -> None:
    """Readers see the old file or the new one, even if this process is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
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


def printable(text: str) -> str:
    """Untrusted text with its control characters spelled out, so a terminal or a page only shows them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
