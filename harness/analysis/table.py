"""A run as a table, for aggregating."""

from typing import Any

import pandas as pd

from harness.runs.store.records import NOT_RUN, TrialRecord
from harness.runs.store.run import Run

# Unknown figures are NaN and unknown words are "", so that sums and groups need no special cases.
_PLAN = {"instance_id": object, "repo": object, "difficulty": object, "arm": object, "trial": int}
_OUTCOME = {
    "status": object, "graded": bool, "completed": bool, "resolved": bool, "credit": float, "stage": object,
    "tokens": float, "cost": float, "steps": float, "agent_seconds": float, "grading_seconds": float,
    "failed_tests": object, "note": object, "serious": bool, "network": bool, "folder": object,
    "would_resolve": object, "leaderboard_resolved": object, "proved": object, "no_proof": object,
    "failed_count": float, "absent_tests": object, "absent_count": float,
}  # fmt: skip
_NO_RECORD = (
    NOT_RUN, False, False, False, None, "", None, None, None, None, None, (), "", False, False, "",
    None, None, None, "", None, (), None,
)  # fmt: skip


def trial_table(run: Run) -> pd.DataFrame:
    """A row for each planned trial, by arm, then task in the set's order, then trial."""
    recorded = {(trial.instance_id, trial.arm, trial.trial): _outcome(trial) for trial in run.trials}
    rows = [
        (
            *(task.instance_id, task.repo, task.difficulty or "", arm.name, number),
            *recorded.get((task.instance_id, arm.name, number), _NO_RECORD),
        )
        for arm in run.info.arms
        for task in run.info.set.tasks
        for number in range(1, arm.trials + 1)
    ]
    columns = _PLAN | _OUTCOME
    return pd.DataFrame(rows, columns=list(columns), dtype=object).astype(columns)


def _outcome(trial: TrialRecord) -> tuple[Any, ...]:
    policy = trial.status.policy
    resolved = bool(trial.resolved)
    return (
        str(trial.status),
        policy.graded,
        policy.completed,
        resolved,
        1.0 if resolved else trial.credit if policy.graded else None,
        str(trial.stage or ""),
        trial.tokens,
        trial.cost,
        trial.steps,
        trial.seconds.get("agent"),
        trial.grading_seconds,
        tuple(trial.failed_tests),
        trial.note,
        bool(trial.findings) and any(finding.serious for finding in trial.findings),
        trial.network,
        trial.folder or "",
        trial.would_resolve,
        trial.leaderboard_resolved,
        trial.proved,
        trial.no_proof,
        trial.failed_count,
        tuple(trial.absent_tests),
        trial.absent_count,
    )
