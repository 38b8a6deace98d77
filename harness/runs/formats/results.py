"""Verdicts that another tool reached, as every reader returns them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.files import digest
from harness.grading.status import Stage, Status
from harness.runs.store.records import PUBLISHED, SetInfo, TaskInfo, TrialRecord
from harness.runs.store.result import failures
from harness.tasks.verification.kinds import Eval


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
    assertions: dict[str, bool] | None = None
    counts: dict[str, int] | None = None
    """`TestsStatus.counts`."""
    rewards: dict[str, float] | None = None
    test_seconds: float | None = None

    def row(self, instance_id: str, arm: str, trial: int, rule: str) -> TrialRecord:
        resolved = self.status is Status.RESOLVED if self.status.policy.graded else None
        fields = self._asdict()
        failed = fields.pop("failed_tests")
        seconds = {"agent": fields.pop("agent_seconds"), "test": fields.pop("test_seconds")}
        fields["seconds"] = {phase: taken for phase, taken in seconds.items() if taken}
        fields["rewards"] = self.rewards or {}
        fields["assertions"] = self.assertions or {}
        fields |= fields.pop("counts") or {}
        if failed is not None:
            fields |= failures(failed)
        if rule == PUBLISHED:
            fields["leaderboard_resolved"] = resolved
            if self.rewards and not resolved:
                # A reward does not tell which of the listed tests failed.
                fields |= {"stage": None, "credit": None}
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
    agent: str | None = None
    files: Mapping[str, Callable[[], Mapping[str, bytes]]] = field(default_factory=dict)
    """By instance id, what reads the files that an import keeps."""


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
    old_skill_arm: str | None = None
    """The arm that ran an earlier version of the skill."""
    folders: dict[tuple[str, str, int], str] = field(default_factory=dict)
    """Where each trial lies in the source, by arm, instance id and number."""
    contents: dict[str, str] = field(default_factory=dict)
    """By instance id, the source's own hash of a task."""

    def own_set(self) -> SetInfo:
        """The tasks as a set, of which only the names and `contents` are known."""
        tasks = [TaskInfo(instance_id=name, content=self.contents.get(name)) for name in self.tasks]
        return SetInfo(name="harbor", hash=digest(sorted(self.tasks), self.contents), tasks=tasks)


def by_arm(trials: Iterable[PublishedTrial], unnamed: str) -> dict[str, list[PublishedTrial]]:
    """Each system is an arm. The trials that name none go under `unnamed`."""
    arms: dict[str, list[PublishedTrial]] = {}
    for trial in trials:
        arms.setdefault(trial.system or unnamed, []).append(trial)
    return arms
