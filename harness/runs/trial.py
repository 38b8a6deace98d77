"""The life of one trial: a patch from a file or from an agent, then its grading.

A trial can be pickled. `perform` runs on a worker, does one step and touches no file of the run. `store` and
`resumed` run on the driver's machine.
"""

import logging
from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from harness.agents.adapters.registry import make_agent
from harness.agents.box import Box, open_box
from harness.agents.record import AgentEnding, AgentInterrupted, AgentRecord
from harness.agents.run import SPARE_SECONDS, run_agent
from harness.agents.snapshot import BoxWrecked
from harness.errors import InfraError
from harness.files import digest
from harness.grading.status import Finding, Status
from harness.grading.verdict import without_tests
from harness.grading.verifiers.protocol import Answer, AssertionResult, Graded
from harness.grading.verifiers.tests import without_container
from harness.images.settings import Pin
from harness.runs.formats import skill_forge
from harness.runs.store.records import TrialRecord
from harness.runs.store.result import ASSERTIONS_FILE, REPORT_FILE, TrialResult, trial_result
from harness.runs.store.work import AgentWork, store_interrupted, store_work, stored_work
from harness.runs.versions import AgentVersion
from harness.runs.worker import Worker, ungraded
from harness.tasks.predictions import Prediction
from harness.tasks.task import Task
from harness.tasks.verification import ByAssertions, ByTests, Eval

_log = logging.getLogger(__name__)

_LIMITS = (AgentEnding.STEP_LIMIT, AgentEnding.COST_LIMIT, AgentEnding.TIMEOUT)


@dataclass(frozen=True)
class StepResult:
    """What one step of a trial gave."""

    result: TrialResult | None = None
    work: AgentWork | None = None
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
class Trial(ABC):
    task: Task
    arm: str
    number: int
    folder: str
    """Relative to the run. No other trial of the run has it."""
    conditions: str
    """From the run's identity: a hash of all that decides the verdict but the patch and the image's id."""
    cache: bool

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
    def perform(self, worker: Worker) -> StepResult:
        """Does the next step. A fault of ours is a result."""

    @abstractmethod
    def own_fields(self, row: TrialRecord) -> dict[str, Any]:
        """What the row says of this trial, as against what grading says of its patch."""

    def at_once(self) -> StepResult | None:
        """The end, if it takes no container."""
        return None

    def after(self, progress: StepResult) -> Self | None:
        """What remains to be done."""
        return None

    def resumed(self, run: Path) -> Self:
        """The trial from the step at which an earlier run left it."""
        return self

    def store(self, run: Path, progress: StepResult) -> None:  # noqa: B027
        """Keeps what the step gave, other than its result."""

    def abandon(self, cause: InfraError) -> StepResult:
        return self.ended(self.result_of(ungraded(cause)))

    def result_of(self, graded: Graded) -> TrialResult:
        return trial_result(self.task, self.patch, graded, arm=self.arm, trial=self.number)

    def ended(self, result: TrialResult) -> StepResult:
        return StepResult(replace(result, row=self.placed(result.row)))

    def placed(self, row: TrialRecord) -> TrialRecord:
        place = {"arm": self.arm, "trial": self.number, "folder": self.folder, "key": self.key}
        return row.model_copy(update=place | self.own_fields(row))


@dataclass(frozen=True, slots=True)
class PatchTrial(Trial):
    """Grades one prediction once."""

    prediction: Prediction | None

    @property
    def patch(self) -> bytes | None:
        return self.prediction.patch if self.prediction and not self.prediction.outage else None

    def at_once(self) -> StepResult | None:
        if self.prediction and self.prediction.outage:
            return self.abandon(InfraError(self.prediction.outage))
        settled = without_container(self.patch)
        return self.ended(self.result_of(settled)) if settled else None

    def perform(self, worker: Worker) -> StepResult:
        return self.at_once() or self.ended(
            worker.result(self.task, Answer(self.patch or b""), self.key, cache=self.cache)
        )

    def own_fields(self, row: TrialRecord) -> dict[str, Any]:
        given = self.prediction
        if not given:
            return {"folder": None}
        figures = {"tokens": given.tokens, "cost": given.cost, "steps": given.steps}
        return figures | {"seconds": _with_agent_time(row, given.seconds)}


@dataclass(frozen=True, slots=True)
class AgentTrial(Trial):
    """Runs an agent, then grades its patch. The patch is stored in between, so it is never paid for twice."""

    version: AgentVersion
    count_at_limit: bool = False
    work: AgentWork | None = None

    @property
    def patch(self) -> bytes | None:
        return self.work.patch if self.work else None

    @property
    def answer(self) -> Answer | None:
        """None while the agent has to run."""
        return self.work.to_grade(reads_response=not self.task.verification.sees_only_the_patch) if self.work else None

    @property
    def is_paid_for(self) -> bool:
        return self.answer is not None

    @property
    def entry(self) -> Eval:
        name = self.task.instance_id
        if isinstance(self.task.verification, ByAssertions):
            return self.task.verification.entry
        return Eval(eval_id=name, eval_name=name, prompt=self.task.problem_statement)

    def perform(self, worker: Worker) -> StepResult:
        try:
            if self.work and self.answer:
                return self.ended(self._judge(worker, self.work.record, self.answer))
            return self._solve(worker)
        except AgentInterrupted as error:
            return self._interrupted(error, error.record)
        except InfraError as error:
            return self.abandon(error)

    def after(self, progress: StepResult) -> Self | None:
        return replace(self, work=progress.work) if progress.work else None

    def resumed(self, run: Path) -> Self:
        return replace(self, work=stored_work(run / self.folder))

    def store(self, run: Path, progress: StepResult) -> None:
        folder = run / self.folder
        if progress.work:
            store_work(folder, progress.work)
        if progress.interrupted:
            store_interrupted(folder, progress.interrupted)
        if result := progress.result:
            checked = TypeAdapter(list[AssertionResult]).validate_json(result.files.get(ASSERTIONS_FILE, b"[]"))
            timed_out = result.row.status is Status.AGENT_FAILED and self._ending is AgentEnding.TIMEOUT
            skill_forge.write_trial(folder, self.entry, result.row, checked, timed_out=timed_out)

    def own_fields(self, row: TrialRecord) -> dict[str, Any]:
        # The leaderboard has no rule for assertions.
        fields: dict[str, Any] = {} if isinstance(self.task.verification, ByTests) else {"leaderboard_resolved": None}
        if not self.work:
            return fields
        risks = [Finding(kind="box_risk", detail=risk) for risk in self.work.risks]
        findings = [*row.findings, *(risk for risk in risks if risk not in row.findings)]
        fields |= {"findings": findings, "patch_masked": "patch" in self.work.blanked}
        return fields | _spending(row, self.work.record)

    @property
    def _ending(self) -> AgentEnding | None:
        return self.work.record.ending if self.work else None

    def _solve(self, worker: Worker) -> StepResult:
        version, agent = self.version, make_agent(self.version.agent, self.task)
        retries = worker.runner.retries
        with worker.image(self.task) as image, ExitStack() as stack:
            pins = retries.call(lambda: worker.supply.new_pins(self.task, image))
            opening = partial(open_box, worker.backend, image, self.task, worker.settings.grading.limits)
            lifetime = version.agent.limits.seconds + SPARE_SECONDS
            box = retries.call(lambda: stack.enter_context(opening(lifetime=lifetime)))
            limits, stop = version.agent.limits, worker.backend.cancellation.stopping
            record = run_agent(agent, box, limits, skill=version.skill, trial=self.number, stop=stop)
            _log.debug("agent: %.1f s, %s", record.seconds, record.ending)
            try:
                work = _take_patch(worker, self.task, box, record)
            except InfraError as error:
                return self._interrupted(error, record)
        return StepResult(work=work, pins=pins)

    def _interrupted(self, cause: InfraError, record: AgentRecord) -> StepResult:
        result = self.result_of(ungraded(cause))
        return replace(self.ended(result.with_row(**_spending(result.row, record))), interrupted=record)

    def _judge(self, worker: Worker, record: AgentRecord, answer: Answer) -> TrialResult:
        ending = record.ending
        if ending is AgentEnding.FINISHED or (ending in _LIMITS and self.count_at_limit):
            return worker.result(self.task, answer, self.key, cache=self.cache)
        note = f"{ending}: {' '.join(record.text.split())[:200]}".removesuffix(": ")
        failed = self.result_of(Graded(without_tests(Status.AGENT_FAILED, note)))
        if ending not in _LIMITS:
            return failed
        if not answer.patch.strip():
            return failed.with_row(would_resolve=False)
        graded = worker.result(self.task, answer, self.key, cache=self.cache)
        if graded.row.status is Status.INFRA_ERROR:
            return failed
        files = {name: content for name, content in graded.files.items() if name != ASSERTIONS_FILE}
        row = failed.row.model_copy(update={"would_resolve": graded.row.resolved, "image": graded.row.image})
        return TrialResult(row, graded.facts, files | {REPORT_FILE: failed.files[REPORT_FILE]})


def _take_patch(worker: Worker, task: Task, box: Box, record: AgentRecord) -> AgentWork:
    try:
        patch = worker.runner.retries.call(box.patch)
    except BoxWrecked as error:
        worker.backend.cancellation.raise_if_stopping()  # a box that is being removed looks wrecked
        ending = AgentEnding.CRASHED if record.ending is AgentEnding.FINISHED else record.ending
        return AgentWork(b"", record.model_copy(update={"ending": ending, "text": str(error)}))
    return AgentWork.of(task, patch, record, box.risks)


def _spending(row: TrialRecord, record: AgentRecord) -> dict[str, Any]:
    figures = record.model_dump(include={"tokens", "cost", "steps", "skill_used"})
    return figures | {"seconds": _with_agent_time(row, round(record.seconds, 3))}


def _with_agent_time(row: TrialRecord, seconds: float | None) -> dict[str, float]:
    grading = {phase: taken for phase, taken in row.seconds.items() if phase != "agent"}
    return grading if seconds is None else {"agent": seconds, **grading}
