"""benchmark.json, in skill-forge's field names: an iteration's figures, and their change since the one before."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.analysis.checks import Check, CheckOutcome, regression_check
from harness.analysis.comparison import Comparison, TaskChange, pair_up, shared_ids
from harness.analysis.rules import LOGS_ONLY, both_rules
from harness.analysis.scores import ArmScores, TaskScore, by_one_rule
from harness.analysis.wording import GOLD_NOTE
from harness.reports.gate import check_json
from harness.runs.formats.skill_forge import BenchmarkFile, EvalFigures, Summary
from harness.runs.store.records import BASELINE, WITH_SKILL, utc_now
from harness.runs.store.run import iteration_number

FORMAT_VERSION = 1
STEADY_STD = 0.1
"""Up to this standard deviation, an eval's reliability is high."""


def benchmark_json(
    skill_name: str, iteration: int, candidate: ArmScores, baseline: ArmScores | None, checks: Sequence[Check]
) -> dict[str, Any]:
    """The file, all but its `comparison`. Figures are rounded here, after the checks have judged them."""
    notes = _notes(candidate, baseline)
    rules = [both_rules(side) for side in (candidate, baseline) if side]
    baseline = baseline if baseline and baseline.completed else None
    return {
        "format_version": FORMAT_VERSION,
        "skill_name": skill_name,
        "iteration": iteration,
        "timestamp": utc_now(),
        "stopped_early": candidate.info.stopped_early,
        "rule": candidate.rule,
        "summary": _summary(candidate, baseline),
        "leaderboard_summary": _leaderboard_summary(candidate, baseline),
        "rules": [arm.model_dump() for arm in rules if arm],
        "per_eval": [_eval(name, candidate, baseline) for name in candidate.tasks],
        "thresholds_met": {
            check.name: check.outcome is CheckOutcome.MET
            for check in checks
            if check.outcome is not CheckOutcome.SKIPPED
        },
        "thresholds": [
            check_json(check) | {"evals": [candidate.describe(task.instance_id).eval_id for task in check.responsible]}
            for check in checks
        ],
        "notes": notes,
    }


@dataclass(frozen=True)
class PreviousBenchmark:
    """What an iteration is compared with: an earlier run, or only its benchmark.json."""

    file: BenchmarkFile
    scores: ArmScores
    has_trials: bool = True
    """Without its trials, change cannot be told from noise."""
    notes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_run(cls, scores: ArmScores, baseline: ArmScores | None) -> "PreviousBenchmark":
        file = BenchmarkFile(
            iteration=iteration_number(scores.run.path),
            stopped_early=scores.info.stopped_early,
            summary=_summary(scores, baseline),
            leaderboard_summary=_leaderboard_summary(scores, baseline),
        )
        return cls(file, scores)

    @classmethod
    def of_file(cls, file: BenchmarkFile, candidate: ArmScores) -> "PreviousBenchmark":
        """The candidate's arm, with the rates that the file states in place of its trials."""
        ids = {str(candidate.describe(name).eval_id): name for name in candidate.tasks}
        evals = {ids.get(str(entry.eval_id), str(entry.eval_id)): entry for entry in file.per_eval}
        tasks = {name: _stated(entry.with_skill) for name, entry in evals.items() if entry.with_skill}
        scores = ArmScores(candidate.run, candidate.arm, tasks, stated_rule=file.rule)
        notes = {name: entry.note for name, entry in evals.items()}
        return cls(file, scores, False, notes)


def against_previous(candidate: ArmScores, own: BenchmarkFile, before: PreviousBenchmark) -> dict[str, Any]:
    """The file's `comparison`. `own` is the rest of the candidate's file."""
    now, then = own.summary, before.file.summary
    by_leaderboard = any(side.rescored for side in by_one_rule([before.scores, candidate]))
    if by_leaderboard:
        now = own.leaderboard_summary or now
        then = before.file.leaderboard_summary or then
    shared = shared_ids(before.scores, candidate)
    comparison = pair_up([before.scores], candidate, shared_tasks=True) if shared else None
    tested = comparison if before.has_trials else None
    check = regression_check(tested) if tested else None
    new, old = now.with_skill, then.with_skill
    # skill-forge's script writes 0 for an unknown figure, and makes up a ratio where the baseline has no pass.
    has_ratio = then.baseline and then.baseline.pass_rate
    previous = {
        "pass_rate": old.pass_rate,
        "avg_tokens": old.avg_tokens or None,
        "avg_duration_seconds": old.avg_duration_seconds or None,
        "improvement_ratio": then.improvement_ratio if has_ratio else None,
    }
    return {
        "previous_iteration": before.file.iteration,
        "compared_on": "leaderboard_resolved" if by_leaderboard else "resolved",
        "previous": previous,
        "pass_rate_delta": _rate_delta(now, then, tested),
        "token_delta": _delta(new.avg_tokens, previous["avg_tokens"]),
        "duration_delta": _delta(new.avg_duration_seconds, previous["avg_duration_seconds"]),
        "improvement_ratio_delta": _ratio_delta(now, then) if has_ratio else None,
        "new_regressions": _flipped(comparison, comparison.lost, before) if comparison else [],
        "new_improvements": _flipped(comparison, comparison.gained, before) if comparison else [],
        "evals_not_in_both": len(before.scores.tasks.keys() | candidate.tasks.keys()) - len(shared),
        "p_value": tested and tested.p_value,
        "regressed": tested and tested.regressed,
        "smallest_detectable_drop": tested and tested.detectable,
        "outcome": check and check.outcome.value,
        "detail": check and check.detail,
    }


def _summary(candidate: ArmScores, baseline: ArmScores | None) -> dict[str, Any]:
    baseline = baseline if baseline and baseline.completed else None
    paired = baseline and pair_up([baseline], candidate)
    return {
        "total_evals": len(candidate.tasks),
        WITH_SKILL: _figures(candidate) | _at_limit(candidate),
        BASELINE: baseline and _figures(baseline) | _at_limit(baseline),
        "improvement_ratio": baseline and _ratio(candidate.low, baseline.low),
        "token_savings_ratio": baseline and _ratio(candidate.mean("tokens"), baseline.mean("tokens")),
        "time_savings_ratio": baseline and _ratio(candidate.mean("agent_seconds"), baseline.mean("agent_seconds")),
        "p_better": paired and paired.p_better,
    }


def _leaderboard_summary(candidate: ArmScores, baseline: ArmScores | None) -> dict[str, Any] | None:
    """A strict run's summary by the leaderboard's rule."""
    if not candidate.is_strict:
        return None
    return _summary(candidate.by_leaderboard(), baseline.by_leaderboard() if baseline else None)


def _reliability(task: TaskScore) -> str:
    if len(task.completed_scores) < 2:
        return "unreliable"
    return "high" if round(task.std or 0, 12) <= STEADY_STD else "low"


def _notes(candidate: ArmScores, baseline: ArmScores | None) -> list[str]:
    notes = list(candidate.run.warnings)
    if shard := candidate.shard:
        notes.append(f"This is only shard {shard[0]} of {shard[1]}. `harness merge` joins the parts.")
    for side in filter(None, (candidate, baseline)):
        if side.ungraded:
            notes.append(
                f"Incomplete: {side.ungraded:,} of the trials of {side.arm.name} are ungraded. "
                f"Its pass rate is at least {side.low:.1%} and at most {side.high:.1%}."
            )
        notes += [f"{side.arm.name}: {note}" for note in (side.at_limit, side.grader_noise) if note]
    if candidate.info.rule.logs_only:
        notes.append(f"This run was {LOGS_ONLY}.")
    if candidate.arm.gold:
        notes.append(GOLD_NOTE)
    if not baseline or baseline.failed_entirely:
        cause = "The baseline failed entirely" if baseline else "There is no baseline"
        notes.append(f"{cause}: the skill is reported alone, and improvement_ratio is skipped.")
    elif not baseline.completed:
        notes.append("No trial of the baseline has completed yet, so improvement_ratio is unknown.")
    elif not baseline.high:
        notes.append("The baseline scored 0: improvement_ratio is null, and the two rates are compared instead.")
    return notes


def _at_limit(scores: ArmScores) -> dict[str, int]:
    graded, would_resolve = scores.at_limit or (0, 0)
    return {"graded_at_limit": graded, "would_resolve": would_resolve}


def _eval(name: str, candidate: ArmScores, baseline: ArmScores | None) -> dict[str, Any]:
    entry, task = candidate.describe(name), candidate.tasks[name]
    used = [trial.skill_used for trial in task.graded_trials if trial.skill_used is not None]
    return {
        "eval_id": entry.eval_id,
        "eval_name": entry.eval_name,
        "trials": len(task.trials),
        **_counts(task),
        WITH_SKILL: _figures(task) | _counts(task),
        BASELINE: baseline and _figures(baseline.tasks[name]) | _counts(baseline.tasks[name]),
        "should_trigger": entry.should_trigger,
        "trigger": _trigger(entry.should_trigger, used),
        "note": task.why,
    }


def _trigger(expected: bool | None, used: list[bool]) -> str | None:
    if expected is None:
        return None
    if not used:
        return "not measured"
    return "as expected" if all(seen == expected for seen in used) else "not as expected"


def _counts(task: TaskScore) -> dict[str, Any]:
    return {"trials_completed": task.completed, "trials_requested": task.requested, "reliability": _reliability(task)}


def _figures(scores: ArmScores | TaskScore) -> dict[str, Any]:
    figures = {
        "pass_rate": scores.low,
        "pass_rate_std": scores.std,
        "avg_tokens": scores.mean("tokens"),
        "avg_duration_seconds": scores.mean("agent_seconds"),
        "highest_pass_rate": scores.high,
        "trials_ungraded": scores.ungraded,
    }
    return {name: None if value is None else round(value, 4) for name, value in figures.items()}


def _ratio(own: float | None, other: float | None) -> float | None:
    return round(own / other, 2) if own is not None and other else None


def _stated(figures: EvalFigures) -> TaskScore:
    """A task's score, from the figures that a benchmark.json states."""
    ungraded = min(figures.trials_ungraded, figures.trials_requested)
    graded = figures.trials_requested - ungraded
    score = min(1.0, figures.pass_rate * figures.trials_requested / graded) if graded else None
    return TaskScore([(score,) * graded + (None,) * ungraded], [])


def _flipped(comparison: Comparison, changes: list[TaskChange], before: PreviousBenchmark) -> list[dict[str, Any]]:
    """The evals that went from mostly passing to mostly failing, or the other way."""
    found = []
    for change in changes:
        old, new = comparison.tasks[change.instance_id]
        worse = new.high < old.low
        higher, lower = (old, new) if worse else (new, old)
        if not round(higher.low, 4) >= 0.5 >= round(lower.high, 4):
            continue
        note = change.note if worse else before.notes.get(change.instance_id, change.note)
        entry = comparison.new.describe(change.instance_id)
        found.append(
            {
                "eval_id": entry.eval_id,
                "eval_name": entry.eval_name,
                "previous": round(old.low, 4),
                "current": round(new.low, 4),
                "evidence": change.evidence if before.has_trials else "not tested",
                "note": f"before: {note}" if note and not worse else note,
            }
        )
    return found


def _rate_delta(now: Summary, before: Summary, tested: Comparison | None) -> float | None:
    """The change in the rate. An ungraded trial is no loss, so it takes paired trials or two whole summaries."""
    if tested:
        return round(tested.difference.change, 4) if tested.paired else None
    if now.with_skill.trials_ungraded or before.with_skill.trials_ungraded:
        return None
    return _delta(now.with_skill.pass_rate, before.with_skill.pass_rate)


def _ratio_delta(now: Summary, before: Summary) -> float | None:
    arms = (now.with_skill, now.baseline, before.with_skill, before.baseline)
    if any(arm and arm.trials_ungraded for arm in arms):
        return None
    return _delta(now.improvement_ratio, before.improvement_ratio)


def _delta(new: float | None, old: float | None) -> float | None:
    return None if new is None or old is None else round(new - old, 4)
