"""How a night ended when it was first judged. A later `harness gate` with other checks does not change that."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from harness.analysis.gate import FAIL, Gate
from harness.bench.night import load_night, stored_gate
from harness.errors import InputError
from harness.files import write_json
from harness.runs.config import read_document
from harness.runs.workspace import iteration_number

STANDING_FILE = "standing.json"


class Standing(BaseModel):
    """An iteration that `bench` did not write keeps this in a file of its own."""

    format_version: Literal[1] = 1
    may_be_reference: bool
    reference: list[int] = []
    """The nights that set the level which it was held to."""


def load_standing(folder: Path) -> Standing:
    """A night that failed is no reference, nor is one that `bench` never got to judge."""
    if night := load_night(folder):
        sound = night.verdict not in (None, FAIL) and not night.changed_meanwhile
        return Standing(may_be_reference=sound, reference=night.reference)
    with suppress(InputError):
        return read_document(folder / STANDING_FILE, Standing)
    gate = stored_gate(folder)
    return Standing(may_be_reference=not (gate and gate.verdict == FAIL))


def keep_standing(gate: Gate, folder: Path) -> None:
    """Call before the folder's gate.json is replaced: so far, that may be its only record."""
    if night := load_night(folder):
        if night.format_version == 1:
            night.model_copy(update={"format_version": 2}).save(folder)
    elif iteration_number(folder) is not None and not (folder / STANDING_FILE).exists():
        first = stored_gate(folder) or gate
        standing = Standing(may_be_reference=first.verdict != FAIL, reference=list(gate.level_nights))
        write_json(folder / STANDING_FILE, standing.model_dump())
