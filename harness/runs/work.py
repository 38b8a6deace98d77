"""What an agent left, as its trial's folder keeps it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from harness.agents.record import AgentRecord
from harness.files import digest, write_atomic, write_json
from harness.runs.result import PATCH_FILE

AGENT_FILE, TRAJECTORY_FILE = "agent.json", "trajectory.json"


@dataclass(frozen=True)
class Work:
    patch: bytes
    record: AgentRecord
    risks: tuple[str, ...] = ()


class _StoredWork(BaseModel):
    """agent.json. It is written last, so a folder that has one holds the whole patch."""

    format_version: Literal[1, 2] = 2
    record: AgentRecord
    risks: tuple[str, ...] = ()
    patch_digest: str | None = None
    """A power cut can leave the patch's file empty. Version 1 has none."""


def store_work(folder: Path, work: Work) -> None:
    write_atomic(folder / PATCH_FILE, work.patch)
    _store(folder, _StoredWork(record=work.record, risks=work.risks, patch_digest=digest(work.patch)))


def store_interrupted(folder: Path, record: AgentRecord) -> None:
    """Each attempt that our fault or a stop cut short gets a folder of its own, beside the one that counts."""
    places = (folder / f"interrupted-{number}" for number in count(1))
    _store(next(place for place in places if not place.exists()), _StoredWork(record=record))


def stored_work(folder: Path) -> Work | None:
    with suppress(OSError, ValidationError):
        stored = _StoredWork.model_validate_json((folder / AGENT_FILE).read_bytes())
        patch = (folder / PATCH_FILE).read_bytes()
        if stored.patch_digest in (None, digest(patch)):
            return Work(patch, stored.record, stored.risks)
    return None


def _store(folder: Path, stored: _StoredWork) -> None:
    events = [event.model_dump() for event in stored.record.trajectory]
    write_atomic(folder / TRAJECTORY_FILE, json.dumps({"format_version": 1, "events": events}, indent=1))
    write_json(folder / AGENT_FILE, stored.model_dump(mode="json", exclude={"record": {"trajectory"}}))
