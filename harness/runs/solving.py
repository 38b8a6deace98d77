"""An agent's trial, in two steps: the patch is stored before it is graded, so it is never paid for twice."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from harness.agents.box import Box, BoxWrecked, open_box, open_plain_box
from harness.agents.make import make_agent
from harness.agents.record import AgentInterrupted, AgentRecord, Ending
from harness.agents.run import SPARE_SECONDS, run_agent
from harness.errors import InfraError
from harness.grading.grader import Graded
from harness.grading.status import Finding, Status
from harness.grading.verdict import without_tests
from harness.runs.evals import EvalCase
from harness.runs.result import ASSERTIONS_FILE, PATCH_FILE, TrialResult, trial_result
from harness.runs.versions import Version
from harness.runs.worker import Keys, Worker, ungraded
from harness.tasks.task import Task


@dataclass(frozen=True)
class Work:
    """What an agent left."""

    patch: bytes
    record: AgentRecord
    risks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Progress:
    """Either the agent's work, or the trial's result."""

    job: "Solving"
    work: Work | None = None
    result: TrialResult | None = None
    wasted_cost: float = 0.0

    @property
    def is_our_fault(self) -> bool:
        return bool(self.result and self.result.is_our_fault)


@dataclass(frozen=True)
class Solving:
    task: Task
    case: EvalCase | None
    version: Version
    arm: str
    trial: int
    folder: str
    may_be_cached: bool
    work: Work | None = None

    def perform(self, worker: Worker) -> Progress:
        try:
            if self.work:
                return self._ended(self._grade(worker, self.work))
            return Progress(self, work=self._solve(worker))
        except AgentInterrupted as error:
            return replace(self.abandon(error), wasted_cost=error.record.cost or 0.0)
        except InfraError as error:
            return self.abandon(error)

    def after(self, result: Progress) -> "Solving | None":
        return replace(self, work=result.work) if result.work else None

    def abandon(self, cause: InfraError) -> Progress:
        return self._ended(self._result(ungraded(cause)))

    def _solve(self, worker: Worker) -> Work:
        version, agent = self.version, make_agent(self.version.agent, self.task)
        with worker.image(self.task) as image, self._box(worker, image) as box:
            limits, stop = version.agent.limits, worker.engine.closed
            record = run_agent(agent, box, limits, skill=version.skill, trial=self.trial, stop=stop)
            try:
                return Work(worker.runner.retries.call(box.patch), record, tuple(box.risks))
            except BoxWrecked as error:
                ending = Ending.CRASHED if record.ending is Ending.FINISHED else record.ending
                return Work(b"", record.model_copy(update={"ending": ending, "text": str(error)}))
            except InfraError as error:
                raise AgentInterrupted(str(error), record) from error

    @contextmanager
    def _box(self, worker: Worker, image: str) -> Iterator[Box]:
        engine, limits = worker.engine, worker.settings.grading.limits
        lifetime = self.version.agent.limits.seconds + SPARE_SECONDS
        with (
            open_plain_box(engine, image, self.task, self.case.inputs, limits, lifetime=lifetime)
            if self.case
            else open_box(engine, image, self.task, limits, lifetime=lifetime)
        ) as box:
            yield box

    def _grade(self, worker: Worker, work: Work) -> TrialResult:
        if (ending := work.record.ending) is not Ending.FINISHED:
            note = f"{ending}: {' '.join(work.record.text.split())[:200]}".removesuffix(": ")
            return self._result(Graded(without_tests(Status.AGENT_FAILED, note)))
        if self.case:
            graded, checked = self.case.grade(worker, work.patch, work.record)
            listed = json.dumps([one.model_dump() for one in checked]).encode()
            return replace(self._result(graded), files={PATCH_FILE: work.patch, ASSERTIONS_FILE: listed})
        key = Keys(worker.settings).of(self.task, work.patch) if self.may_be_cached else None
        return worker.result(self.task, work.patch, cache_key=key)

    def _result(self, graded: Graded) -> TrialResult:
        return trial_result(self.task, self.work.patch if self.work else None, graded, arm=self.arm, trial=self.trial)

    def _ended(self, result: TrialResult) -> Progress:
        fields: dict[str, Any] = {"arm": self.arm, "trial": self.trial, "folder": self.folder}
        if work := self.work:
            fields |= work.record.model_dump(include={"tokens", "cost", "steps", "skill_used"})
            fields["seconds"] = {"agent": round(work.record.seconds, 3), **result.row.seconds}
            fields["findings"] = [*result.row.findings, *(Finding(kind="box_risk", detail=risk) for risk in work.risks)]
        return Progress(self, result=result.with_row(**fields))
