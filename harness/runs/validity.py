"""Whether a task is sound: its gold patch resolves it, and with no patch just its FAIL_TO_PASS tests fail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel

from harness.errors import Exit
from harness.grading.grader import Graded
from harness.grading.settings import STRICT
from harness.grading.status import Finding, Status
from harness.grading.verdict import Verdict
from harness.runs.records import Trial
from harness.runs.run import Run
from harness.runs.trial import PatchTrial, Progress
from harness.runs.worker import Worker
from harness.tasks.task import Task

GOLD, NO_PATCH = "gold", "no_patch"
_FLAW, _REMARK = "unsound_task", "rules_differ"


def flaws(task: Task, verdict: Verdict, *, gold: bool) -> list[str]:
    if gold and verdict.leaderboard_resolved and not verdict.resolved:
        return [f"with the gold patch: resolved only by the leaderboard's rule: {verdict.note or verdict.status}"]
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
    # The gold patch decides about a failure that the leaderboard's rule does not see: it mends it, or shares it.
    broken = [test for test in verdict.broken if test not in verdict.hidden]
    return found + ([f"with no patch: PASS_TO_PASS {_named(broken)} failing"] if broken else [])


def _remarks(graded: Graded, *, gold: bool) -> list[str]:
    """What the strict rule can live with, and someone who also wants the leaderboard's score should know."""
    verdict, found = graded.verdict, graded.evidence.facts.scrutiny if graded.evidence else None
    if not gold:
        hidden = list(verdict.hidden)
        return [f"with no patch: {_named(hidden)} passing only by the leaderboard's rule"] if hidden else []
    remarks = []
    if found and found.tolerated:
        remarks.append(f"with the gold patch: {_named(found.tolerated)} passing only by the leaderboard's rule")
    if verdict.resolved and not verdict.leaderboard_resolved:
        remarks.append(f"with the gold patch: not resolved by the leaderboard's rule: {verdict.note}")
    return remarks


@dataclass(frozen=True, slots=True)
class ValidationTrial(PatchTrial):
    """A trial whose flaws are kept as findings. It never takes a cached verdict."""

    def at_once(self) -> Progress | None:
        return None

    def perform(self, worker: Worker) -> Progress:
        graded = worker.grade(self.task, self.patch or b"", self.key)
        if graded.verdict.status is not Status.INFRA_ERROR:
            gold = self.arm == GOLD
            found = {_FLAW: flaws(self.task, graded.verdict, gold=gold), _REMARK: _remarks(graded, gold=gold)}
            findings = tuple(Finding(kind=kind, detail=detail) for kind in found for detail in found[kind])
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
    hosts: dict[str, list[str]] = {}
    """What each of those reached."""
    rules_differ: dict[str, list[str]] = {}
    """Valid by the strict rule, though the leaderboard's reads their tests otherwise."""
    no_proof: dict[str, str] | None = None
    """The valid tasks whose gold patch was not proved, and why. None if the rule asked for no proof."""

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
        by_arm = [[_details(row, _FLAW) for row in ran if row.arm == arm] for arm in (GOLD, NO_PATCH)]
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
            remarks = dict.fromkeys(remark for row in ran for remark in _details(row, _REMARK))
            if remarks:
                result.rules_differ[name] = list(remarks)
    if run.info.rule.name == STRICT:
        golds = (row for name in result.valid_ids for row in rows[name] if row.arm == GOLD)
        result.no_proof = {row.instance_id: row.no_proof for row in golds if not row.proved}
    return result


def _details(row: Trial, kind: str) -> list[str]:
    return [finding.detail for finding in row.findings if finding.kind == kind]


def _named(tests: Sequence[str]) -> str:
    more = f" and {len(tests) - 3} more" if len(tests) > 3 else ""
    return ", ".join(tests[:3]) + more + (" is" if len(tests) == 1 else " are")
