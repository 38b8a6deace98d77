"""Verdicts that runs share, by the content that decided them."""

import io
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from harness.files import cache_dir, digest, write_atomic
from harness.grading.once import Turns
from harness.runs.folder import TRIAL_FILE, StoredTrial
from harness.runs.result import TrialResult

FORMAT_VERSION = 1


class VerdictCache:
    """An entry that cannot be read or written only costs a rerun."""

    def __init__(self) -> None:
        self._folder = cache_dir() / f"verdicts-v{FORMAT_VERSION}"
        self._turns = Turns()

    def get(self, key: str, image: str, grade: Callable[[], TrialResult]) -> TrialResult:
        name = digest(key, image)
        path = self._folder / name[:2] / f"{name}.zip"
        # Trials with the same patch wait for the first of them.
        with self._turns.take(name):
            if found := _read(path):
                return found.with_row(cached=True, seconds={})
            result = grade()
            # A failed install may be a passing fault of this machine.
            if result.row.status.policy.cached and not (result.facts and result.facts.setup_went_wrong):
                _write(path, result)
            return result


def _read(path: Path) -> TrialResult | None:
    with suppress(OSError, zipfile.BadZipFile, zlib.error, KeyError, ValidationError), zipfile.ZipFile(path) as entry:
        files = {name: entry.read(name) for name in entry.namelist()}
        stored = StoredTrial.model_validate_json(files.pop(TRIAL_FILE))
        return TrialResult(stored.row, stored.facts, files)
    return None


def _write(path: Path, result: TrialResult) -> None:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as entry:
        entry.writestr(TRIAL_FILE, StoredTrial(row=result.row, facts=result.facts).model_dump_json())
        for name, content in result.files.items():
            entry.writestr(name, content)
    with suppress(OSError):
        write_atomic(path, buffer.getvalue())
