"""Two versions, paired by task."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from harness.errors import InputError
from harness.reports.parts import differing_parts
from harness.reports.scores import ArmScores
from harness.stats.paired import (
    ALPHA,
    Difference,
    Pair,
    Scores,
    detectable_drop,
    difference_interval,
    scores_p,
    sign_flip_p,
)
from harness.stats.suspects import benjamini_hochberg, is_suspect

FORMAT_VERSION = 1


class Change(NamedTuple):
    """A task whose rate moved."""

    instance_id: str
    old_rate: float
    old_trials: int
    new_rate: float
    new_trials: int
    confirmed: bool
    suspect: bool
    note: str


@dataclass(frozen=True)
class Comparison:
    """Figures rest on graded trials. `bounded_p` says what the ungraded ones could do."""

    old: Sequence[ArmScores]
    """Pooled."""
    new: ArmScores
    ids: Sequence[str]
    alpha: float = ALPHA

    @cached_property
    def paired(self) -> dict[str, Scores]:
        sides = {name: (self._old_scores(name), self.new.tasks[name].scores) for name in self.ids}
        return {name: (old, new) for name, (old, new) in sides.items() if old and new}

    @cached_property
    def p_value(self) -> float:
        return scores_p(list(self.paired.values()))

    @property
    def regressed(self) -> bool:
        return self.p_value <= self.alpha

    @cached_property
    def p_better(self) -> float:
        """For "the new one is better on tasks like these"."""
        return sign_flip_p([-change for change in self._changes.values()])

    @cached_property
    def difference(self) -> Difference:
        return difference_interval(list(self._changes.values()))

    @cached_property
    def detectable(self) -> float | None:
        return detectable_drop(self.paired.values(), self.alpha)

    @cached_property
    def lost(self) -> list[Change]:
        return self._moved(worse=True)

    @cached_property
    def gained(self) -> list[Change]:
        return self._moved(worse=False)

    @property
    def ungraded(self) -> int:
        return sum(side.tasks[name].ungraded for side in (*self.old, self.new) for name in self.ids)

    @property
    def left_out(self) -> int:
        return len({name for side in (*self.old, self.new) for name in side.tasks}) - len(self.ids)

    def bounded_p(self, new_score: float) -> float:
        """The p value if each ungraded new trial scored `new_score`, 0 or 1, and each old one the opposite."""
        tasks = []
        for name in self.ids:
            new, missing = self.new.tasks[name], sum(side.tasks[name].ungraded for side in self.old)
            tasks.append(
                ((*self._old_scores(name), *[1 - new_score] * missing), (*new.scores, *[new_score] * new.ungraded))
            )
        return scores_p(tasks)

    def rates(self, sides: Sequence[ArmScores]) -> tuple[float, float]:
        """The lowest and highest rate still possible, on the tasks compared."""
        pooled = [[side.tasks[name] for side in sides] for name in self.ids]
        weights = [[task.requested for task in tasks] for tasks in pooled]
        return (
            fmean(fmean([task.low for task in tasks], each) for tasks, each in zip(pooled, weights, strict=True)),
            fmean(fmean([task.high for task in tasks], each) for tasks, each in zip(pooled, weights, strict=True)),
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "set": self.new.results.run.info.set.name,
            "old": self._side(self.old),
            "new": self._side([self.new]),
            "tasks": len(self.ids),
            "tasks_paired": len(self.paired),
            "tasks_left_out": self.left_out,
            "ungraded": self.ungraded,
            "difference": self.difference.change,
            "interval": [self.difference.low, self.difference.high],
            "p_value": self.p_value,
            "alpha": self.alpha,
            "regressed": self.regressed,
            "p_better": self.p_better,
            "smallest_detectable_drop": self.detectable,
            "lost": [change.instance_id for change in self.lost],
            "gained": [change.instance_id for change in self.gained],
            "changes": [change._asdict() for change in (*self.lost, *self.gained)],
            "parts": {part.name: part._asdict() for part in differing_parts(self.old, self.new, self.ids)},
        }

    def _side(self, sides: Sequence[ArmScores]) -> dict[str, Any]:
        low, high = self.rates(sides)
        runs = [{"path": str(side.results.run.path), "arm": side.arm.name} for side in sides]
        return {"runs": runs, "rate": low, "highest_rate": high}

    def _old_scores(self, name: str) -> tuple[float, ...]:
        return tuple(score for side in self.old for score in side.tasks[name].scores)

    @cached_property
    def _changes(self) -> dict[str, float]:
        return {name: round(fmean(new) - fmean(old), 12) for name, (old, new) in self.paired.items()}

    def _moved(self, worse: bool) -> list[Change]:
        """Every task is tested, and not only those that moved, or picking them would pass for evidence."""
        tests = [(tuple(sorted(old)), tuple(sorted(new))) for old, new in self.paired.values()]
        p_values = {test: scores_p([test if worse else (test[1], test[0])]) for test in set(tests)}
        found = benjamini_hochberg([p_values[test] for test in tests])
        changes = []
        for (name, (old, new)), confirmed in zip(self.paired.items(), found, strict=True):
            if self._changes[name] and (self._changes[name] < 0) == worse:
                failing = [self.new] if worse else self.old
                note = min((side.tasks[name] for side in failing), key=lambda task: task.high).why
                suspect = worse and is_suspect(Pair.of(old, new))
                changes.append(Change(name, fmean(old), len(old), fmean(new), len(new), confirmed, suspect, note))
        return sorted(changes, key=lambda change: (not change.confirmed, -abs(self._changes[change.instance_id])))


def pair_up(old: Sequence[ArmScores], new: ArmScores, shared_tasks: bool = False, alpha: float = ALPHA) -> Comparison:
    """Refuses different sets, unless told to use the tasks that they share."""
    places = [(side.results.run.path.resolve(), side.arm.name) for side in old]
    if len(set(places)) < len(places):
        raise InputError("the same run is given twice as the reference, which would count its trials twice")
    ids = list(new.tasks)
    for side in old:
        run = side.results.run
        if run.info.stopped_early and run.path != new.results.run.path:
            raise InputError(f"{run.path} was stopped early, so it is partial and cannot serve as a reference")
        same = same_tasks(side, new)
        if not shared_tasks and not len(same) == len(side.tasks) == len(new.tasks):
            changed = len(side.tasks.keys() & new.tasks.keys()) - len(same)
            raise InputError(
                f"{run.path} and {new.results.run.path} ran different sets: of {len(side.tasks):,} and "
                f"{len(new.tasks):,} tasks they share {len(same):,}"
                + (f", and {changed:,} more have the same id but other content" if changed else "")
                + (". Add --shared-tasks to use the tasks they share" if same else "")
            )
        ids = [name for name in ids if name in same]
    if not ids:
        raise InputError("these runs share no task")
    return Comparison(old, new, ids, alpha)


def same_tasks(one: ArmScores, other: ArmScores) -> set[str]:
    """Tasks with the same id and, where both runs recorded it, the same content."""
    digests = {task.instance_id: task.digest for task in one.results.run.info.set.tasks}
    return {
        task.instance_id
        for task in other.results.run.info.set.tasks
        if task.instance_id in digests and len({task.digest, digests[task.instance_id]} - {""}) < 2
    }
