"""How a trial of another tool ended, from the files in its folder."""

from pathlib import Path
from typing import Any

from harness.documents import MAX_DOCUMENT_BYTES, read_fields
from harness.errors import InputError
from harness.grading.status import Status
from harness.redaction import redact
from harness.runs.formats.results import PublishedVerdict
from harness.runs.formats.skill_forge.layout import ERROR_FILE, GRADING_FILE, METADATA_FILE
from harness.runs.formats.skill_forge.metadata import Declared
from harness.runs.formats.skill_forge.rulings import AMOUNT, FLAG, Marks, grade, valid
from harness.runs.store.run import read_stored
from harness.tasks.predictions.outages import outage

_NO_GRADE = Marks(None, {}, [], None)
_SECONDS = {"total_duration_seconds": 1, "duration_ms": 1000, "executor_duration_seconds": 1}
# In grading.json the total has the grader's time in it.
_SECONDS_IN_GRADING = {"executor_duration_seconds": 1, "duration_ms": 1000, "total_duration_seconds": 1}


def read_trial(folder: Path, declared: Declared | None, warnings: list[str], timing_file: Path) -> PublishedVerdict:
    """`declared` is None if the eval's metadata is broken, so that nothing shows what had to be checked."""
    timing, grading = _fields(timing_file, warnings), _fields(folder / GRADING_FILE, warnings)
    found = _grade(grading, declared, folder, warnings) if declared else _NO_GRADE
    if found.share is not None and found.stated is not None and abs(found.share - found.stated) > 0.01:
        warnings.append(f"{folder}: pass_rate is {found.stated:g}, but its rulings and weights give {found.share:.4g}")
    had_a_grader = bool(found.held) or found.stated is not None or (bool(grading) and not declared)
    ending = _ending(folder, timing, found.share, had_a_grader)
    status, note = ending or (Status.INFRA_ERROR, _why_no_grade(found, declared, bool(grading)))
    if grading and declared and not ending:
        warnings.append(f"{folder / GRADING_FILE}: {note}")
    copied = grading["timing"] if isinstance(grading.get("timing"), dict) else {}
    tokens = _figure(timing, {"total_tokens": 1}, timing_file, warnings)
    tokens = tokens or _figure(copied, {"total_tokens": 1}, folder / GRADING_FILE, warnings)
    seconds = _figure(timing, _SECONDS, timing_file, warnings)
    seconds = seconds or _figure(copied, _SECONDS_IN_GRADING, folder / GRADING_FILE, warnings)
    held = {redact(name): passed for name, passed in found.held.items()} if status.policy.completed else {}
    return PublishedVerdict(
        status,
        note=note,
        credit=found.share if status.policy.completed else None,
        failed_tests=tuple(name for name, passed in held.items() if not passed) if held else None,
        agent_seconds=seconds,
        tokens=round(tokens or 0) or None,
        skill_used=valid(FLAG, grading.get("skill_used")),
        assertions=held,
    )


def stored_rulings(folder: Path, warnings: list[str]) -> dict[str, bool]:
    """Whether each assertion held, by the grading.json in a trial of ours."""
    return _grade(_fields(folder / GRADING_FILE, warnings), None, folder, warnings).held


def _fields(file: Path, warnings: list[str]) -> dict[str, Any]:
    """A file that is broken gives a warning and nothing: one among hundreds must not cost the report."""
    try:
        return read_fields(file, MAX_DOCUMENT_BYTES) if file.exists() else {}
    except InputError as error:
        warnings.append(str(error))
        return {}


def _grade(grading: dict[str, Any], declared: Declared | None, folder: Path, warnings: list[str]) -> Marks:
    try:
        return grade(grading, declared, folder / GRADING_FILE)
    except InputError as error:
        warnings.append(str(error))
        return _NO_GRADE


def _figure(fields: dict[str, Any], units: dict[str, int], file: Path, warnings: list[str]) -> float | None:
    """The first of these keys that is known. Both tools write 0 for a figure that they do not know."""
    for key, unit in units.items():
        value = valid(AMOUNT, fields.get(key))
        if value:
            return value / unit
        if value is None and fields.get(key) is not None:
            warnings.append(f"{file}: {key} is not a number of 0 or more, so it is taken as unknown")
    return None


def _ending(folder: Path, timing: dict[str, Any], share: float | None, had_a_grader: bool) -> tuple[Status, str] | None:
    """None if nothing shows how it ended."""
    texts = {key: value for key, value in timing.items() if isinstance(value, str)}
    word, error = texts.get("status", ""), texts.get("error", "")
    stated = next((status for status in Status if status == word.lower()), None)
    if stated and stated not in (Status.RESOLVED, Status.UNRESOLVED):
        return stated, ""
    if share != 1:
        logged = (read_stored(folder / ERROR_FILE) or b"").decode(errors="replace")
        if cause := outage(logged or error, word, left_work=True):
            return Status.INFRA_ERROR, cause
    if valid(FLAG, timing.get("timed_out")):
        return Status.TIMEOUT, ""
    if share is not None:
        return Status.RESOLVED if share == 1 else Status.UNRESOLVED, ""
    if (folder / ERROR_FILE).exists() and not had_a_grader:
        return Status.AGENT_FAILED, "it crashed, and left no grade"
    return None


def _why_no_grade(found: Marks, declared: Declared | None, has_grading: bool) -> str:
    if not declared:
        return f"its {METADATA_FILE} is unreadable, so what had to be checked is unknown"
    if not has_grading:
        return f"{GRADING_FILE} is missing, unreadable or empty"
    if not found.unchecked:
        return "the grader gave no grade"
    first, *others = found.unchecked
    return f"nobody ruled on {first[:200]!r}" + (f" and {len(others):,} more" if others else "")
