"""Finds the runs that a saved gate was held to, and what changed in the agent's files since."""

import difflib
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from pydantic import BaseModel

from harness.errors import InputError
from harness.reports.briefing.stored_gate import SavedGate, read_saved
from harness.reports.confined import as_shown, inside, plain_files, read_part

MAX_DIFFS, MAX_DIFF_LINES = 20, 300
_MAX_FILES, _MAX_FILE_BYTES = 21_000, 2**24
_MAX_LINES_COMPARED, _MAX_LINE_BYTES = 5000, 2000


class FoundReference(NamedTuple):
    name: str
    arm: str
    folder: Path | None
    """None if it is not at hand."""


class VersionDiff(NamedTuple):
    name: str
    lines: list[str]


class _Beginning(BaseModel):
    created: str


def find_references(gate: SavedGate, run: Path, among: Sequence[Path]) -> list[FoundReference]:
    """Finds a gate's reference runs by name and start time. Their saved paths are relative, and may have moved."""
    saved = gate.comparison.references if gate.comparison else []
    began = dict(enumerate(gate.judged.references)) if gate.judged else {}
    found = []
    for place, reference in enumerate(saved):
        namesakes = [folder for folder in among if folder.name == reference.name]
        namesakes.sort(key=lambda folder: folder.parent != run.parent)
        same = (folder for folder in namesakes if _is_it(folder, reference.path, began.get(place)))
        found.append(FoundReference(reference.name, reference.arm, next(same, None)))
    return found


def version_diffs(old: Path, old_arm: str, new: Path, new_arm: str) -> list[VersionDiff]:
    """The skill's and the agent's files that differ between two nights. Those past `MAX_DIFFS` have no lines."""
    before, after = inside(old.resolve(), f"versions/{old_arm}"), inside(new.resolve(), f"versions/{new_arm}")
    old_files, new_files = plain_files(before, _MAX_FILES), plain_files(after, _MAX_FILES)
    if not (old_files and new_files):
        return []
    diffs: list[VersionDiff] = []
    for name in sorted(old_files.keys() | new_files.keys(), key=lambda name: (not name.startswith("skill/"), name)):
        # Only a listed name is known to pass through no link.
        was = read_part(before, name, _MAX_FILE_BYTES) if name in old_files else None
        now = read_part(after, name, _MAX_FILE_BYTES) if name in new_files else None
        if was != now or old_files.get(name) != new_files.get(name):
            diffs.append(VersionDiff(name, _diff(was or b"", now or b"") if len(diffs) < MAX_DIFFS else []))
    return diffs


def _is_it(folder: Path, saved_path: str, began: str | None) -> bool:
    if began is None:
        # The name alone would not do: every workspace has an iteration-1.
        return PurePath(saved_path).parent.name in ("", "..", folder.parent.name)
    try:
        found = read_saved(folder, "run.json", _Beginning)
    except InputError:
        return False
    return found is not None and found.created == began


def _diff(was: bytes, now: bytes) -> list[str]:
    if b"\0" in was or b"\0" in now:
        return ["It is not text."]
    old, new = was.splitlines(), now.splitlines()
    if max(len(old), len(new)) > _MAX_LINES_COMPARED:
        return ["It is too long to compare here."]
    found = list(difflib.diff_bytes(difflib.unified_diff, old, new, lineterm=b""))[2:]
    lines = [as_shown(line[:_MAX_LINE_BYTES]) for line in found[:MAX_DIFF_LINES]]
    if len(found) > MAX_DIFF_LINES:
        lines.append(f"And {len(found) - MAX_DIFF_LINES:,} more lines.")
    return lines or ["It is empty, or differs only in its line ends or far into the file."]
