"""Where this machine has found each local set. A run holds only its set's name, since it may be shared."""

from contextlib import suppress
from pathlib import Path

from harness.errors import InputError
from harness.files import cache_dir, digest, read_text, typed_path, write_atomic


def remember_set(name: str, spec: str) -> None:
    """Notes that the set which runs call `name` is at `spec`, if that is a path."""
    path = typed_path(spec).absolute()
    with suppress(OSError):
        if path.exists():
            write_atomic(_folder(name) / digest(str(path)), str(path).encode())


def places_of_set(name: str) -> list[str]:
    """The latest first."""
    with suppress(OSError, InputError):
        notes = sorted(_folder(name).glob("[!.]*"), key=lambda note: -note.stat().st_mtime)
        return [place for place in map(read_text, notes) if Path(place).exists()]
    return []


def _folder(name: str) -> Path:
    return cache_dir() / "sets-v1" / digest(name)
