"""What an agent left, as its trial's folder keeps it."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from harness.agents.record import AgentRecord
from harness.files import digest, write_atomic, write_json
from harness.grading.verifiers.protocol import Answer
from harness.runs.store.result import PATCH_FILE, without_secrets
from harness.tasks.task import Task

AGENT_FILE, TRAJECTORY_FILE = "agent.json", "trajectory.json"
WorkPart = Literal["patch", "response"]


@dataclass(frozen=True)
class AgentWork:
    """An agent's patch, with the record of how it came about."""

    patch: bytes
    """As it is stored, with secrets masked."""
    record: AgentRecord
    risks: tuple[str, ...] = ()
    blanked: frozenset[WorkPart] = frozenset()
    """The parts whose stored form is not what the agent left."""
    answer: Answer | None = field(default=None, repr=False)
    """Only in the run that the agent worked in."""

    @classmethod
    def of(cls, task: Task, patch: bytes, record: AgentRecord, risks: Iterable[str]) -> Self:
        stored = without_secrets(patch, task, patch)
        changed: dict[WorkPart, bool] = {"patch": stored != patch, "response": record.text != record.response}
        blanked = frozenset(part for part, is_changed in changed.items() if is_changed)
        return cls(stored, record, tuple(risks), blanked, Answer(patch, record.response, record.skill_used))

    def to_grade(self, *, reads_response: bool) -> Answer | None:
        """The answer as the agent gave it, or None if all that is left of it has been blanked or cut."""
        if "patch" in self.blanked or (reads_response and self.blanked):
            return self.answer
        return Answer(self.patch, self.record.text, self.record.skill_used)


class _StoredWork(BaseModel):
    """agent.json. It is written last, so a folder that has one holds the whole patch."""

    format_version: Literal[1, 2] = 2
    record: AgentRecord
    risks: tuple[str, ...] = ()
    blanked: frozenset[WorkPart] = frozenset()
    patch_digest: str | None = None
    """A power cut can leave the patch's file empty. Version 1 has none."""


def store_work(folder: Path, work: AgentWork) -> None:
    write_atomic(folder / PATCH_FILE, work.patch)
    stored = _StoredWork(record=work.record, risks=work.risks, blanked=work.blanked, patch_digest=digest(work.patch))
    _store(folder, stored)


def store_interrupted(folder: Path, record: AgentRecord) -> None:
    """Keeps an attempt that our fault or a stop cut short, in a folder of its own beside the one that counts."""
    places = (folder / f"interrupted-{number}" for number in count(1))
    _store(next(place for place in places if not place.exists()), _StoredWork(record=record))


def stored_work(folder: Path) -> AgentWork | None:
    with suppress(OSError, ValidationError):
        stored = _StoredWork.model_validate_json((folder / AGENT_FILE).read_bytes())
        patch = (folder / PATCH_FILE).read_bytes()
        if stored.patch_digest in (None, digest(patch)):
            return AgentWork(patch, stored.record, stored.risks, stored.blanked)
    return None


def _store(folder: Path, stored: _StoredWork) -> None:
    events = [event.model_dump() for event in stored.record.trajectory]
    write_atomic(folder / TRAJECTORY_FILE, json.dumps({"format_version": 1, "events": events}, indent=1))
    write_json(folder / AGENT_FILE, stored.model_dump(mode="json", exclude={"record": {"trajectory"}}))
