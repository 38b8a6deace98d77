"""What a trainer gets for one patch."""

from dataclasses import dataclass, field
from typing import Self

from harness.errors import InfraError
from harness.grading.status import Finding, Status
from harness.grading.verifiers.protocol import Graded, ungraded
from harness.runs.store.result import LOG_FILE, TrialResult, trial_result
from harness.tasks.task import Task


@dataclass(frozen=True)
class Grade:
    """A patch's reward, with its verdict and log. `note`, `findings`, `failed_tests` and `log` tell of hidden tests."""

    instance_id: str
    status: Status
    reward: int | None
    """1 if the task is resolved, and 0 if not. None if the fault was ours or the task's: mask that sample."""
    credit: float | None
    """Partial credit, from 0 to 1. None where it is unknown."""
    leaderboard_resolved: bool | None
    proved: bool | None
    note: str
    findings: tuple[Finding, ...]
    failed_tests: tuple[str, ...]
    """The first ten that count against it."""
    cached: bool
    """Whether the verdict came from the cache, with no test run."""
    log: str = field(repr=False)
    """The tests' output. Empty if none ran."""

    @classmethod
    def of(cls, result: TrialResult) -> Self:
        row = result.row
        return cls(
            instance_id=row.instance_id,
            status=row.status,
            reward=None if row.resolved is None else int(row.resolved),
            credit=row.credit,
            leaderboard_resolved=row.leaderboard_resolved,
            proved=row.proved,
            note=row.note,
            findings=tuple(row.findings),
            failed_tests=tuple(row.failed_tests),
            cached=row.cached,
            log=result.files.get(LOG_FILE, b"").decode(errors="replace"),
        )

    @classmethod
    def untested(cls, task: Task, graded: Graded) -> Self:
        return cls.of(trial_result(task, None, graded, arm="", trial=1))

    @classmethod
    def our_fault(cls, task: Task, cause: InfraError | str) -> Self:
        return cls.untested(task, ungraded(cause))
