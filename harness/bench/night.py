"""bench.json: what a night checks, what it has spent, and how it ended."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import AliasPath, BaseModel, Field, ValidationError

from harness.analysis.gate import FAIL, PASS, Gate
from harness.documents import read_document
from harness.errors import InputError, first_problem
from harness.files import write_json
from harness.runs.config import Config, Thresholds
from harness.runs.formats.skill_forge import has_results, iteration_number

NIGHT_FILE = "bench.json"


class Night(BaseModel):
    format_version: Literal[1, 2] = 2
    checks: dict[str, Any] = {}
    """The config's keys that the gate reads. Paths start at the night's folder."""
    confirm: bool = False
    looked_early: bool = False
    """The run could have stopped at a clear regression, so its last test is stricter."""
    sample_seed: int | None = None
    spent: float = 0.0
    """Dollars, trials that an outage cut short included."""
    finished: bool = False
    """The next run starts another night."""
    changed_meanwhile: str = ""
    """The agent's files that changed while it ran, so that the night measured no one agent."""
    verdict: str | None = None
    """The gate's, once the night has run to an end."""
    reference: list[int] = []
    """The nights that set the level which this one was held to."""

    def has_spent(self, max_cost: float | None) -> bool:
        return max_cost is not None and self.spent >= max_cost

    def save(self, folder: Path) -> None:
        write_json(folder / NIGHT_FILE, self.model_dump())

    def config(self, folder: Path) -> Config:
        try:
            return Config.model_validate(self.checks, context={"folder": folder})
        except ValidationError as error:
            raise InputError(f"{folder / NIGHT_FILE}: checks: {first_problem(error)}") from error


class _StoredCheck(BaseModel):
    name: str
    threshold: float | None = None
    outcome: str = ""


class _StoredRun(BaseModel):
    path: Path


class StoredGate(BaseModel):
    """What is read back from gate.json."""

    reference: list[_StoredRun] = Field([], validation_alias=AliasPath("comparison", "old", "runs"))
    verdict: str
    checks: list[_StoredCheck] = []


def load_night(folder: Path) -> Night | None:
    """None for a folder that `bench` did not write."""
    if not (folder / NIGHT_FILE).exists():
        return None
    night = read_document(folder / NIGHT_FILE, Night)
    return _from_version_1(night, folder) if night.format_version == 1 else night


def _from_version_1(night: Night, folder: Path) -> Night:
    """Version 1 left its checks and its verdict to gate.json."""
    gate = stored_gate(folder)
    if not gate:
        return night.model_copy(update={"verdict": PASS if night.finished else None})
    # A figure that was not measured did not fail that gate only if its threshold was a default.
    stated = [check for check in gate.checks if check.outcome != "not_measured" or gate.verdict == FAIL]
    thresholds = {check.name: check.threshold for check in stated if check.name in Thresholds.model_fields}
    unchecked = Thresholds.model_fields.keys() - {check.name for check in gate.checks}
    reference = [_found_from(folder, run.path) for run in gate.reference]
    checks = {"thresholds": dict.fromkeys(unchecked) | thresholds, "reference": reference}
    return night.model_copy(update={"checks": checks, "verdict": gate.verdict})


def _found_from(folder: Path, stored: Path) -> str:
    """A path of version 1 starts at a folder that it did not record, and the project may have moved since."""
    here = folder.resolve()
    # The last part alone would not do: every workspace has an iteration-1.
    tails = [Path(*stored.parts[start:]) for start in range(stored.is_absolute(), max(1, len(stored.parts) - 1))]
    places = (above / tail for above in here.parents for tail in tails)
    return os.path.relpath(next((place for place in places if place != here and has_results(place)), stored), here)


def stored_gate(folder: Path) -> StoredGate | None:
    with suppress(InputError):
        return read_document(folder / "gate.json", StoredGate)
    return None


# JOINED How a night ended when it was first judged. A later `harness gate` with other checks does not change that.

STANDING_FILE = "standing.json"


class NightOutcome(BaseModel):
    """An iteration that `bench` did not write keeps this in a file of its own."""

    format_version: Literal[1] = 1
    may_be_reference: bool
    reference: list[int] = []
    """The nights that set the level which it was held to."""


def load_standing(folder: Path) -> NightOutcome:
    """A night that failed is no reference, nor is one that `bench` never got to judge."""
    if night := load_night(folder):
        sound = night.verdict not in (None, FAIL) and not night.changed_meanwhile
        return NightOutcome(may_be_reference=sound, reference=night.reference)
    with suppress(InputError):
        return read_document(folder / STANDING_FILE, NightOutcome)
    gate = stored_gate(folder)
    return NightOutcome(may_be_reference=not (gate and gate.verdict == FAIL))


def keep_standing(gate: Gate, folder: Path) -> None:
    """Call before the folder's gate.json is replaced: so far, that may be its only record."""
    if night := load_night(folder):
        if night.format_version == 1:
            night.model_copy(update={"format_version": 2}).save(folder)
    elif iteration_number(folder) is not None and not (folder / STANDING_FILE).exists():
        first = stored_gate(folder) or gate
        standing = NightOutcome(may_be_reference=first.verdict != FAIL, reference=list(gate.level_nights))
        write_json(folder / STANDING_FILE, standing.model_dump())
