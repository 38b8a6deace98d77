"""A night's own records: bench.json, with what it checks and has spent, and how it ended when first judged."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import AliasPath, BaseModel, Field

from harness.analysis.gate import FAIL, PASS, Gate
from harness.documents import read_document, validating
from harness.errors import InputError
from harness.files import write_json
from harness.reports.briefing.stored_gate import GATE_FILE
from harness.runs.config import Config, Thresholds
from harness.runs.formats.registry import has_results
from harness.runs.store.run import iteration_number

NIGHT_FILE = "bench.json"
OUTCOME_FILE = "standing.json"


class Night(BaseModel):
    """bench.json."""

    format_version: Literal[1, 2] = 2
    checks: dict[str, Any] = {}
    """The config's keys that the gate reads. Paths start at the night's folder."""
    confirm: bool = False
    looked_early: bool = False
    """The run could have stopped at a clear regression, so its last test is stricter."""
    is_subset: bool = False
    """It ran only the tasks of `--ids`."""
    sample_seed: int | None = None
    spent: float = 0.0
    """Dollars, trials that an outage cut short included."""
    finished: bool = False
    """The next run starts another night."""
    changed_meanwhile: str = ""
    """The agent's files that changed while it ran, so that the night measured no one agent."""
    verdict: str | None = None
    """The gate's verdict, once the night has run to an end."""
    reference: list[int] = []
    """The nights that set the level which this one was held to."""

    def has_spent(self, max_cost: float | None) -> bool:
        return max_cost is not None and self.spent >= max_cost

    def save(self, folder: Path) -> None:
        write_json(folder / NIGHT_FILE, self.model_dump())

    def config(self, folder: Path) -> Config:
        with validating(f"{folder / NIGHT_FILE}: checks"):
            return Config.model_validate(self.checks, context={"folder": folder})


class NightOutcome(BaseModel):
    """How a night ended when it was first judged. A later `harness gate` with other checks does not change it.

    An iteration that `bench` did not write keeps this in standing.json.
    """

    format_version: Literal[1] = 1
    may_be_reference: bool
    reference: list[int] = []
    """The nights that set the level which it was held to."""


class _StoredCheck(BaseModel):
    name: str
    threshold: float | None = None
    outcome: str = ""


class _StoredRun(BaseModel):
    path: Path


class _StoredGate(BaseModel):
    """What is read back from gate.json."""

    reference: list[_StoredRun] = Field([], validation_alias=AliasPath("comparison", "old", "runs"))
    verdict: str
    checks: list[_StoredCheck] = []


def load_night(folder: Path) -> Night | None:
    """A folder's bench.json, or None if `bench` did not write the folder."""
    if not (folder / NIGHT_FILE).exists():
        return None
    night = read_document(folder / NIGHT_FILE, Night)
    return _from_version_1(night, folder) if night.format_version == 1 else night


def load_outcome(folder: Path) -> NightOutcome:
    """How a night ended. One that failed is no reference, nor is one that `bench` never got to judge."""
    if night := load_night(folder):
        sound = night.verdict not in (None, FAIL) and not night.changed_meanwhile
        return NightOutcome(may_be_reference=sound, reference=night.reference)
    with suppress(InputError):
        return read_document(folder / OUTCOME_FILE, NightOutcome)
    gate = _stored_gate(folder)
    return NightOutcome(may_be_reference=not (gate and gate.verdict == FAIL))


def keep_outcome(gate: Gate, folder: Path) -> None:
    """Stores a night's first outcome. Call it before gate.json is replaced: that may be the only record."""
    if night := load_night(folder):
        if night.format_version == 1:
            night.model_copy(update={"format_version": 2}).save(folder)
    elif iteration_number(folder) is not None and not (folder / OUTCOME_FILE).exists():
        first = _stored_gate(folder) or gate
        outcome = NightOutcome(may_be_reference=first.verdict != FAIL, reference=list(gate.level_nights))
        write_json(folder / OUTCOME_FILE, outcome.model_dump())


def _from_version_1(night: Night, folder: Path) -> Night:
    """Fills in the checks and the verdict, which version 1 left to gate.json."""
    gate = _stored_gate(folder)
    if not gate:
        return night.model_copy(update={"verdict": PASS if night.finished else None})
    # A figure that was not measured did not fail that gate only if its threshold was a default.
    stated = [check for check in gate.checks if check.outcome != "not_measured" or gate.verdict == FAIL]
    thresholds = {check.name: check.threshold for check in stated if check.name in Thresholds.model_fields}
    unchecked = sorted(Thresholds.model_fields.keys() - {check.name for check in gate.checks})
    reference = [_found_from(folder, run.path) for run in gate.reference]
    checks = {"thresholds": dict.fromkeys(unchecked) | thresholds, "reference": reference}
    return night.model_copy(update={"checks": checks, "verdict": gate.verdict})


def _found_from(folder: Path, stored: Path) -> str:
    """Finds a run that version 1 named from a folder that it did not record. The project may have moved since."""
    here = folder.resolve()
    # The last part alone would not do: every workspace has an iteration-1.
    tails = [Path(*stored.parts[start:]) for start in range(stored.is_absolute(), max(1, len(stored.parts) - 1))]
    places = (above / tail for above in here.parents for tail in tails)
    return os.path.relpath(next((place for place in places if place != here and has_results(place)), stored), here)


def _stored_gate(folder: Path) -> _StoredGate | None:
    with suppress(InputError):
        return read_document(folder / GATE_FILE, _StoredGate)
    return None
