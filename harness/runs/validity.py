"""Whether a task is sound: its gold patch resolves it, and with no patch just its FAIL_TO_PASS tests fail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel

from harness.errors import Exit
from harness.grading.status import Finding, Status
from harness.grading.verdict import Verdict
from harness.runs.records import Trial
from harness.runs.run import Run
from harness.runs.trial import PatchTrial, Progress
from harness.runs.worker import Worker
from harness.tasks.task import Task

GOLD, NO_PATCH = "gold", "no_patch"
_KIND = "unsound_task"


def flaws(task: Task, verdict: Verdict, *, gold: bool) -> list[str]:
    if gold:
        failing = _named((*verdict.unfixed, *verdict.broken)) if verdict.unfixed or verdict.broken else ""
        cause = verdict.note.removeprefix("the gold patch fails too: ") or verdict.status
        return [] if verdict.resolved else [f"with the gold patch: {f'{failing} failing' if failing else cause}"]
    if not verdict.outcomes:
        # Tests that do not even build without the fix are sound, if none of them is expected to hold.
        sound = verdict.status is Status.UNRESOLVED and not task.pass_to_pass
        return [] if sound else [f"with no patch: {verdict.note or verdict.status}"]
    passing = sorted(set(task.fail_to_pass).difference(verdict.unfixed))
    found = [f"with no patch: FAIL_TO_PASS {_named(passing)} passing"] if passing else []
    return found + ([f"with no patch: PASS_TO_PASS {_named(verdict.broken)} failing"] if verdict.broken else [])


@dataclass(frozen=True, slots=True)
class ValidationTrial(PatchTrial):
    """A trial whose flaws are kept as findings. It never takes a cached verdict."""

    def at_once(self) -> Progress | None:
        return None

    def perform(self, worker: Worker) -> Progress:
        graded = worker.grade(self.task, self.patch or b"", self.key)
        if graded.verdict.status is not Status.INFRA_ERROR:
            found = flaws(self.task, graded.verdict, gold=self.arm == GOLD)
            findings = tuple(Finding(kind=_KIND, detail=flaw) for flaw in found)
            graded = replace(graded, verdict=replace(graded.verdict, findings=findings))
        return self.ended(self.result_of(graded))


class Validation(BaseModel):
    """validation.json."""

    format_version: Literal[1] = 1
    valid_ids: list[str] = []
    broken: dict[str, list[str]] = {}
    flaky: dict[str, list[str]] = {}
    unchecked: dict[str, list[str]] = {}
    """Our own faults left trials ungraded."""
    need_network: list[str] = []
    """Valid only once they had one."""

    @property
    def exit_status(self) -> Exit:
        return Exit.FAILED if self.broken or self.flaky else Exit.INCOMPLETE if self.unchecked else Exit.DONE


def validation_of(run: Run) -> Validation:
    rows: dict[str, list[Trial]] = {task.instance_id: [] for task in run.info.set.tasks}
    for row in run.trials:
        rows[row.instance_id].append(row)
    result, planned = Validation(), sum(arm.trials for arm in run.info.arms)
    for name, trials in rows.items():
        ran = [row for row in trials if row.status is not Status.INFRA_ERROR]
        by_arm = [[_flaws(row) for row in ran if row.arm == arm] for arm in (GOLD, NO_PATCH)]
        causes = [
            f"{flaw} ({sum(flaw in found for found in arm)} of {len(arm)} runs)"
            for arm in by_arm
            for flaw in dict.fromkeys(flaw for found in arm for flaw in found)
        ]
        if causes:
            (result.broken if any(arm and all(arm) for arm in by_arm) else result.flaky)[name] = causes
        elif len(ran) < planned:
            result.unchecked[name] = sorted({row.note for row in trials if row not in ran}) or ["not run"]
        else:
            result.valid_ids.append(name)
    return result


def _flaws(row: Trial) -> list[str]:
    return [finding.detail for finding in row.findings if finding.kind == _KIND]


def _named(tests: Sequence[str]) -> str:

    more = f" and {len(tests) - 3} more" if len(tests) > 3 else ""
    return ", ".join(tests[:3]) + more + (" is" if len(tests) == 1 else " are")
