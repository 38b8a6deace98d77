"""One arm's trials, reduced within each task first."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from harness.errors import InputError
from harness.runs.config import Eval
from harness.runs.records import Arm
from harness.runs.run import Run
from harness.runs.table import NOT_RUN, trial_table
from harness.runs.workspace import ASSERTIONS, BASELINE, WITH_SKILL, Results


class TaskScore(NamedTuple):
    scores: tuple[float, ...]
    """Of the graded trials. One that timed out or crashed scores 0."""
    requested: int
    ran: int
    completed: int
    std: float | None
    """The population figure, over completed trials."""
    tokens: float | None
    seconds: float | None
    why: str
    """What went wrong in its worst trial."""

    @property
    def ungraded(self) -> int:
        return self.requested - len(self.scores)

    @property
    def low(self) -> float:
        """The pass rate: an ungraded trial never shrinks the denominator."""
        return math.fsum(self.scores) / self.requested

    @property
    def high(self) -> float:
        return (math.fsum(self.scores) + self.ungraded) / self.requested


@dataclass(frozen=True)
class ArmScores:
    results: Results
    arm: Arm

    @cached_property
    def trials(self) -> pd.DataFrame:
        run, requested = self.results.run, self.results.requested
        alone = run.info.model_copy(update={"arms": [self.arm]})
        table = trial_table(Run(run.path, alone, [trial for trial in run.trials if trial.arm == self.arm.name]))
        if requested:
            table = table[table["trial"] <= table["instance_id"].map(lambda name: requested[self.arm.name, name])]
        score = table["credit"].fillna(0) if run.info.rule.name == ASSERTIONS else table["resolved"].astype(float)
        return table.assign(
            score=score.where(table["completed"], 0.0).where(table["graded"]),
            completed_score=score.where(table["completed"]),
            ran=table["status"] != NOT_RUN,
            # What a trial spent before our own fault ended it is not the arm's figure.
            tokens=table["tokens"].where(table["graded"]),
            agent_seconds=table["agent_seconds"].where(table["graded"]),
        )

    @cached_property
    def tasks(self) -> dict[str, TaskScore]:
        groups = self.trials.groupby("instance_id", sort=False)
        table = groups.agg(
            requested=("trial", "size"),
            ran=("ran", "sum"),
            completed=("completed", "sum"),
            tokens=("tokens", "mean"),
            seconds=("agent_seconds", "mean"),
        ).assign(std=groups["completed_score"].std(ddof=0))
        graded = self.trials[self.trials["graded"]]
        scores: dict[str, list[float]] = {name: [] for name in table.index}
        for name, score in zip(graded["instance_id"], graded["score"], strict=True):
            scores[name].append(score)
        worst = self.trials[~self.trials["resolved"]].sort_values("score", kind="stable").drop_duplicates("instance_id")
        why = {row["instance_id"]: _why(row) for row in worst.to_dict("records")}
        return {
            str(name): TaskScore(
                scores=tuple(scores[str(name)]),
                why=why.get(name, ""),
                **{str(column): None if math.isnan(value) else value for column, value in row.items()},  # type: ignore[arg-type]
            )
            for name, row in table.to_dict("index").items()
        }

    @property
    def low(self) -> float:
        return fmean(task.low for task in self.tasks.values())

    @property
    def high(self) -> float:
        return fmean(task.high for task in self.tasks.values())

    @property
    def ungraded(self) -> int:
        return sum(task.ungraded for task in self.tasks.values())

    @property
    def completed(self) -> int:
        return sum(task.completed for task in self.tasks.values())

    @property
    def tokens(self) -> float | None:
        return _known_mean(task.tokens for task in self.tasks.values())

    @property
    def seconds(self) -> float | None:
        return _known_mean(task.seconds for task in self.tasks.values())

    @property
    def std(self) -> float | None:
        """The spread of the suite's rate between trials. A trial that did not complete adds nothing to it."""
        done = self.trials[self.trials["completed"]]
        if done.empty:
            return None
        off_mean = done["score"] - done.groupby("instance_id")["score"].transform("mean")
        return float((off_mean.groupby(done["trial"]).sum() / len(self.tasks)).std(ddof=0))

    def describe(self, instance_id: str) -> Eval:
        if entry := self.results.evals.get(instance_id):
            return entry if entry.eval_name else entry.model_copy(update={"eval_name": f"eval-{instance_id}"})
        if instance_id.isdecimal() and str(int(instance_id)) == instance_id:
            return Eval(eval_id=int(instance_id), eval_name=f"eval-{instance_id}")
        return Eval(eval_id=instance_id, eval_name=instance_id)

    def label(self, instance_id: str) -> str:
        name, folder = self.describe(instance_id).eval_name, f"eval-{instance_id}"
        return name if name in (instance_id, folder) and name else f"{folder} {name}"


def choose_arm(results: Results, name: str | None, flag: str, usual: str = WITH_SKILL) -> ArmScores:
    """The arm named; else the only one, or the usual one. `flag` is how the user can name it."""
    arms = {arm.name: arm for arm in results.run.info.arms}
    if not results.run.info.set.tasks:
        raise InputError(f"{results.run.path} has no tasks")
    tested = [other for other in arms if other != BASELINE or len(arms) == 1]
    if arm := arms.get(name or (tested[0] if len(tested) == 1 and usual not in arms else usual)):
        return ArmScores(results, arm)
    problem = f"has no arm {name!r}" if name else "has several arms"
    raise InputError(f"{results.run.path} {problem}; give {flag} one of: {', '.join(arms)}")


def choose_baseline(candidate: ArmScores, name: str | None) -> ArmScores | None:
    others = [arm.name for arm in candidate.results.run.info.arms if arm != candidate.arm]
    if name == candidate.arm.name:
        raise InputError(f"{name!r} cannot be its own baseline")
    return choose_arm(candidate.results, name or BASELINE, "--baseline-arm") if name or BASELINE in others else None


def _known_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _why(row: dict[Any, Any]) -> str:
    failed = row["failed_tests"]
    tests = f"{failed[0]} fails" + (", among others" if len(failed) > 1 else "") if failed else ""
    if tests and row["status"] == "unresolved":
        return tests
    return ": ".join(filter(None, (row["status"], row["note"] or tests)))
