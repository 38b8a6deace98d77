"""A run as a table, with a row for each planned trial."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness.grading.status import Stage, Status
from harness.runs.store.records import NOT_RUN, TrialRecord
from harness.runs.store.run import Run

CAUSE_UNKNOWN = "cause_unknown"
UNGRADED = "ungraded"
FIXED_NONE_AND_BROKE, FIXED_SOME_AND_BROKE = "fixed_none_and_broke", "fixed_some_and_broke"
FIXED_BUT_BROKE = "fixed_but_broke"

ENDINGS = {
    CAUSE_UNKNOWN: "failed, cause unknown",
    Stage.NO_PATCH.value: "no patch",
    Stage.DID_NOT_APPLY.value: "did not apply",
    Stage.TESTS_DID_NOT_RUN.value: "tests did not run",
    Stage.TAMPERED.value: "tampered",
    Stage.BROKE_PASS_TO_PASS.value: "broke PASS_TO_PASS",
    FIXED_NONE_AND_BROKE: "fixed nothing and broke others",
    Stage.FIXED_NONE.value: "fixed none",
    FIXED_SOME_AND_BROKE: "fixed some and broke others",
    Stage.FIXED_SOME.value: "fixed some",
    FIXED_BUT_BROKE: "fixed, but broke others",
    Stage.RESOLVED.value: "resolved",
    UNGRADED: "ungraded",
}
"""The funnel's steps, in order, with their labels. Each planned trial ends in exactly one.

"broke PASS_TO_PASS" is for a trial of which it is not known what it fixed.
"""


class TrialRow(NamedTuple):
    """The columns of the CSV report, in order. The defaults are those of a trial that has no record."""

    instance_id: str
    repo: str
    difficulty: str | None
    arm: str
    trial: int
    status: str = NOT_RUN
    graded: bool = False
    resolved: bool | None = None
    credit: float | None = None
    ending: str = UNGRADED
    tokens: int | None = None
    cost: float | None = None
    steps: int | None = None
    agent_seconds: float | None = None
    grading_seconds: float | None = None
    serious: bool = False
    network: bool = False
    failed_tests: Sequence[str] = ()
    note: str = ""
    folder: str | None = None
    would_resolve: bool | None = None
    leaderboard_resolved: bool | None = None
    proved: bool | None = None
    no_proof: str = ""
    failed_count: int | None = None
    absent_tests: Sequence[str] = ()
    absent_count: int | None = None
    unfixed_count: int | None = None
    fixed_count: int | None = None
    kept_count: int | None = None

    @property
    def failure_reason(self) -> str:
        if self.status == Status.UNRESOLVED and self.failed_tests and not self.leaderboard_resolved:
            first = self.failed_tests[0]
            return f"{first} (absent)" if first in self.absent_tests else first
        return f"{self.status}: {self.note}" if self.note else self.status


_AS_RECORDED = [*(TrialRecord.model_fields.keys() & TrialRow._fields), "grading_seconds"]
"""The columns that a record has under the same name."""


def trial_rows(run: Run) -> list[TrialRow]:
    """The rows by arm, then task in the set's order, then trial."""
    rows = {
        (task.instance_id, arm.name, number): TrialRow(task.instance_id, task.repo, task.difficulty, arm.name, number)
        for arm in run.info.arms
        for task in run.info.set.tasks
        for number in range(1, run.owed(arm, task.instance_id) + 1)
    }
    for trial in run.trials:
        place = trial.instance_id, trial.arm, trial.trial
        rows[place] = _filled(rows[place], trial)
    return list(rows.values())


def first_failures(rows: Iterable[TrialRow]) -> dict[str, str]:
    """By task, why its first failed trial failed."""
    reasons: dict[str, str] = {}
    for row in rows:
        if row.graded and not row.resolved:
            reasons.setdefault(row.instance_id, row.failure_reason)
    return reasons


def ending_of(trial: TrialRecord) -> str:
    """One of `ENDINGS`."""
    if trial.resolved:
        return Stage.RESOLVED
    if trial.stage is Stage.BROKE_PASS_TO_PASS and trial.unfixed_count is not None:
        if not trial.unfixed_count:
            return FIXED_BUT_BROKE
        return FIXED_SOME_AND_BROKE if trial.fixed_count else FIXED_NONE_AND_BROKE
    return (trial.stage or CAUSE_UNKNOWN) if trial.status.policy.graded else UNGRADED


def _filled(row: TrialRow, trial: TrialRecord) -> TrialRow:
    fields = {name: getattr(trial, name) for name in _AS_RECORDED}
    fields["agent_seconds"] = trial.seconds.get("agent")
    fields["serious"] = any(finding.serious for finding in trial.findings)
    fields["ending"] = ending_of(trial)
    if trial.resolved:
        fields |= {"graded": True, "credit": 1.0}
    elif trial.status.policy.graded:
        fields |= {"graded": True, "resolved": False}
    return row._replace(**fields)
