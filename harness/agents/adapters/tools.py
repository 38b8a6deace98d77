"""The folder of programs that a command agent brings into its box."""

import hashlib
import io
import tarfile
from pathlib import Path

from harness.errors import InputError
from harness.files import digest
from harness.uploads.gather import Upload, gather

MAX_BYTES = 2**30
MAX_FILES = 500_000


def gather_tools(folder: Path) -> Upload:
    if not folder.is_dir():
        raise InputError(f"agent.tools: {folder} is not a folder")
    where = f"agent.tools: {folder}, unless you put it in the image,"
    names = [entry.name for entry in folder.glob("*")]
    return gather(folder, names, max_files=MAX_FILES, max_bytes=MAX_BYTES, where=where, programs=True)


def pack_tools(tools: Upload) -> bytes:
    """A tar archive that keeps their modes, times and links."""
    buffer = io.BytesIO()
    try:
        with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
            for name, path in tools.paths.items():
                archive.add(path, name, recursive=False)
    except OSError as error:
        raise InputError(f"agent.tools: {error.filename}: {error.strerror}") from error
    return buffer.getvalue()


def tools_digest(tools: Upload) -> str:
    entries = []
    for name, path in sorted(tools.paths.items(), key=lambda entry: entry[1]):
        if path.is_symlink():
            entries.append((name, "link", digest(str(path.readlink()))))
        elif path.is_file() and "__pycache__" not in name.split("/"):
            with path.open("rb") as file:
                kind = "program" if path.stat().st_mode & 0o100 else "file"
                entries.append((name, kind, hashlib.file_digest(file, "sha256").hexdigest()))
    return digest(entries)
