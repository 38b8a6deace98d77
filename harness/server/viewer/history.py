"""One task over the nights, and which two of its trials to set side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from harness.analysis.scores import ArmScores, TaskScore
from harness.errors import InputError
from harness.reports.briefing.reference import FoundReference
from harness.runs.identity import same_tasks
from harness.runs.store.records import BASELINE, Arm
from harness.server.viewer.catalog import Catalog, ListedRun
from harness.server.viewer.trial import ShownTrial
from harness.workflows.results.compare import choose_arm

NIGHTS_BEFORE, NIGHTS_AFTER = 45, 14


@dataclass(frozen=True)
class TaskNight:
    """A task's results in one run."""

    listed: ListedRun
    score: TaskScore | None = None
    trials: Sequence[ShownTrial] = ()
    remark: str = ""
    """Why it cannot be compared with the run that is viewed."""

    @property
    def rate(self) -> float | None:
        """Over its graded trials. None unless it can be compared."""
        if self.remark or not (self.score and self.score.scores):
            return None
        return sum(self.score.scores) / len(self.score.scores)

    def graded(self) -> list[ShownTrial]:
        """Worst first."""
        return sorted((trial for trial in self.trials if trial.row.status.policy.graded), key=_merit)


class TrialSide(NamedTuple):
    role: str
    trial: ShownTrial


def task_history(
    catalog: Catalog, viewed: ListedRun, scores: ArmScores, instance_id: str, references: Sequence[FoundReference]
) -> list[TaskNight]:
    """A task's results in the runs around the viewed one, oldest first.

    A reference from outside the series comes before the run that was held to it.
    """
    series = catalog.series(viewed)
    arms = {reference.folder: reference.arm for reference in references}
    if viewed.workspace is None:
        # Such runs only lie together, and need be no steps of one agent.
        alike = [] if any(arms) else [run for run in series if run != viewed and _has_arm(run, scores.arm)]
        series = sorted([viewed, *alike], key=lambda run: run.written)
    place = series.index(viewed)
    earlier, later = series[:place][-NIGHTS_BEFORE:], series[place + 1 :][:NIGHTS_AFTER]
    pinned = [run for run in catalog.runs if run.folder in arms and run != viewed and run not in earlier]
    runs = [*pinned, *earlier, viewed, *(run for run in later if run not in pinned)]
    nights = [_in_run(run, scores, instance_id, arms.get(run.folder) if run != viewed else None) for run in runs]
    return [night for night in nights if night.score or night.listed.workspace]


def telling_pair(history: Sequence[TaskNight], viewed: ListedRun, others: Sequence[ShownTrial]) -> list[TrialSide]:
    """The last good trial and the first bad one, or as near to that as there is. `others` are of other arms."""
    place = next(place for place, night in enumerate(history) if night.listed == viewed)
    now = history[place]
    graded = now.graded()
    if now.rate is None or graded[0].row.resolved:
        return [TrialSide("This run", trial) for trial in (graded or now.trials)[:1]]
    nights = [night for night in history[: place + 1] if night.rate is not None]
    for before, after in reversed(list(pairwise(nights))):
        best, worst = before.graded()[-1], after.graded()[0]
        if (before.rate or 0) > now.rate and _merit(best) > _merit(worst):
            return [TrialSide("Last good", best), TrialSide("First bad", worst)]
    passes = [trial for trial in (*graded, *others) if trial.row.resolved]
    return [*(TrialSide("A pass", trial) for trial in passes[:1]), TrialSide("A failure", graded[0])]


def _has_arm(listed: ListedRun, arm: Arm) -> bool:
    try:
        return any((own.name, own.model) == (arm.name, arm.model) for own in listed.load().info.arms)
    except InputError:
        return False


def _merit(trial: ShownTrial) -> float:
    """Orders trials from the worst: by any credit that counts, with a resolved one above all others."""
    credit = trial.row.credit or 0
    if not trial.run.info.rule.counts_partial_credit:
        credit = 0
    return credit + 1 if trial.row.resolved else credit


def _in_run(listed: ListedRun, like: ArmScores, instance_id: str, arm: str | None) -> TaskNight:
    try:
        run = listed.load()
        own = choose_arm(run, arm or (BASELINE if like.arm.name == BASELINE else None), "", usual=like.arm.name)
    except InputError:
        return TaskNight(listed, remark="unreadable, or of other arms")
    # An eval may have had another number then.
    paired = own.numbered_like(like).info
    ids = {now.instance_id: was.instance_id for was, now in zip(run.info.set.tasks, paired.set.tasks, strict=True)}
    if instance_id not in ids:
        return TaskNight(listed, remark="not in this run")
    score = own.task(ids[instance_id])
    remark = "" if instance_id in same_tasks(paired, like.info) else "the task had other content"
    return TaskNight(listed, score, [ShownTrial(listed, run, row) for row in score.trials], remark)
