"""The deep checks of one task, as a trial of a validation's run. It so resumes, shards and merges as any other.

Each step takes one container, and what it found is stored before the next starts:

    1. the gold patch, run as its variants will be. If it fails, nothing more is tried
    2. a look at the image: leaks, names, and the files from which the variants are made
    3. a variant, and so on until none is left
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from harness.certificate.inspection import inspect
from harness.certificate.record import METHOD_VERSION, CheckName, Fate, Result, TaskCheck, TriedVariant
from harness.certificate.strength import Baseline, check_tests, run_gold, try_variant
from harness.certificate.variants import Plan, Variant, plan_variants
from harness.errors import InfraError
from harness.files import digest, write_json
from harness.grading.status import Status
from harness.grading.verdict import Verdict
from harness.grading.verifiers.protocol import Graded, ungraded
from harness.runs.store.records import TrialRecord
from harness.runs.store.result import TRIAL_FILE, TrialResult
from harness.runs.trial import StepResult, Trial
from harness.runs.worker import Worker

DEEP = "deep"
"""The name of the arm."""
CHECKS_FILE = "checks.json"
OWN_CHECKS: tuple[CheckName, ...] = ("tests", "names", "leaks")


class Progress(BaseModel):
    """checks.json: what has been found so far."""

    key: str = ""
    image: str = ""
    checks: dict[CheckName, TaskCheck] = {}
    variants: list[TriedVariant] = []

    @property
    def is_whole(self) -> bool:
        return self.checks.keys() == set(OWN_CHECKS)


def stored_progress(folder: Path, key: str) -> Progress:
    """What the folder holds of the trial with this key."""
    with suppress(OSError, ValidationError):
        progress = Progress.model_validate_json((folder / CHECKS_FILE).read_bytes())
        if progress.key == key:
            return progress
    return Progress(key=key)


@dataclass(frozen=True)
class _State:
    """Only `progress` is stored. A resumed trial takes its first two steps again, for the rest."""

    progress: Progress = field(default_factory=Progress)
    gold: Baseline | None = None
    plan: Plan | None = None

    @property
    def untried(self) -> list[Variant]:
        tried = {one.key for one in self.progress.variants}
        return [variant for variant in self.plan.variants if variant.key not in tried] if self.plan else []

    def finding(self, **fields: object) -> Self:
        return replace(self, progress=self.progress.model_copy(update=fields))


@dataclass(frozen=True)
class _Step(StepResult):
    state: _State = field(default_factory=_State)


@dataclass(frozen=True, slots=True)
class DeepTrial(Trial):
    """Its row is `resolved` if its own checks passed."""

    mutants: int
    state: _State = field(default_factory=_State)

    @property
    def patch(self) -> bytes:
        return self.task.gold

    @property
    def key(self) -> str:
        return digest(self.conditions, self.task.problem_statement, self.mutants, METHOD_VERSION)

    def resumed(self, run: Path) -> Self:
        """A row stands only beside its findings, and a check that could not be made is tried again."""
        progress = stored_progress(run / self.folder, self.key)
        if not progress.is_whole or any(check.result is Result.UNCHECKED for check in progress.checks.values()):
            (run / self.folder / TRIAL_FILE).unlink(missing_ok=True)
        kept = [one for one in progress.variants if one.fate is not Fate.NOT_RUN]
        return replace(self, state=_State(progress).finding(checks={}, variants=kept))

    def perform(self, worker: Worker) -> StepResult:
        try:
            with worker.image(self.task) as image:
                state = self._advance(worker, image)
            worker.backend.cancellation.raise_if_stopping()  # a container that was being removed shows nothing
        except InfraError as error:
            return StepResult(self.result(ungraded(error)))
        return _Step(self._ending(state.progress) if state.progress.is_whole else None, state=state)

    def store(self, run: Path, step: StepResult) -> None:
        if isinstance(step, _Step):
            write_json(run / self.folder / CHECKS_FILE, step.state.progress.model_dump(mode="json"))

    def next_step(self, step: StepResult) -> Self | None:
        if isinstance(step, _Step) and not step.state.progress.is_whole:
            return replace(self, state=step.state)
        return None

    def extra_fields(self, row: TrialRecord) -> dict[str, Any]:
        return {"leaderboard_resolved": row.resolved}

    def _advance(self, worker: Worker, image: str) -> _State:
        task, runner, state = self.task, worker.runner, self.state
        if state.progress.image != image:
            state = _State(Progress(key=self.key, image=image))

        gold = state.gold
        if not gold:
            if gold := run_gold(runner, task, image):
                return replace(state, gold=gold)
            skipped = TaskCheck.of([], ["not tried, since the gold patch failed in the run before these checks"])
            return state.finding(checks=dict.fromkeys(OWN_CHECKS, skipped), variants=[])

        if not state.plan:
            seen = runner.retries.call(lambda: inspect(worker.backend, task, image))
            state = state.finding(checks={"names": seen.names, "leaks": seen.leaks})
            state = replace(state, plan=plan_variants(task, seen.files, self.mutants))
        elif untried := state.untried:
            runner.expect(task, image, len(untried) - 1)
            tried = try_variant(runner, task, image, untried[0], gold)
            state = state.finding(variants=[*state.progress.variants, tried])

        if state.plan and not state.untried:
            tests = check_tests(state.plan, state.progress.variants)
            state = state.finding(checks={"tests": tests, **state.progress.checks})
        return state

    def _ending(self, progress: Progress) -> TrialResult:
        others = [f"{name} {one.result}" for name, one in progress.checks.items() if one.result is not Result.PASSED]
        status = Status.UNRESOLVED if others else Status.RESOLVED
        verdict = Verdict(status, credit=float(not others), note=", ".join(others))
        return self.result(Graded(verdict, image=progress.image))
