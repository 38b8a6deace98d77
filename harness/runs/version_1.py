"""What format 1 left out of a run, worked out from what it stored."""

from contextlib import suppress
from pathlib import Path

from pydantic import AliasPath, BaseModel, Field

from harness.files import digest
from harness.grading.settings import LEADERBOARD, STRICT
from harness.grading.status import Stage, Status
from harness.runs.records import FORMAT_VERSION, MAX_FAILED_TESTS, PUBLISHED, RunInfo, Trial
from harness.runs.result import TRIAL_FILE


class _Scrutiny(BaseModel):
    undone: list[str]
    unearned: list[str]


class _StoredTrial(BaseModel):
    scrutiny: _Scrutiny = Field(validation_alias=AliasPath("facts", "scrutiny"))


def upgrade(folder: Path, info: RunInfo, trials: list[Trial]) -> None:
    """In place, and in memory alone."""
    info.format_version = FORMAT_VERSION
    _find_repeats(folder, info, trials)
    if info.rule.name not in (STRICT, LEADERBOARD, PUBLISHED):
        return
    for row in trials:
        row.leaderboard_resolved = _official_verdict(folder, row) if info.rule.name == STRICT else row.resolved
        if row.resolved:
            row.proved, row.no_proof = False, "release 0.1.0 asked for none"
        if row.resolved or 0 < len(row.failed_tests) < MAX_FAILED_TESTS:
            row.failed_count = len(row.failed_tests)


def _official_verdict(folder: Path, row: Trial) -> bool | None:
    """The strict rule of the time began with the leaderboard's verdict, though not always of the patch as submitted."""
    if row.resolved is None or row.stage in (Stage.NO_PATCH, Stage.DID_NOT_APPLY):
        return row.resolved
    file = folder / (row.folder or "") / TRIAL_FILE
    with suppress(OSError, ValueError):
        found = _StoredTrial.model_validate_json(file.read_bytes() if file.is_file() else b"").scrutiny
        if not (found.undone or found.unearned):
            return row.resolved or row.status is Status.TAMPERED
    return None


def _find_repeats(folder: Path, info: RunInfo, trials: list[Trial]) -> None:
    """`--repeat` was not recorded, but the rows show which trials graded the same patches."""
    for arm in info.arms if info.kind in ("eval", "regrade", "validate") else ():
        rows = [row for row in trials if row.arm == arm.name]
        if arm.trials > 1 and rows:
            patches = {(row.instance_id, row.trial): _patch_of(folder, row) for row in rows}
            sizes = (size for size in range(arm.trials, 0, -1) if arm.trials % size == 0)
            arm.repeat = next(size for size in sizes if _repeats(patches, size))


def _patch_of(folder: Path, row: Trial) -> str:
    if row.key or not row.folder:
        return row.key
    with suppress(OSError):
        return digest((folder / row.folder / "patch.diff").read_bytes())
    return row.folder


def _repeats(patches: dict[tuple[str, int], str], size: int) -> bool:
    first: dict[tuple[str, int], str] = {}
    return all(
        first.setdefault((task, (trial - 1) // size), patch) == patch for (task, trial), patch in patches.items()
    )
