"""The files that `harness bench` adds to a run folder: its state, and each agent's work."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from harness.agents.record import AgentRecord, Ending
from harness.files import write_atomic, write_json
from harness.runs.config import Eval, read_document
from harness.runs.result import ASSERTIONS_FILE, CONTROL_FILE, LOG_FILE, PATCH_FILE, TrialResult
from harness.runs.solving import Solving, Work
from harness.runs.workspace import Graded, iterations, write_trial

STATE_FILE, AGENT_FILE, TRAJECTORY_FILE = "bench.json", "agent.json", "trajectory.json"


class State(BaseModel):
    format_version: Literal[1] = 1
    plan: str
    """A hash of the tasks, the arms and the conditions. Only the same plan resumes an iteration."""
    finished: bool = False
    spent: float = 0.0
    """Dollars, trials that an outage cut short included."""

    def save(self, folder: Path) -> None:
        write_json(folder / STATE_FILE, self.model_dump())


class _StoredWork(BaseModel):
    """agent.json. It is written last, so a folder that has one holds the whole patch."""

    format_version: Literal[1] = 1
    record: AgentRecord
    risks: tuple[str, ...] = ()


def load_state(folder: Path) -> State | None:
    return read_document(folder / STATE_FILE, State) if (folder / STATE_FILE).exists() else None


def choose_iteration(workspace: Path, plan: str, max_cost: float | None) -> tuple[Path, State]:
    """The latest one if it has this plan and can go on, and otherwise the next."""
    earlier = iterations(workspace)
    latest = max(earlier, default=0)
    if latest and not any(earlier[latest].glob("[!.]*")):
        return earlier[latest], State(plan=plan)
    state = load_state(earlier[latest]) if latest else None
    if state and state.plan == plan and not state.finished and (max_cost is None or state.spent < max_cost):
        return earlier[latest], state
    return workspace / f"iteration-{latest + 1}", State(plan=plan)


def store_work(folder: Path, work: Work) -> None:
    write_atomic(folder / PATCH_FILE, work.patch)
    events = [event.model_dump() for event in work.record.trajectory]
    write_atomic(folder / TRAJECTORY_FILE, json.dumps({"format_version": 1, "events": events}, indent=1))
    stored = _StoredWork(record=work.record, risks=work.risks)
    write_json(folder / AGENT_FILE, stored.model_dump(mode="json", exclude={"record": {"trajectory"}}))


def stored_work(folder: Path) -> Work | None:
    with suppress(OSError, ValidationError):
        stored = _StoredWork.model_validate_json((folder / AGENT_FILE).read_bytes())
        return Work((folder / PATCH_FILE).read_bytes(), stored.record, stored.risks)
    return None


def store_grading(run: Path, job: Solving, result: TrialResult) -> None:
    """timing.json and grading.json, as skill-forge reads them."""
    checked = TypeAdapter(list[Graded]).validate_json(result.files.get(ASSERTIONS_FILE, b"[]"))
    timed_out = bool(job.work and job.work.record.ending is Ending.TIMEOUT)
    write_trial(run / job.folder, entry_of(job), result.row, checked, timed_out=timed_out)


def entry_of(job: Solving) -> Eval:
    name = job.task.instance_id
    return job.case.entry if job.case else Eval(eval_id=name, eval_name=name, prompt=job.task.problem_statement)


def drop_old_logs(workspace: Path, keep: int) -> None:
    """Verdicts, figures and patches stay. So does all of an iteration that another tool wrote."""
    for folder in list(iterations(workspace).values())[:-keep]:
        for name in (LOG_FILE, CONTROL_FILE, TRAJECTORY_FILE) if (folder / STATE_FILE).exists() else ():
            for log in (*folder.glob(f"eval-*/*/{name}"), *folder.glob(f"confirm/eval-*/*/{name}")):
                log.unlink()
