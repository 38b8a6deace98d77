"""The life of one trial: a patch from a file or from an agent, then its grading.

A trial can be pickled. `perform` runs on a worker, does one step and touches no file of the run. `store` and
`resumed` run on the driver's machine.
"""

import json
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from harness.agents.box import Box, BoxWrecked, open_box, open_plain_box
from harness.agents.make import make_agent
from harness.agents.record import AgentInterrupted, AgentRecord, Ending
from harness.agents.run import SPARE_SECONDS, run_agent
from harness.errors import InfraError
from harness.files import digest
from harness.grading.grader import Graded, without_container
from harness.grading.status import Finding, Status
from harness.grading.verdict import without_tests
from harness.images.lock import Pin
from harness.runs import workspace
from harness.runs.config import Eval
from harness.runs.evals import EvalCase
from harness.runs.records import Trial
from harness.runs.result import ASSERTIONS_FILE, PATCH_FILE, REPORT_FILE, TrialResult, trial_result
from harness.runs.versions import Version
from harness.runs.work import Answer, Work, store_interrupted, store_work, stored_work
from harness.runs.worker import Worker, ungraded
from harness.tasks.predictions import Prediction
from harness.tasks.task import Task

_LIMITS = (Ending.STEP_LIMIT, Ending.COST_LIMIT, Ending.TIMEOUT)


@dataclass(frozen=True)
class Progress:
    """What one step of a trial gave."""

    result: TrialResult | None = None
    work: Work | None = None
    interrupted: AgentRecord | None = None
    """What an agent did and spent before our fault, or a stop, ended it."""
    pins: dict[str, Pin] = field(default_factory=dict)
    """The image that the agent worked in, by its name."""

    @property
    def is_our_fault(self) -> bool:
        """And worth another try."""
        return bool(self.result and self.result.row.status.policy.retried)

    @property
    def cost(self) -> float:
        record = self.work.record if self.work else self.interrupted
        return (record.cost or record.known_cost) if record else 0.0


@dataclass(frozen=True, slots=True)
class PlannedTrial(ABC):
    task: Task
    arm: str
    number: int
    folder: str
    """Relative to the run. No other trial of the run has it."""
    conditions: str
    """From the run's identity: a hash of all that decides the verdict but the patch and the image's id."""
    may_be_cached: bool

    @property
    @abstractmethod
    def patch(self) -> bytes | None:
        """None until there is one."""

    @property
    def key(self) -> str:
        return "" if self.patch is None else digest(self.conditions, self.patch)

    @property
    def is_paid_for(self) -> bool:
        """Whether no agent has to run for it."""
        return True

    @abstractmethod
    def perform(self, worker: Worker) -> Progress:
        """Does the next step. A fault of ours is a result."""

    @abstractmethod
    def own_fields(self, row: Trial) -> dict[str, Any]:
        """What the row says of this trial, as against what grading says of its patch."""

    def at_once(self) -> Progress | None:
        """The end, if it takes no container."""
        return None

    def after(self, progress: Progress) -> Self | None:
        """What remains to be done."""
        return None

    def resumed(self, run: Path) -> Self:
        """The trial from the step at which an earlier run left it."""
        return self

    def store(self, run: Path, progress: Progress) -> None:  # noqa: B027
        """Keeps what the step gave, other than its result."""

    def abandon(self, cause: InfraError) -> Progress:
        return self.ended(self.result_of(ungraded(cause)))

    def result_of(self, graded: Graded) -> TrialResult:
        return trial_result(self.task, self.patch, graded, arm=self.arm, trial=self.number)

    def ended(self, result: TrialResult) -> Progress:
        return Progress(replace(result, row=self.placed(result.row)))

    def placed(self, row: Trial) -> Trial:
        place = {"arm": self.arm, "trial": self.number, "folder": self.folder, "key": self.key}
        return row.model_copy(update=place | self.own_fields(row))


@dataclass(frozen=True, slots=True)
class PatchTrial(PlannedTrial):
    """Grades one prediction once."""

    prediction: Prediction | None

    @property
    def patch(self) -> bytes | None:
        return self.prediction.patch if self.prediction and not self.prediction.outage else None

    def at_once(self) -> Progress | None:
        if self.prediction and self.prediction.outage:
            return self.abandon(InfraError(self.prediction.outage))
        settled = without_container(self.patch)
        return self.ended(self.result_of(settled)) if settled else None

    def perform(self, worker: Worker) -> Progress:
        return self.at_once() or self.ended(worker.result(self.task, self.patch, self.key, reuse=self.may_be_cached))

    def own_fields(self, row: Trial) -> dict[str, Any]:
        given = self.prediction
        if not given:
            return {"folder": None}
        figures = {"tokens": given.tokens, "cost": given.cost, "steps": given.steps}
        return figures | {"seconds": _with_agent_time(row, given.seconds)}


@dataclass(frozen=True, slots=True)
class AgentTrial(PlannedTrial):
    """Runs an agent, then grades its patch. The patch is stored in between, so it is never paid for twice."""

    version: Version
    case: EvalCase | None = None
    count_at_limit: bool = False
    work: Work | None = None

    @property
    def patch(self) -> bytes | None:
        return self.work.patch if self.work else None

    @property
    def answer(self) -> Answer | None:
        """None while the agent has to run."""
        return self.work.to_grade(reads_response=bool(self.case)) if self.work else None

    @property
    def is_paid_for(self) -> bool:
        return self.answer is not None

    @property
    def entry(self) -> Eval:
        name = self.task.instance_id
        return self.case.entry if self.case else Eval(eval_id=name, eval_name=name, prompt=self.task.problem_statement)

    def perform(self, worker: Worker) -> Progress:
        try:
            if self.work and self.answer:
                return self.ended(self._judge(worker, self.work.record, self.answer))
            return self._solve(worker)
        except AgentInterrupted as error:
            return self._interrupted(error, error.record)
        except InfraError as error:
            return self.abandon(error)

    def after(self, progress: Progress) -> Self | None:
        return replace(self, work=progress.work) if progress.work else None

    def resumed(self, run: Path) -> Self:
        return replace(self, work=stored_work(run / self.folder))

    def store(self, run: Path, progress: Progress) -> None:
        folder = run / self.folder
        if progress.work:
            store_work(folder, progress.work)
        if progress.interrupted:
            store_interrupted(folder, progress.interrupted)
        if result := progress.result:
            checked = TypeAdapter(list[workspace.Graded]).validate_json(result.files.get(ASSERTIONS_FILE, b"[]"))
            timed_out = result.row.status is Status.AGENT_FAILED and self._ending is Ending.TIMEOUT
            workspace.write_trial(folder, self.entry, result.row, checked, timed_out=timed_out)

    def own_fields(self, row: Trial) -> dict[str, Any]:
        # The leaderboard has no rule for assertions.
        fields: dict[str, Any] = {"leaderboard_resolved": None} if self.case else {}
        if not self.work:
            return fields
        risks = [Finding(kind="box_risk", detail=risk) for risk in self.work.risks]
        findings = [*row.findings, *(risk for risk in risks if risk not in row.findings)]
        fields |= {"findings": findings, "patch_masked": "patch" in self.work.blanked}
        return fields | _spending(row, self.work.record)

    @property
    def _ending(self) -> Ending | None:
        return self.work.record.ending if self.work else None

    def _solve(self, worker: Worker) -> Progress:
        version, agent = self.version, make_agent(self.version.agent, self.task)
        retries = worker.runner.retries
        with worker.image(self.task) as image, ExitStack() as stack:
            pins = retries.call(lambda: worker.supply.new_pins(self.task, image))
            box = retries.call(lambda: stack.enter_context(self._box(worker, image)))
            limits, stop = version.agent.limits, worker.engine.stopping
            record = run_agent(agent, box, limits, skill=version.skill, trial=self.number, stop=stop)
            try:
                work = _take_patch(worker, self.task, box, record)
            except InfraError as error:
                return self._interrupted(error, record)
        return Progress(work=work, pins=pins)

    def _box(self, worker: Worker, image: str) -> AbstractContextManager[Box]:
        engine, limits = worker.engine, worker.settings.grading.limits
        lifetime = self.version.agent.limits.seconds + SPARE_SECONDS
        if self.case:
            return open_plain_box(engine, image, self.task, self.case.inputs, limits, lifetime=lifetime)
        return open_box(engine, image, self.task, limits, lifetime=lifetime)

    def _interrupted(self, cause: InfraError, record: AgentRecord) -> Progress:
        result = self.result_of(ungraded(cause))
        return replace(self.ended(result.with_row(**_spending(result.row, record))), interrupted=record)

    def _judge(self, worker: Worker, record: AgentRecord, answer: Answer) -> TrialResult:
        ending = record.ending
        if ending is Ending.FINISHED or (ending in _LIMITS and self.count_at_limit):
            return self._grade(worker, record, answer)
        note = f"{ending}: {' '.join(record.text.split())[:200]}".removesuffix(": ")
        failed = self.result_of(Graded(without_tests(Status.AGENT_FAILED, note)))
        if ending not in _LIMITS:
            return failed
        if not answer.patch.strip():
            return failed.with_row(would_resolve=False)
        try:
            graded = self._grade(worker, record, answer)
        except InfraError:
            return failed
        files = {name: content for name, content in graded.files.items() if name != ASSERTIONS_FILE}
        row = failed.row.model_copy(update={"would_resolve": graded.row.resolved, "image": graded.row.image})
        return TrialResult(row, graded.facts, files | {REPORT_FILE: failed.files[REPORT_FILE]})

    def _grade(self, worker: Worker, record: AgentRecord, answer: Answer) -> TrialResult:
        if not self.case:
            return worker.result(self.task, answer.patch, self.key, reuse=self.may_be_cached)
        graded, checked = self.case.grade(worker, answer, record.skill_used)
        result, listed = self.result_of(graded), json.dumps([one.model_dump() for one in checked]).encode()
        return replace(result, files={PATCH_FILE: result.files[PATCH_FILE], ASSERTIONS_FILE: listed})


def _take_patch(worker: Worker, task: Task, box: Box, record: AgentRecord) -> Work:
    try:
        patch = worker.runner.retries.call(box.patch)
    except BoxWrecked as error:
        worker.engine.refuse_if_stopping()  # a box that is being removed looks wrecked
        ending = Ending.CRASHED if record.ending is Ending.FINISHED else record.ending
        return Work(b"", record.model_copy(update={"ending": ending, "text": str(error)}))
    return Work.of(task, patch, record, box.risks)


def _spending(row: Trial, record: AgentRecord) -> dict[str, Any]:
    figures = record.model_dump(include={"tokens", "cost", "steps", "skill_used"})
    return figures | {"seconds": _with_agent_time(row, round(record.seconds, 3))}


def _with_agent_time(row: Trial, seconds: float | None) -> dict[str, float]:
    grading = {phase: taken for phase, taken in row.seconds.items() if phase != "agent"}
    return grading if seconds is None else {"agent": seconds, **grading}
