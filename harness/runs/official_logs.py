"""Reads the log folders that the official harness leaves: RUN_ID/MODEL/INSTANCE/test_output.txt and its neighbours."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.errors import InputError
from harness.grading.evidence import Ending, Evidence, Facts, from_official_log
from harness.runs.result import LOG_FILE, PATCH_FILE, REPORT_FILE

MAX_FILE_BYTES = 2**30
_HARNESS_LOG = "run_instance.log"


def read_stored(path: Path) -> bytes | None:
    if not path.is_file():
        return None
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES:,} bytes")
    return path.read_bytes()


@dataclass(frozen=True)
class LogFolder:
    path: Path
    arm: str

    @property
    def instance_id(self) -> str:
        return self.path.name

    def patch(self) -> bytes | None:
        return read_stored(self.path / PATCH_FILE)

    def evidence(self) -> Evidence | None:
        """None where the official harness failed before it reached the patch."""
        if (log := read_stored(self.path / LOG_FILE)) is not None:
            return from_official_log(log)
        account = read_stored(self.path / _HARNESS_LOG) or b""
        return Evidence(Facts(ending=Ending.PATCH_FAILED), account) if b">>>>> Patch Apply Failed" in account else None

    def was_resolved(self) -> bool:
        """The official harness writes no report for a trial that ends in an error, and does not count it."""
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            return json.loads(read_stored(self.path / REPORT_FILE) or b"")[self.instance_id]["resolved"] is True
        return False


def find_logs(root: Path) -> Iterator[LogFolder]:
    """An arm is named after the folders between `root` and its instances."""
    root = root.resolve()
    for folder, subfolders, files in os.walk(root):
        subfolders.sort()
        if {LOG_FILE, _HARNESS_LOG}.intersection(files):
            path = Path(folder)
            yield LogFolder(path, "/".join(path.relative_to(root).parts[:-1]) or path.parent.name)
