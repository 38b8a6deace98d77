"""The one reducer from trials to scores: within an attempt, then within a task, then across tasks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, zip_longest
from operator import attrgetter
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from harness.analysis.statistics.rates import rate_interval, standard_deviation
from harness.analysis.wording import count
from harness.grading.settings import LEADERBOARD, STRICT
from harness.grading.status import POLICY, Status
from harness.runs.pairing import renumbered
from harness.runs.store.records import NOT_RUN, PUBLISHED, Arm, RunInfo, TrialRecord
from harness.runs.store.run import Run
from harness.tasks.verification.kinds import Eval

Attempt = tuple[float | None, ...]
"""One patch's score each time that it was graded, or None where that trial is ungraded."""

USAGE: dict[str, Callable[[TrialRecord], float | None]] = {
    "tokens": attrgetter("tokens"),
    "cost": attrgetter("cost"),
    "steps": attrgetter("steps"),
    "agent_seconds": lambda trial: trial.seconds.get("agent"),
    "grading_seconds": attrgetter("grading_seconds"),
}


class AssertionTally(NamedTuple):
    """How often an assertion held, in the trials that had a ruling on it."""

    passed: int
    trials: int

    @property
    def rate(self) -> float:
        return self.passed / self.trials


class TaskScore:
    """One arm's results on one task. A trial that timed out or crashed scores 0."""

    def __init__(
        self,
        attempts: Sequence[Attempt],
        trials: Sequence[TrialRecord],
        stated: Mapping[str, AssertionTally] | None = None,
    ) -> None:
        self._stated = stated
        """The assertions' figures, where they come from a file and not from trials."""
        self.attempts = attempts
        self.trials = trials
        """The trials that have a record."""
        self.graded_trials = [trial for trial in trials if POLICY[trial.status].graded]
        self.completed = sum(POLICY[trial.status].completed for trial in trials)
        self.resolved = [trial.resolved for trial in trials].count(True)
        gradings = list(chain.from_iterable(attempts))
        self.requested = len(gradings)
        self.ungraded = gradings.count(None)
        each = gradings if len(gradings) == len(attempts) else map(_known_mean, attempts)
        self.scores = tuple(score for score in each if score is not None)
        """One for each attempt that was graded: all that a test or an interval may count as evidence."""
        self.low = fmean(self.if_ungraded_score(0))
        """The pass rate: an ungraded trial never shrinks the denominator."""
        self.high = fmean(self.if_ungraded_score(1)) if self.ungraded else self.low

    def if_ungraded_score(self, score: float) -> tuple[float, ...]:
        """Every attempt's score, if each ungraded trial ended with this one."""
        if not self.ungraded:
            return self.scores
        return tuple(fmean(score if own is None else own for own in attempt) for attempt in self.attempts)

    def without_gaps(self) -> "TaskScore":
        """The same task, as if only its graded trials had been planned."""
        if not self.ungraded:
            return self
        numbered = [trial.model_copy(update={"trial": place}) for place, trial in enumerate(self.graded_trials, 1)]
        graded = (tuple(score for score in attempt if score is not None) for attempt in self.attempts)
        return TaskScore([attempt for attempt in graded if attempt], numbered)

    def by_leaderboard(self) -> "TaskScore":
        """The same trials by the official rule. One whose verdict by that rule is unknown is ungraded."""
        if self.trials and all(trial.leaderboard_resolved == trial.resolved for trial in self.trials):
            return self
        trials = [trial.by_leaderboard() for trial in self.trials]
        return _reduce(trials, [len(attempt) for attempt in self.attempts], partial_credit=False)

    @cached_property
    def completed_scores(self) -> dict[int, float]:
        """Each attempt's score by its place, counting only the trials that reached their end."""
        if self.completed == self.requested:
            return dict(enumerate(self.scores))
        repeat, found = len(self.attempts[0]), defaultdict(list)
        for trial in self.trials:
            if POLICY[trial.status].completed:
                place, grading = divmod(trial.trial - 1, repeat)
                found[place].append(self.attempts[place][grading] or 0.0)
        return {place: sum(scores) / len(scores) for place, scores in found.items()}

    @cached_property
    def assertions(self) -> Mapping[str, AssertionTally]:
        """By name, over the trials that reached their end."""
        if self._stated is not None:
            return self._stated
        rulings = [trial.assertions for trial in self.trials if POLICY[trial.status].completed]
        ruled = Counter(name for own in rulings for name in own)
        passed = Counter(name for own in rulings for name, held in own.items() if held)
        return {name: AssertionTally(passed[name], trials) for name, trials in ruled.items()}

    def assertion_range(self, name: str) -> tuple[float, float]:
        """An assertion's lowest and highest rate, however the ungraded trials end."""
        passed, trials = self.assertions[name]
        return passed / (trials + self.ungraded), (passed + self.ungraded) / (trials + self.ungraded)

    @property
    def std(self) -> float | None:
        """The population standard deviation of its completed attempts."""
        return standard_deviation(list(self.completed_scores.values()))

    def spent(self, figure: str) -> list[float]:
        """One of USAGE, for each graded trial that recorded it. What an ungraded one spent is not the arm's."""
        return [value for value in map(USAGE[figure], self.graded_trials) if value is not None]

    def mean(self, figure: str) -> float | None:
        return _known_mean(self.spent(figure))

    @property
    def why(self) -> str:
        """What went wrong in its worst trial."""
        failed = [trial for trial in self.graded_trials if not trial.resolved]
        if not failed:
            return self.why_ungraded
        return _why(min(failed, key=lambda trial: _score(trial, partial_credit=True) or 0))

    @property
    def why_ungraded(self) -> str:
        causes = (_why(trial) for trial in self.trials if not POLICY[trial.status].graded)
        return next(causes, NOT_RUN if self.ungraded else "")


class AtLimit(NamedTuple):
    """The patches that an agent left when it hit a limit, graded for information."""

    graded: int
    would_resolve: int

    def __str__(self) -> str:
        return (
            f"{self.would_resolve:,} of {count(self.graded, 'trial')} that hit a limit and left a patch would have "
            "resolved. They count as failures; `count_at_limit: true` in the config makes their patches count."
        )


class GraderNoise(NamedTuple):
    """What grading the same patches again showed."""

    regraded: int
    varied: int

    def __str__(self) -> str:
        return (
            f"The grader's noise: the verdict varied for {self.varied:,} of {count(self.regraded, 'attempt')} "
            "graded more than once. Each counts as one attempt."
        )


@dataclass(frozen=True)
class ArmScores:
    """One arm's results in one run. Its rate is `low`, and can reach `high` if trials are ungraded."""

    run: Run
    arm: Arm
    chosen: Mapping[str, TaskScore] | None = field(default=None, repr=False)
    """The tasks' scores, where they are not simply the run's: see `only`."""
    rescored: bool = False
    """Set by `by_leaderboard`: the run's own score follows another rule."""
    stated_rule: str | None = None
    """The rule of `chosen` figures that come from a file, and not from the run."""

    @property
    def info(self) -> RunInfo:
        return self.run.info

    @cached_property
    def tasks(self) -> Mapping[str, TaskScore]:
        if self.chosen is not None:
            return self.chosen
        return {name: self._task(name, trials) for name, trials in self.run.by_task(self.arm.name).items()}

    def task(self, name: str) -> TaskScore:
        """One task's score, without working out those of the others."""
        if self.chosen is not None:
            return self.chosen[name]
        return self._task(
            name, [row for row in self.run.trials if row.instance_id == name and row.arm == self.arm.name]
        )

    def only(self, ids: Iterable[str]) -> "ArmScores":
        """The same arm, on those of these tasks that it has."""
        return replace(self, chosen={name: self.tasks[name] for name in ids if name in self.tasks})

    def numbered_like(self, other: "ArmScores") -> "ArmScores":
        """The same arm, with each eval under the id that it has in the other's run."""
        run = renumbered(self.run, other.run)
        if run is self.run:
            return self
        if self.chosen is None:
            return replace(self, run=run)
        both = zip(self.info.set.tasks, run.info.set.tasks, strict=True)
        ids = {was.instance_id: now.instance_id for was, now in both}
        return replace(self, run=run, chosen={ids[name]: task for name, task in self.chosen.items()})

    def without_gaps(self) -> "ArmScores":
        """The same arm, as if only its graded trials had been planned."""
        chosen = {name: task.without_gaps() for name, task in self.tasks.items() if task.scores}
        return replace(self, chosen=chosen)

    def by_leaderboard(self) -> "ArmScores":
        """The same arm by the official rule, if its own is the strict one."""
        if not self.is_strict:
            return self
        return replace(self, chosen={name: task.by_leaderboard() for name, task in self.tasks.items()}, rescored=True)

    @property
    def rule(self) -> str:
        """The name of the rule that these figures follow."""
        name = self.stated_rule or self.info.rule.name
        return LEADERBOARD if self.rescored or name == PUBLISHED else name

    @property
    def is_strict(self) -> bool:
        return self.rule == STRICT

    @property
    def is_leaderboard(self) -> bool:
        return self.rule == LEADERBOARD

    @property
    def source(self) -> tuple[Path, str]:
        """The folder and the arm that these trials come from."""
        return self.run.path.resolve(), self.arm.name

    @property
    def shard(self) -> tuple[int, int] | None:
        """(I, N), if these results are one part of several."""
        shard = self.info.shard
        return shard if shard and shard[1] > 1 else None

    @property
    def trials(self) -> Iterator[TrialRecord]:
        return chain.from_iterable(task.trials for task in self.tasks.values())

    @property
    def low(self) -> float:
        return fmean(task.low for task in self.tasks.values())

    @property
    def high(self) -> float:
        return fmean(task.high for task in self.tasks.values())

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval on tasks like these: from the lowest rate's lower end to the highest's upper end."""
        attempts = [len(task.attempts) for task in self.tasks.values()]
        worst = rate_interval([task.low for task in self.tasks.values()], attempts)
        if not self.ungraded:
            return worst.low, worst.high
        return worst.low, rate_interval([task.high for task in self.tasks.values()], attempts).high

    @property
    def requested(self) -> int:
        return sum(task.requested for task in self.tasks.values())

    @property
    def resolved(self) -> int:
        return sum(task.resolved for task in self.tasks.values())

    @property
    def ungraded(self) -> int:
        return sum(task.ungraded for task in self.tasks.values())

    @property
    def graded(self) -> int:
        return self.requested - self.ungraded

    @property
    def completed(self) -> int:
        return sum(task.completed for task in self.tasks.values())

    @property
    def failed_entirely(self) -> bool:
        """Every trial timed out or crashed, by the arm's own fault."""
        return not self.completed and not self.ungraded

    @property
    def at_limit(self) -> AtLimit | None:
        verdicts = [trial.would_resolve for trial in self.trials if trial.would_resolve is not None]
        return AtLimit(len(verdicts), sum(verdicts)) if verdicts else None

    @property
    def grader_noise(self) -> GraderNoise | None:
        if self.arm.repeat == 1:
            return None
        attempts = (attempt for task in self.tasks.values() for attempt in task.attempts)
        regraded = [set(attempt) - {None} for attempt in attempts if len(attempt) - attempt.count(None) > 1]
        return GraderNoise(len(regraded), sum(len(scores) > 1 for scores in regraded)) if regraded else None

    def mean(self, figure: str) -> float | None:
        """The mean of one of USAGE, taken within a task first."""
        return _known_mean(task.mean(figure) for task in self.tasks.values())

    @property
    def std(self) -> float | None:
        """The spread of the suite's rate between attempts. One that did not complete adds nothing to it."""
        off_mean: dict[int, float] = defaultdict(float)
        for task in self.tasks.values():
            mean = _known_mean(task.completed_scores.values()) or 0.0
            for place, score in task.completed_scores.items():
                off_mean[place] += (score - mean) / len(self.tasks)
        return standard_deviation(list(off_mean.values()))

    def describe(self, instance_id: str) -> Eval:
        """A task's id and name as an eval, which is how benchmark.json and gate.json list it."""
        if entry := self.run.evals.get(instance_id):
            return entry.model_copy(update={"eval_name": entry.eval_name or f"eval-{instance_id}"})
        if instance_id.isdecimal() and str(int(instance_id)) == instance_id:
            return Eval(eval_id=int(instance_id), eval_name=f"eval-{instance_id}")
        return Eval(eval_id=instance_id, eval_name=instance_id)

    def label(self, instance_id: str) -> str:
        """A task's name in a table."""
        name, folder = self.describe(instance_id).eval_name, f"eval-{instance_id}"
        return name if name in (instance_id, folder) and name else f"{folder} {name}"

    def _task(self, name: str, trials: list[TrialRecord]) -> TaskScore:
        planned = self.run.owed(self.arm, name)
        trials.sort(key=attrgetter("trial"))
        repeat = self.arm.repeat
        gradings = [min(repeat, planned - start) for start in range(0, planned, repeat)]
        return _reduce(trials, gradings, self.info.rule.counts_partial_credit)


def by_one_rule(sides: Sequence[ArmScores]) -> list[ArmScores]:
    """Makes sides comparable: if one has only the leaderboard's verdicts, the others give theirs."""
    if any(side.is_leaderboard for side in sides):
        return [side.by_leaderboard() for side in sides]
    return list(sides)


def pool(sides: Sequence[ArmScores], name: str) -> TaskScore:
    """A task's score over all the runs that have it. Runs of the same predictions repeat the same attempts."""
    having = [side for side in sides if name in side.tasks]
    if len(having) == 1:
        return having[0].tasks[name]
    alike = defaultdict(list)
    for place, side in enumerate(having):
        alike[side.arm.inputs.get("predictions") or place].append(side.tasks[name].attempts)
    attempts = [tuple(chain(*same)) for runs in alike.values() for same in zip_longest(*runs, fillvalue=())]
    return TaskScore(attempts, [trial for side in having for trial in side.tasks[name].trials])


def arm_scores(run: Run) -> list[ArmScores]:
    return [ArmScores(run, arm) for arm in run.info.arms]


def _reduce(trials: Sequence[TrialRecord], gradings: Sequence[int], partial_credit: bool) -> TaskScore:
    """Groups a task's trials into attempts. `gradings` has the number of trials planned for each attempt."""
    scores: list[float | None] = [None] * sum(gradings)
    for trial in trials:
        scores[trial.trial - 1] = _score(trial, partial_credit)
    in_order = iter(scores)
    return TaskScore([tuple(islice(in_order, size)) for size in gradings], trials)


def _score(trial: TrialRecord, partial_credit: bool) -> float | None:
    policy = POLICY[trial.status]
    if not policy.graded:
        return None
    if not policy.completed:
        return 0.0
    if trial.resolved:
        return 1.0
    return (trial.credit or 0.0) if partial_credit else 0.0


def _known_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _why(trial: TrialRecord) -> str:
    failed = trial.failed_tests
    tests = ""
    if failed:
        tests = f"{failed[0]} {'is absent' if failed[0] in trial.absent_tests else 'fails'}"
    if len(failed) > 1:
        tests += ", among others"
    # Where the leaderboard's rule resolves the trial, only the note says why this one does not.
    if tests and trial.status is Status.UNRESOLVED and not trial.leaderboard_resolved:
        return tests
    return ": ".join(filter(None, (trial.status.value, trial.note or tests)))
