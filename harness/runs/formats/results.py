"""Verdicts that another tool reached, as every reader returns them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.grading.status import Stage, Status
from harness.runs.store.records import PUBLISHED, TrialRecord
from harness.runs.store.result import failures
from harness.tasks.verification import Eval


class PublishedVerdict(NamedTuple):
    """How one trial of one task ended. None is what the source does not tell."""

    status: Status
    stage: Stage | None = None
    note: str = ""
    credit: float | None = None
    failed_tests: tuple[str, ...] | None = None
    tokens: int | None = None
    cost: float | None = None
    steps: int | None = None
    agent_seconds: float | None = None
    skill_used: bool | None = None

    def row(self, instance_id: str, arm: str, trial: int, rule: str) -> TrialRecord:
        resolved = self.status is Status.RESOLVED if self.status.policy.graded else None
        fields = self._asdict()
        failed, seconds = fields.pop("failed_tests"), fields.pop("agent_seconds")
        if failed is not None:
            fields |= failures(failed)
        if seconds:
            fields["seconds"] = {"agent": seconds}
        if rule == PUBLISHED:
            fields["leaderboard_resolved"] = resolved
            if resolved:
                fields |= {"proved": False, "no_proof": "its verdict was reached elsewhere"}
        return TrialRecord(instance_id=instance_id, arm=arm, trial=trial, resolved=resolved, **fields)


def no_verdict(cause: str) -> PublishedVerdict:
    """An ungraded trial: what an outage, or an ending of unknown cause, must be read as."""
    return PublishedVerdict(Status.INFRA_ERROR, note=cause)


ABSENT = PublishedVerdict(Status.NO_PREDICTION, Stage.NO_PATCH, "no verdict was published", 0.0)


@dataclass(frozen=True)
class PublishedTrial:
    """One trial of one system over a set."""

    source: str
    verdicts: dict[str, PublishedVerdict]
    """By instance id."""
    unlisted: PublishedVerdict = ABSENT
    """For the other tasks. A file that lists successes says nothing of its failures."""
    system: str | None = None
    """The name of its arm, where the source has one."""
    model: str | None = None
    published_percent: float | None = None
    total: int | None = None
    """How many tasks the source says that it covers."""


@dataclass(frozen=True)
class PublishedResults:
    """All that one file or folder holds."""

    trials: list[PublishedTrial]
    rule: str = PUBLISHED
    tasks: tuple[str, ...] = ()
    """The ids of all that were asked for, from a reader that `LISTS_ITS_TASKS`."""
    evals: dict[str, Eval] = field(default_factory=dict)
    """By instance id, where the source describes them."""
    warnings: list[str] = field(default_factory=list)


def by_arm(trials: Iterable[PublishedTrial], unnamed: str) -> dict[str, list[PublishedTrial]]:
    """Each system is an arm. The trials that name none go under `unnamed`."""
    arms: dict[str, list[PublishedTrial]] = {}
    for trial in trials:
        arms.setdefault(trial.system or unnamed, []).append(trial)
    return arms
