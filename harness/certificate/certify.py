"""Makes a task's certificate from what a validation's run has stored."""

from collections.abc import Sequence

from harness.certificate.record import Certificate, CheckName, Result, TaskCheck
from harness.certificate.trial import DEEP, OWN_CHECKS, Progress, stored_progress
from harness.runs.store.records import TaskInfo, TrialRecord
from harness.runs.store.run import Run, trial_path


def certificate_of(
    run: Run, task: TaskInfo, rows: Sequence[TrialRecord], valid: TaskCheck, proof: TaskCheck
) -> Certificate:
    """`rows` are the task's. `valid` and `proof` are what its runs with and without the gold patch showed."""
    row = next((row for row in rows if row.arm == DEEP), None)
    progress = Progress()
    if row and row.folder and row.status.policy.graded:
        progress = stored_progress(trial_path(run, row.folder), row.key)
    missing = TaskCheck.of([], [row.note if row and row.resolved is None else "not run"])
    own = {name: progress.checks.get(name, missing) for name in OWN_CHECKS}
    checks: dict[CheckName, TaskCheck] = {"valid": valid, **own, "proof": proof}
    return Certificate(
        digest=task.digest,
        statement=task.wording,
        parser=task.parser,
        image=task.image,
        image_id=progress.image or None,
        certified=all(check.result is Result.PASSED for check in checks.values()),
        checks=checks,
        variants=progress.variants,
    )
