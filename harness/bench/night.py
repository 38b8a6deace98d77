"""bench.json: what a night checks, what it has spent, and how it ended."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from harness.analysis.gate import FAIL, PASS
from harness.errors import InputError, first_problem
from harness.files import write_json
from harness.runs.config import Config, Thresholds, read_document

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


class _StoredGate(BaseModel):
    verdict: str
    checks: list[_StoredCheck] = []


def load_night(folder: Path) -> Night | None:
    """None for a folder that `bench` did not write."""
    if not (folder / NIGHT_FILE).exists():
        return None
    night = read_document(folder / NIGHT_FILE, Night)
    return _from_version_1(night, folder) if night.format_version == 1 else night


def may_be_reference(folder: Path) -> bool:
    """Not a night that failed, nor one that was stopped before it was judged."""
    if night := load_night(folder):
        return night.verdict not in (None, FAIL) and not night.changed_meanwhile
    gate = _stored_gate(folder)
    return not (gate and gate.verdict == FAIL)


def _from_version_1(night: Night, folder: Path) -> Night:
    """Version 1 left its checks and its verdict to gate.json."""
    gate = _stored_gate(folder)
    if not gate:
        return night.model_copy(update={"verdict": PASS if night.finished else None})
    # A figure that was not measured did not fail that gate only if its threshold was a default.
    stated = [check for check in gate.checks if check.outcome != "not_measured" or gate.verdict == FAIL]
    thresholds = {check.name: check.threshold for check in stated if check.name in Thresholds.model_fields}
    unchecked = Thresholds.model_fields.keys() - {check.name for check in gate.checks}
    checks = {"thresholds": dict.fromkeys(unchecked) | thresholds}
    return night.model_copy(update={"checks": checks, "verdict": gate.verdict})


def _stored_gate(folder: Path) -> _StoredGate | None:
    with suppress(InputError):
        return read_document(folder / "gate.json", _StoredGate)
    return None
