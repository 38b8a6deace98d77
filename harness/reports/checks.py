"""The gate's checks: the four thresholds, and no significant regression."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from harness.reports.blocks import points
from harness.reports.comparison import Comparison
from harness.reports.comparison_view import detectable_line, evidence
from harness.reports.scores import ArmScores, TaskScore
from harness.reports.text import count, number, percent
from harness.runs.config import SKILL_THRESHOLDS, Config
from harness.runs.workspace import WITH_SKILL
from harness.stats.stopping import EARLY_ALPHA, at_least, settled

NO_REGRESSION = "no_regression"


class Outcome(StrEnum):
    MET = "met"
    MISSED = "missed"
    UNDECIDED = "undecided"
    """It depends on ungraded trials."""
    NOT_MEASURED = "not_measured"
    SKIPPED = "skipped"


_OUTCOMES = {True: Outcome.MET, False: Outcome.MISSED, None: Outcome.UNDECIDED}


class Responsible(NamedTuple):
    instance_id: str
    figure: str
    note: str


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Outcome
    value: float | None
    threshold: float
    detail: str
    responsible: list[Responsible] = field(default_factory=list)
    """Worst first. Empty for a check that is met."""
    stated: bool = True
    """By the user, and not a default."""

    @property
    def fails(self) -> bool:
        return self.outcome is Outcome.MISSED or (self.outcome is Outcome.NOT_MEASURED and self.stated)


def is_skill_benchmark(candidate: ArmScores, config: Config) -> bool:
    return bool(config.skill_name or config.skill_path) or candidate.arm.name == WITH_SKILL


def threshold_checks(candidate: ArmScores, baseline: ArmScores | None, config: Config) -> list[Check]:
    stated = config.thresholds.stated
    limits = stated or (SKILL_THRESHOLDS.stated if is_skill_benchmark(candidate, config) else {})
    judges: dict[str, Callable[[str, float], Check]] = {
        "min_pass_rate": lambda name, limit: _pass_rate(name, limit, candidate),
        "max_avg_tokens": lambda name, limit: _ceiling(name, limit, candidate, "tokens", bool(stated)),
        "max_avg_duration_seconds": lambda name, limit: _ceiling(name, limit, candidate, "seconds", bool(stated)),
        "min_improvement_ratio": lambda name, limit: _improvement(name, limit, candidate, baseline),
    }
    return [judges[name](name, limit) for name, limit in limits.items()]


def regression_check(comparison: Comparison) -> Check:
    p, alpha = comparison.p_value, comparison.alpha
    worst, best = (comparison.bounded_p(0), comparison.bounded_p(1)) if comparison.ungraded else (p, p)
    outcome = Outcome.MET if worst > alpha else Outcome.MISSED if best <= alpha else Outcome.UNDECIDED
    if comparison.new.results.run.info.stopped_early and p <= EARLY_ALPHA:
        outcome = Outcome.MISSED  # the trials after the look that stopped it were never owed
    old, new = comparison.rates(comparison.old)[0], comparison.rates([comparison.new])[0]
    detail = f"{percent(old)} → {percent(new)}"
    if comparison.paired:
        detail += f", {points(comparison.difference.change)} points in paired trials, p = {p:.3g} against {alpha:g}"
    if comparison.ungraded:
        detail += f"; with {count(comparison.ungraded, 'ungraded trial')}, p can end from {worst:.3g} to {best:.3g}"
    if outcome is Outcome.MET:
        return Check(NO_REGRESSION, outcome, p, alpha, f"no regression found: {detail}. {detectable_line(comparison)}")
    blamed = [
        Responsible(
            change.instance_id,
            f"{percent(change.old_rate)} → {percent(change.new_rate)} ({evidence(change)})",
            change.note,
        )
        for change in comparison.lost
    ]
    if outcome is Outcome.UNDECIDED:
        blamed = [task for side in (comparison.new, *comparison.old) for task in _ungraded(side)]
    return Check(NO_REGRESSION, outcome, p, alpha, detail, blamed)


def _pass_rate(name: str, limit: float, candidate: ArmScores) -> Check:
    outcome = _OUTCOMES[settled(candidate.low, candidate.high, limit)]
    value, needed = _apart(candidate.low * 100, limit * 100, 1)
    detail = f"pass rate {value}%, at least {needed}% needed"
    if candidate.ungraded:
        detail += f"; with {count(candidate.ungraded, 'ungraded trial')} it can reach {percent(candidate.high)}"
    below = [
        Responsible(task_id, percent(task.low), task.why)
        for task_id, task in sorted(candidate.tasks.items(), key=lambda item: item[1].high)
        if not at_least(task.high, limit)
    ]
    blamed = {Outcome.MISSED: below, Outcome.UNDECIDED: _ungraded(candidate)}.get(outcome, [])
    return Check(name, outcome, candidate.low, limit, detail, blamed)


def _ceiling(name: str, limit: float, candidate: ArmScores, unit: str, stated: bool) -> Check:
    mean: float | None = getattr(candidate, unit)
    graded = candidate.trials[candidate.trials["graded"]]
    if mean is None:
        # If no trial has completed, a rerun may still bring the figure.
        outcome = Outcome.UNDECIDED if candidate.ungraded and not candidate.completed else Outcome.NOT_MEASURED
        return Check(name, outcome, None, limit, f"no graded trial recorded the agent's {unit}", stated=stated)
    digits = 0 if unit == "tokens" else 1
    value, allowed = _apart(mean, limit, digits)
    detail = f"{value} {unit} on average, at most {allowed} allowed"
    if (known := graded["tokens" if unit == "tokens" else "agent_seconds"].count()) < len(graded):
        detail += f"; known for {known:,} of {count(len(graded), 'graded trial')}"
    if at_least(limit, mean):
        return Check(name, Outcome.MET, mean, limit, detail)
    spent = sorted(((getattr(task, unit) or 0, task_id) for task_id, task in candidate.tasks.items()), reverse=True)
    over = [Responsible(task_id, f"{number(own, digits)} {unit}", "") for own, task_id in spent if own > limit]
    return Check(name, Outcome.MISSED, mean, limit, detail, over)


def _improvement(name: str, limit: float, candidate: ArmScores, baseline: ArmScores | None) -> Check:
    if baseline is None or not (baseline.completed or baseline.ungraded):
        cause = "there is no baseline" if baseline is None else "the baseline failed entirely"
        return Check(name, Outcome.SKIPPED, None, limit, f"{cause}, so there is no improvement ratio")
    outcome = _OUTCOMES[settled(_ratio(candidate.low, baseline.high), _ratio(candidate.high, baseline.low), limit)]
    ratio = candidate.low / baseline.low if baseline.low else None
    rates = f"{percent(candidate.low)} against the baseline's {percent(baseline.low)}"
    if ratio is None:
        detail = f"{rates}: there is no ratio, so the two rates are compared"
    else:
        value, needed = _apart(ratio, limit, 2)
        detail = f"{rates} is a ratio of {value}, at least {needed} needed"
    if ungraded := candidate.ungraded + baseline.ungraded:
        detail += f"; {count(ungraded, 'ungraded trial')}"
    pairs: list[tuple[str, TaskScore, TaskScore]] = [
        (task_id, task, baseline.tasks[task_id]) for task_id, task in candidate.tasks.items()
    ]
    behind = [
        Responsible(task_id, f"{percent(task.low)} against {percent(other.low)}", task.why)
        for task_id, task, other in sorted(pairs, key=lambda pair: pair[1].high - pair[2].low)
        if not at_least(_ratio(task.high, other.low), limit)
    ]
    blamed = {Outcome.MISSED: behind, Outcome.UNDECIDED: _ungraded(candidate) + _ungraded(baseline)}.get(outcome, [])
    return Check(name, outcome, ratio, limit, detail, blamed)


def _ratio(rate: float, baseline: float) -> float:
    """Against a baseline of 0, any pass is an improvement and none is a tie."""
    return rate / baseline if baseline else math.inf if rate else 1.0


def _ungraded(side: ArmScores) -> list[Responsible]:
    first = side.trials[~side.trials["graded"]].drop_duplicates("instance_id")
    return [
        Responsible(name, f"{side.tasks[name].ungraded} ungraded in {side.arm.name}", note or status)
        for name, status, note in zip(first["instance_id"], first["status"], first["note"], strict=True)
    ]


def _apart(value: float, limit: float, digits: int) -> tuple[str, str]:
    """With enough digits that a near miss does not read as "80.0%, at least 80.0% needed"."""
    while number(value, digits) == number(limit, digits) and not math.isclose(value, limit, rel_tol=1e-12):
        digits += 1
    return number(value, digits), number(limit, digits)
