"""The gate's checks: the four thresholds, and no significant regression.

A check is a function from scores to a `Check`. To add one, write it here and call it in `judge`, in bench/gate.py.
A new threshold is a field of `Thresholds`, in runs/config.py, and a line in `threshold_checks`.
`regression_check` asks `Comparison.regressed`. The test behind that is `regression_p`, in statistics/paired.py.
analysis/gate.py turns the checks into a verdict, and reports/gate.py shows it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from statistics import fmean
from typing import NamedTuple

from harness.analysis.comparison import Comparison
from harness.analysis.scores import ArmScores
from harness.analysis.statistics.rates import at_least, settled
from harness.analysis.wording import count, number, percent, points, rate_range
from harness.runs.config import Config
from harness.runs.store.records import WITH_SKILL
from harness.runs.store.run import Run

NO_REGRESSION = "no_regression"


class CheckOutcome(StrEnum):
    MET = "met"
    MISSED = "missed"
    UNDECIDED = "undecided"
    """The evidence allows either."""
    NOT_MEASURED = "not_measured"
    SKIPPED = "skipped"


_OUTCOMES = {True: CheckOutcome.MET, False: CheckOutcome.MISSED, None: CheckOutcome.UNDECIDED}


class ResponsibleTask(NamedTuple):
    """A task that keeps a check from being met."""

    instance_id: str
    figure: str
    note: str


@dataclass(frozen=True)
class Check:
    """What one of the gate's checks found."""

    name: str
    outcome: CheckOutcome
    value: float | None
    threshold: float | None
    detail: str
    responsible: list[ResponsibleTask] = field(default_factory=list)
    """Worst first. Empty for a check that is met."""
    stated: bool = True
    """The user asked for it, and it is not just a default."""
    next_step: str | None = None

    @property
    def fails(self) -> bool:
        return self.outcome is CheckOutcome.MISSED

    @property
    def is_open(self) -> bool:
        """Whether it could not be made, though the gate cannot pass without it."""
        return self.outcome is CheckOutcome.UNDECIDED or (self.outcome is CheckOutcome.NOT_MEASURED and self.stated)


def open_check(name: str, why: str, next_step: str | None = None) -> Check:
    """A check that could not be made."""
    return Check(name, CheckOutcome.UNDECIDED, None, None, why, next_step=next_step)


def is_skill_benchmark(candidate: ArmScores, config: Config) -> bool:
    return bool(config.skill_name or config.skill_path) or candidate.arm.name == WITH_SKILL


def threshold_checks(candidate: ArmScores, baseline: ArmScores | None, config: Config) -> list[Check]:
    stated = config.thresholds.stated
    limits = config.thresholds.for_a_skill if is_skill_benchmark(candidate, config) else stated
    check_for: dict[str, Callable[[str, float], Check]] = {
        "min_pass_rate": lambda name, limit: _pass_rate(name, limit, candidate),
        "max_avg_tokens": lambda name, limit: _ceiling(name, limit, candidate, "tokens"),
        "max_avg_duration_seconds": lambda name, limit: _ceiling(name, limit, candidate, "agent_seconds"),
        "min_improvement_ratio": lambda name, limit: _improvement(name, limit, candidate, baseline),
    }
    checks = []
    for name, limit in limits.items():
        check = _only_a_shard(name, candidate) if candidate.shard else check_for[name](name, limit)
        checks.append(replace(check, threshold=limit, stated=name in stated))
    return checks


def regression_check(comparison: Comparison) -> Check:
    """Missed if the suite got significantly worse, and met only if the runs could have shown that."""
    for side in (comparison.new, *comparison.old):
        if side.shard:
            return _only_a_shard(NO_REGRESSION, side)
    if any(side.source == comparison.new.source for side in comparison.old):
        return open_check(NO_REGRESSION, "the run is its own reference", "Compare it with an earlier run.")
    detail = _describe_change(comparison)
    check = Check(NO_REGRESSION, CheckOutcome.UNDECIDED, comparison.p_value, comparison.alpha, detail)
    if comparison.regressed:
        return replace(check, outcome=CheckOutcome.MISSED, responsible=_lost(comparison))
    sides = [side.only(comparison.ids) for side in (comparison.new, *comparison.old) if side.ungraded]
    if comparison.bounded_p(0) <= comparison.alpha:
        return _awaiting_trials(check, *sides)
    if comparison.lacks_proof:
        why = f"the run was regraded from logs alone, and the reference was asked for proof: {detail}"
        return replace(check, detail=why, next_step="Grade its patches with `harness eval`, and gate that run.")
    if _shares_too_little(comparison):
        shared = f"{len(comparison.ids):,} of this run's {count(len(comparison.new.tasks), 'task')}"
        why = f"the reference shares {shared}, which is too little to judge it: {detail}"
        return replace(check, detail=why, next_step="Compare with a reference that ran the same tasks.")
    if comparison.fell and not comparison.testable:
        why = f"too small to test, as no fall would be found reliably against this reference: {detail}"
        step = how_to_grade_the_rest(*sides) or "Add tasks or trials, or pool more runs as the reference."
        return replace(check, detail=why, responsible=_lost(comparison), next_step=step)
    detail = f"no regression found: {detail}. {comparison.detectable_line}"
    return replace(check, outcome=CheckOutcome.MET, detail=detail)


def how_to_grade_the_rest(*sides: ArmScores) -> str:
    """The next step for these sides' ungraded trials. Empty if they have none."""
    return " ".join(dict.fromkeys(_how_to_grade(side.run) for side in sides if side.ungraded))


def _how_to_grade(run: Run) -> str:
    is_read_where_it_lies = bool(run.requested)
    if run.info.kind == "import" or is_read_where_it_lies:
        return f"{run.shown} was graded elsewhere: finish its ungraded trials with that tool, and use the new results."
    if run.info.kind == "regrade":
        return f"Stored logs do not decide every trial of {run.shown}: grade its patches with `harness eval`."
    return "Grade the trials that are missing, by running the same command again, then gate again."


def _only_a_shard(name: str, side: ArmScores) -> Check:
    index, parts = side.shard or (1, 1)
    why = f"{side.run.shown} is only shard {index} of {parts}, and a part decides nothing"
    return open_check(name, why, "Join the parts with `harness merge`, and use the whole run.")


def _describe_change(comparison: Comparison) -> str:
    words = f"{rate_range(*comparison.old_rates)} → {rate_range(*comparison.new_rates)}"
    if comparison.by_leaderboard:
        words += " by the leaderboard's rule"
    if comparison.paired:
        words += f", {points(comparison.difference.change)} points in paired trials"
        words += f", p = {comparison.p_value:.3g} against {comparison.alpha:g}"
    if comparison.ungraded:
        words += f"; with {count(comparison.ungraded, 'ungraded trial')}"
        words += f", p can end from {comparison.bounded_p(0):.3g} to {comparison.bounded_p(1):.3g}"
    return words


def _shares_too_little(comparison: Comparison) -> bool:
    """Whether `--shared-tasks` left under half of the run, or too few tasks to show any regression."""
    if not (comparison.shared_tasks and comparison.left_out):
        return False
    return 2 * len(comparison.ids) < len(comparison.new.tasks) or not comparison.testable


def _lost(comparison: Comparison) -> list[ResponsibleTask]:
    return [
        ResponsibleTask(lost.instance_id, f"{lost.old_rate:.1%} → {lost.new_rate:.1%} ({lost.evidence})", lost.note)
        for lost in comparison.lost
    ]


def _pass_rate(name: str, limit: float, candidate: ArmScores) -> Check:
    outcome = _OUTCOMES[settled(candidate.low, candidate.high, limit)]
    value, needed = _distinguishable(candidate.low * 100, limit * 100, 1)
    detail = f"pass rate {value}%, at least {needed}% needed"
    if candidate.ungraded:
        detail += f"; with {count(candidate.ungraded, 'ungraded trial')} it can reach {percent(candidate.high)}"
    check = Check(name, outcome, candidate.low, limit, detail)
    if outcome is CheckOutcome.MET:
        return check
    if outcome is CheckOutcome.UNDECIDED:
        return _awaiting_trials(check, candidate)
    below = [
        ResponsibleTask(task_id, rate_range(task.low, task.high), task.why)
        for task_id, task in sorted(candidate.tasks.items(), key=lambda item: item[1].high)
        if not at_least(task.high, limit)
    ]
    return replace(check, responsible=below)


def _ceiling(name: str, limit: float, candidate: ArmScores, figure: str) -> Check:
    """Checks a mean against its maximum. While a trial's figure is unknown, only a miss can be shown."""
    unit, digits = ("tokens", 0) if figure == "tokens" else ("seconds", 1)
    mean = candidate.mean(figure)
    known = sum(len(task.spent(figure)) for task in candidate.tasks.values())
    detail = f"no graded trial recorded the agent's {unit}"
    if mean is not None:
        value, allowed = _distinguishable(mean, limit, digits)
        detail = f"{value} {unit} on average, at most {allowed} allowed"
        if known < candidate.requested:
            detail += f"; known for {known:,} of {count(candidate.requested, 'trial')}"
    check = Check(name, CheckOutcome.MET, mean, limit, detail)

    least = fmean(math.fsum(task.spent(figure)) / task.requested for task in candidate.tasks.values())
    if not at_least(limit, least):
        spent = sorted(((task.mean(figure) or 0, task_id) for task_id, task in candidate.tasks.items()), reverse=True)
        over = [ResponsibleTask(task_id, f"{number(own, digits)} {unit}", "") for own, task_id in spent if own > limit]
        return replace(check, outcome=CheckOutcome.MISSED, responsible=over)
    # If no trial has completed, a rerun may still bring the figure.
    if candidate.ungraded and (known == candidate.graded or not candidate.completed):
        return _awaiting_trials(check, candidate)
    if known < candidate.graded:
        # Even a default holds the gate when the trials that did record the figure are over it.
        outcome = CheckOutcome.NOT_MEASURED if at_least(limit, mean or 0) else CheckOutcome.UNDECIDED
        step = f"Record the agent's {unit} in every trial, or set {name} to null in the config."
        return replace(check, outcome=outcome, next_step=step)
    return check


def _improvement(name: str, limit: float, candidate: ArmScores, baseline: ArmScores | None) -> Check:
    if baseline is None or baseline.failed_entirely:
        cause = "there is no baseline" if baseline is None else "the baseline failed entirely"
        return Check(name, CheckOutcome.SKIPPED, None, limit, f"{cause}, so there is no improvement ratio")
    outcome = _OUTCOMES[settled(_ratio(candidate.low, baseline.high), _ratio(candidate.high, baseline.low), limit)]
    ratio = candidate.low / baseline.low if baseline.low else None
    rates = (
        f"{rate_range(candidate.low, candidate.high)} against the baseline's {rate_range(baseline.low, baseline.high)}"
    )
    if ratio is None:
        detail = f"{rates}: there is no ratio, so the two rates are compared"
    else:
        value, needed = _distinguishable(ratio, limit, 2)
        detail = f"{rates} is a ratio of {value}, at least {needed} needed"
    if ungraded := candidate.ungraded + baseline.ungraded:
        detail += f"; {count(ungraded, 'ungraded trial')}"
    check = Check(name, outcome, ratio, limit, detail)
    if outcome is CheckOutcome.MET:
        return check
    if outcome is CheckOutcome.UNDECIDED:
        return _awaiting_trials(check, candidate, baseline)
    pairs = [(task_id, task, baseline.tasks[task_id]) for task_id, task in candidate.tasks.items()]
    behind = [
        ResponsibleTask(task_id, f"{percent(task.low)} against {percent(other.low)}", task.why)
        for task_id, task, other in sorted(pairs, key=lambda pair: pair[1].high - pair[2].low)
        if not at_least(_ratio(task.high, other.low), limit)
    ]
    return replace(check, responsible=behind)


def _ratio(rate: float, baseline: float) -> float:
    """The improvement ratio. Against a baseline of 0, any pass is an improvement and none is a tie."""
    if baseline:
        return rate / baseline
    return math.inf if rate else 1.0


def _awaiting_trials(check: Check, *sides: ArmScores) -> Check:
    """The check, left undecided until these sides' ungraded trials are graded."""
    ungraded = [
        ResponsibleTask(name, f"{task.ungraded} ungraded in {side.arm.name}", task.why_ungraded)
        for side in sides
        for name, task in side.tasks.items()
        if task.ungraded
    ]
    return replace(check, outcome=CheckOutcome.UNDECIDED, responsible=ungraded, next_step=how_to_grade_the_rest(*sides))


def _distinguishable(value: float, limit: float, digits: int) -> tuple[str, str]:
    """Both figures, with enough digits that a near miss does not read as "80.0%, at least 80.0% needed"."""
    while number(value, digits) == number(limit, digits) and not math.isclose(value, limit, rel_tol=1e-12):
        digits += 1
    return number(value, digits), number(limit, digits)
