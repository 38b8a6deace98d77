"""A folder of a task's own files, such as its tests. It stays on disk until a container needs it."""

import codecs
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pathspec import GitIgnoreSpec
from pydantic import BaseModel, ConfigDict, Field

from harness.errors import InputError
from harness.files import digest, read_text
from harness.tar import File

MAX_FILES, MAX_BYTES = 100_000, 2**30
_IGNORE_FILE = ".harborignore"


class TaskFolder(BaseModel):
    model_config = ConfigDict(frozen=True)

    path: Path = Field(exclude=True)
    """No part of any hash, which is the same wherever the set lies."""
    content: str

    @classmethod
    def of(cls, path: Path) -> Self:
        listed: list[tuple[str, str, int]] = []
        size = 0
        for name, file in _walk(path):
            size += file.lstat().st_size
            if len(listed) >= MAX_FILES or size > MAX_BYTES:
                raise InputError(f"{path.name}/ may have at most {MAX_FILES:,} files and {MAX_BYTES:,} bytes")
            listed.append(_entry(name, _read(file)))
        return cls(path=path, content=digest(sorted(listed)))

    def files(self) -> dict[str, File]:
        """Raises InputError if they are no longer those that the run describes."""
        files = {name: _read(file) for name, file in _walk(self.path)}
        if digest(sorted(_entry(name, file) for name, file in files.items())) != self.content:
            raise InputError(f"{self.path} has changed since the run began")
        return files


def _walk(
    folder: Path, prefix: str = "", rules: tuple[tuple[str, GitIgnoreSpec], ...] = ()
) -> Iterator[tuple[str, Path]]:
    """Its files, links and empty folders, less the ignored. No link is followed, so none brings in the host's files."""
    if (folder / _IGNORE_FILE).is_file():
        try:
            rules = (*rules, (prefix, GitIgnoreSpec.from_lines(read_text(folder / _IGNORE_FILE, 2**20).splitlines())))
        except ValueError as error:
            raise InputError(f"{folder / _IGNORE_FILE}: not a list of patterns") from error
    for path in sorted(folder.iterdir()):
        is_folder, name = path.is_dir() and not path.is_symlink(), prefix + path.name
        matches = (spec.check_file(name.removeprefix(at) + "/" * is_folder).include for at, spec in reversed(rules))
        if path.name == _IGNORE_FILE or next((match for match in matches if match is not None), False):
            continue
        if is_folder and not any(path.iterdir()):
            yield f"{name}/", path
        elif is_folder:
            yield from _walk(path, f"{name}/", rules)
        elif path.is_symlink() or path.is_file():
            yield name, path


def _read(path: Path) -> File:
    if path.is_symlink():
        return File(os.fsencode(path.readlink()), 0o777, symlink=True)
    if path.is_dir():
        return File(b"", 0o755)
    content = path.read_bytes()
    if path.suffix == ".sh" and content.startswith(codecs.BOM_UTF8 + b"#!"):
        content = content.removeprefix(codecs.BOM_UTF8)
    return File(content, 0o755 if path.stat().st_mode & 0o100 else 0o644)


def _entry(name: str, file: File) -> tuple[str, str, int]:
    return name, hashlib.sha256(file.content).hexdigest(), file.mode
