"""The life of one trial: a patch from a file or from an agent, then its grading.

A trial takes one step or two. For each, the driver calls `perform` on a worker, which may be on another machine and
touches no file of the run. Back on its own machine it calls `store`, and then `next_step`.

    PatchTrial   grade the prediction
    AgentTrial   run the agent, and store its work; then grade that

The state of a machine cannot be stored, so for a Harbor task `machine_trial.py` does both in one step.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from harness.agents.adapters.registry import make_agent
from harness.agents.box import Box, open_box
from harness.agents.record import AgentEnding, AgentInterrupted, AgentRecord
from harness.agents.run import SPARE_SECONDS, run_agent
from harness.agents.shell import BoxWrecked
from harness.agents.work.artifacts import collect_artifacts
from harness.errors import InfraError
from harness.files import digest
from harness.grading.status import Finding, Status
from harness.grading.verdict import without_tests
from harness.grading.verifiers.protocol import Answer, AssertionResult, Graded, ungraded
from harness.grading.verifiers.tests import without_container
from harness.images.settings import Pin
from harness.logs import Logger
from harness.redaction import redact
from harness.runs.formats import skill_forge
from harness.runs.store.records import TrialRecord
from harness.runs.store.result import ASSERTIONS_FILE, REPORT_FILE, TrialResult, trial_result
from harness.runs.store.work import AgentWork, store_interrupted, store_work, stored_work
from harness.runs.versions import AgentVersion
from harness.runs.worker import Worker
from harness.tasks.predictions import Prediction
from harness.tasks.task import Task
from harness.tasks.verification.kinds import ByAssertions, ByTests, Eval
from harness.tasks.verification.outputs import Outputs

_log = Logger(__name__)

_LIMITS = (AgentEnding.STEP_LIMIT, AgentEnding.COST_LIMIT, AgentEnding.TIMEOUT)


@dataclass(frozen=True)
class StepResult:
    """What one step of a trial gave."""

    result: TrialResult | None = None
    """Set once the trial has ended."""
    work: AgentWork | None = None
    interrupted: AgentRecord | None = None
    """What an agent did and spent before our fault, or a stop, ended it."""
    pins: dict[str, Pin] = field(default_factory=dict)
    """The image that the agent worked in, by its name."""

    @property
    def is_our_fault(self) -> bool:
        """Whether it ended in a fault of ours that is worth another try."""
        return bool(self.result and self.result.row.status.policy.retried)

    @property
    def cost(self) -> float:
        """What the agent and the judge are known to have spent."""
        record = self.work.record if self.work else self.interrupted
        spent = record.known_cost if record else 0.0
        if self.result and self.result.row.judging:
            spent += self.result.row.judging.cost or 0.0
        return spent


@dataclass(frozen=True, slots=True)
class Trial(ABC):
    """One attempt of one arm at one task. It can be pickled."""

    task: Task
    arm: str
    number: int
    folder: str
    """Relative to the run. It is also the trial's id, in run.log and elsewhere."""
    conditions: str
    """From the run's identity: a hash of all that decides the verdict but the patch and the image's id."""
    cache: bool

    @property
    @abstractmethod
    def patch(self) -> bytes | None:
        """What is graded, once there is something."""

    @property
    def key(self) -> str:
        """A hash of the patch and the conditions, by which a verdict is reused."""
        return "" if self.patch is None else digest(self.conditions, self.patch)

    @property
    def is_paid_for(self) -> bool:
        """Whether no agent has to run for it."""
        return True

    def resumed(self, run: Path) -> Self:
        """The trial from the step at which an earlier run left it."""
        return self

    def result_without_worker(self) -> TrialResult | None:
        """Its result, if that is known with nothing run. `perform` is then never called."""
        return None

    @abstractmethod
    def perform(self, worker: Worker) -> StepResult:
        """Does one step. A fault of ours is a result, not an exception."""

    def store(self, run: Path, step: StepResult) -> None:  # noqa: B027
        """Keeps what the step gave, other than its result."""

    def next_step(self, step: StepResult) -> Self | None:
        """The trial as it goes on after this step, unless it has ended."""
        return None

    def result(self, graded: Graded) -> TrialResult:
        return self.as_own(trial_result(self.task, self.patch, graded, arm=self.arm, trial=self.number))

    def as_own(self, result: TrialResult) -> TrialResult:
        """Makes the result of grading a patch, which may be cached or stored, into this trial's."""
        identity = {"arm": self.arm, "trial": self.number, "folder": self.folder, "key": self.key}
        return result.with_row(**identity | self.extra_fields(result.row))

    def as_twin(self, result: TrialResult, of: "Trial") -> TrialResult:
        """Makes another trial's result for the same patch into this one's."""
        return self.as_own(result.with_row(same_as=result.row.same_as or of.folder, seconds={}))

    @abstractmethod
    def extra_fields(self, row: TrialRecord) -> dict[str, Any]:
        """What its row holds that grading cannot know, such as the cost of the patch."""


@dataclass(frozen=True, slots=True)
class PatchTrial(Trial):
    """Grades one prediction once."""

    prediction: Prediction | None
    later: int = 0
    """How many trials of the same task the plan has after it."""

    @property
    def patch(self) -> bytes | None:
        if not self.prediction or self.prediction.outage:
            return None
        return self.prediction.patch

    def result_without_worker(self) -> TrialResult | None:
        if self.prediction and self.prediction.outage:
            return self.result(ungraded(self.prediction.outage))
        if self.patch is not None and not self.task.verification.sees_only_the_patch:
            return None  # what doing nothing earns is for its verifier to say
        graded = without_container(self.patch)
        return self.result(graded) if graded else None

    def perform(self, worker: Worker) -> StepResult:
        answer = Answer(self.patch or b"")
        result = worker.grade_or_reuse(self.task, answer, self.key, cache=self.cache, later=self.later)
        return StepResult(self.as_own(result))

    def extra_fields(self, row: TrialRecord) -> dict[str, Any]:
        given = self.prediction
        if not given:
            return {"folder": None}
        seconds = _with_agent_time(row, given.seconds)
        return {"tokens": given.tokens, "cost": given.cost, "steps": given.steps, "seconds": seconds}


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
        """What there is to grade, or None while the agent has to run."""
        if not self.work:
            return None
        answer = self.work.to_grade(only_the_patch=self.task.verification.sees_only_the_patch)
        # An arm that has no skill has not used one.
        return answer._replace(skill_used=False) if answer and not self.version.skill else answer

    @property
    def is_paid_for(self) -> bool:
        return self.answer is not None

    @property
    def entry(self) -> Eval:
        """The task as an entry of an evals.json."""
        if isinstance(self.task.verification, ByAssertions):
            return self.task.verification.entry
        name = self.task.instance_id
        return Eval(eval_id=name, eval_name=name, prompt=self.task.problem_statement)

    def resumed(self, run: Path) -> Self:
        return replace(self, work=stored_work(run / self.folder))

    def perform(self, worker: Worker) -> StepResult:
        try:
            if self.work and self.answer:
                return StepResult(self.as_own(self._grade(worker, self.work.record, self.answer)))
            return self._run_agent(worker)
        except AgentInterrupted as error:
            return self._interrupted(error, error.record)
        except InfraError as error:
            return StepResult(self.result(ungraded(error)))

    def _run_agent(self, worker: Worker) -> StepResult:
        """The first step."""
        settings = self.version.agent
        agent = make_agent(settings, self.task)
        retry, cancellation = worker.runner.retries.call, worker.backend.cancellation
        with worker.image(self.task) as image, ExitStack() as stack:
            pins = retry(lambda: worker.supply.pins.to_add(self.task, image))
            box = retry(lambda: stack.enter_context(self._open_box(worker, image)))
            record = run_agent(
                agent, box, settings, skill=self.version.skill, trial=self.number, cancellation=cancellation
            )
            _log.debug("agent: %.1f s, %s", record.seconds, record.ending)
            try:
                work = self._take_work(worker, box, record)
            except InfraError as error:
                return self._interrupted(error, record)
            return StepResult(work=with_artifacts(work, box, settings.artifacts), pins=pins)

    def _open_box(self, worker: Worker, image: str) -> AbstractContextManager[Box]:
        agent, resources = self.version.agent, worker.settings.grading.limits
        lifetime, tools = agent.limits.seconds + SPARE_SECONDS, worker.tools.get(agent, image)
        return open_box(worker.backend, image, self.task, resources, lifetime=lifetime, tools=tools)

    def _take_work(self, worker: Worker, box: Box, record: AgentRecord) -> AgentWork:
        retry, inputs = worker.runner.retries.call, self.task.inputs
        try:
            if inputs is None:
                return AgentWork.of(self.task, retry(box.patch), record, box.risks)
            outputs = retry(box.outputs)
            return AgentWork.of(self.task, outputs.diff(inputs), record, box.risks, outputs)
        except BoxWrecked as error:
            worker.backend.cancellation.raise_if_stopping()  # a box that is being removed looks wrecked
            ending = AgentEnding.CRASHED if record.ending is AgentEnding.FINISHED else record.ending
            wrecked = record.model_copy(update={"ending": ending, "text": str(error)})
            return AgentWork(b"", wrecked, outputs=None if inputs is None else Outputs())

    def _interrupted(self, cause: InfraError, record: AgentRecord) -> StepResult:
        result = self.result(ungraded(cause))
        if not self.work:  # else the row has the spending of the stored work
            result = result.with_row(**_spending(result.row, record))
        return StepResult(result, interrupted=record)

    def _grade(self, worker: Worker, record: AgentRecord, answer: Answer) -> TrialResult:
        """The second step."""
        hit_a_limit = record.ending in _LIMITS
        if record.ending is AgentEnding.FINISHED or (hit_a_limit and self.count_at_limit):
            return worker.grade_or_reuse(self.task, answer, self.key, cache=self.cache)

        note = f"{record.ending}: {' '.join((record.refusal or record.text).split())[:200]}".removesuffix(": ")
        failed = self.result(Graded(without_tests(Status.AGENT_FAILED, note)))
        if not hit_a_limit:
            return failed
        if not answer.patch.strip():
            return failed.with_row(would_resolve=False)

        # The trial has failed, and its patch is graded only for information.
        graded = worker.grade_or_reuse(self.task, answer, self.key, cache=self.cache)
        failed = failed.with_row(judging=graded.row.judging)
        if graded.row.status is Status.INFRA_ERROR:
            return failed
        files = {name: content for name, content in graded.files.items() if name != ASSERTIONS_FILE}
        files[REPORT_FILE] = failed.files[REPORT_FILE]
        result = TrialResult(failed.row, graded.facts, files)
        return result.with_row(would_resolve=graded.row.resolved, image=graded.row.image)

    def store(self, run: Path, step: StepResult) -> None:
        folder = run / self.folder
        if step.work:
            store_work(folder, step.work)
        if step.interrupted:
            store_interrupted(folder, step.interrupted)
        if result := step.result:
            assertions = TypeAdapter(list[AssertionResult]).validate_json(result.files.get(ASSERTIONS_FILE, b"[]"))
            ran_out_of_time = self.work is not None and self.work.record.ending is AgentEnding.TIMEOUT
            timed_out = ran_out_of_time and result.row.status is Status.AGENT_FAILED
            skill_forge.write_trial(folder, self.entry, result.row, assertions, timed_out=timed_out)

    def next_step(self, step: StepResult) -> Self | None:
        return replace(self, work=step.work) if step.work and not step.result else None

    def extra_fields(self, row: TrialRecord) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if not isinstance(self.task.verification, ByTests):
            fields["leaderboard_resolved"] = None  # the leaderboard has no rule for assertions
        if self.work:
            risks = [Finding(kind="box_risk", detail=risk) for risk in self.work.risks]
            fields["findings"] = [*row.findings, *(risk for risk in risks if risk not in row.findings)]
            fields["patch_masked"] = "patch" in self.work.blanked
            fields |= _spending(row, self.work.record)
        return fields


def with_artifacts(work: AgentWork, box: Box, patterns: Sequence[str]) -> AgentWork:
    """The work, with the box's files that match."""
    if not patterns:
        return work
    artifacts, notes = collect_artifacts(box.sandbox, box.workdir, patterns)
    return replace(work, artifacts=artifacts, risks=(*work.risks, *map(redact, notes)))


def _spending(row: TrialRecord, record: AgentRecord) -> dict[str, Any]:
    figures = record.model_dump(include={"tokens", "cost", "steps", "skill_used"})
    return figures | {"seconds": _with_agent_time(row, round(record.seconds, 3))}


def _with_agent_time(row: TrialRecord, seconds: float | None) -> dict[str, float]:
    grading = {phase: taken for phase, taken in row.seconds.items() if phase != "agent"}
    return grading if seconds is None else {"agent": seconds, **grading}
