"""gate.json as it is read back, and the record by which it can be told from a stale one."""

from pathlib import Path, PurePath
from typing import Literal

from pydantic import AliasPath, BaseModel, Field

from harness.analysis.checks import CheckOutcome
from harness.analysis.comparison import PartComparison, TaskChange
from harness.analysis.gate import Gate
from harness.documents import MAX_DOCUMENT_BYTES, Model, validating
from harness.errors import InputError
from harness.files import digest
from harness.reports.confined import read_part
from harness.runs.store.run import Run

GATE_FILE = "gate.json"


class Judged(BaseModel):
    """What a verdict is about."""

    results: str
    """A hash of the run's plan and of its trials' results."""
    references: list[str | None]
    """When each run of the reference began, which tells it from another of the same name."""


class SavedTarget(BaseModel):
    eval_id: int | str
    figure: str
    note: str


class SavedCheck(BaseModel):
    name: str
    outcome: CheckOutcome
    detail: str
    evals: list[SavedTarget] = []


class SavedReference(BaseModel):
    path: str
    arm: str

    @property
    def name(self) -> str:
        return PurePath(self.path).name


class SavedComparison(BaseModel):
    references: list[SavedReference] = Field(validation_alias=AliasPath("old", "runs"))
    changes: list[TaskChange]
    parts: dict[str, PartComparison]


class SavedGate(BaseModel):
    format_version: Literal[1]
    arm: str
    verdict: Literal["PASS", "FAIL", "INCOMPLETE", "MEASURED"]
    ungraded: int
    checks: list[SavedCheck]
    failures: list[SavedCheck]
    next_steps: list[str] = []
    warnings: list[str] = []
    comparison: SavedComparison | None = None
    judged: Judged | None = None
    """Release 0.1.0 did not record it."""


class SavedNight(BaseModel):
    """The part of bench.json that says whether the night ran to an end."""

    format_version: int
    verdict: str | None = None


def what_was_judged(gate: Gate) -> Judged:
    references = gate.comparison.old if gate.comparison else ()
    return Judged(results=results_hash(gate.candidate.run), references=[_began(side.run) for side in references])


def results_hash(run: Run) -> str:
    """A hash of all that a check reads. Its fields are named, so a release that adds one to a row changes no hash."""
    info = run.info
    plan = _began(run), info.set.hash, sorted(task.instance_id for task in info.set.tasks), info.rule.name, info.shard
    results = {
        f"{row.arm} {row.instance_id} {row.trial}": (
            (row.status, row.resolved, row.leaderboard_resolved, row.credit, row.tokens, row.seconds.get("agent"))
        )
        for row in run.trials
    }
    return digest(plan, info.stopped_early, results)


def read_saved(folder: Path, name: str, model: type[Model]) -> Model | None:
    """Reads a run's JSON file. None if there is none. Raises InputError if it is damaged, or is no plain file."""
    content = read_part(folder, name, MAX_DOCUMENT_BYTES)
    if content is None:
        if (folder / name).is_symlink() or (folder / name).exists():
            raise InputError(f"{name}: not a plain file that can be read")
        return None
    with validating(name):
        return model.model_validate_json(content)


def _began(run: Run) -> str | None:
    """When a run began. None for another tool's iteration, which does not record it."""
    return run.info.created if (run.path / "run.json").is_file() else None
