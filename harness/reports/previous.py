"""The `comparison` of a benchmark.json: an iteration against the one before it."""

from dataclasses import dataclass, field, replace
from typing import Any

from harness.analysis.checks import regression_check
from harness.analysis.comparison import Change, Comparison, pair_up, shared_ids
from harness.analysis.scores import ArmScores, TaskScore, by_one_rule
from harness.runs.benchmark_file import BenchmarkFile, EvalFigures, Summary

HALF = 0.5


@dataclass(frozen=True)
class Previous:
    iteration: int | None
    stopped_early: bool
    summary: Summary
    leaderboard_summary: Summary | None
    scores: ArmScores
    has_trials: bool = True
    """Without them, change cannot be told from noise."""
    notes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_file(cls, file: BenchmarkFile, candidate: ArmScores) -> "Previous":
        """The candidate's arm, with the rates that the file states in place of its trials."""
        ids = {str(candidate.describe(name).eval_id): name for name in candidate.tasks}
        evals = {ids.get(str(entry.eval_id), str(entry.eval_id)): entry for entry in file.per_eval}
        tasks = {name: _stated(entry.with_skill) for name, entry in evals.items() if entry.with_skill}
        scores = ArmScores(candidate.results, candidate.arm, tasks, stated_rule=file.rule)
        notes = {name: entry.note for name, entry in evals.items()}
        return cls(file.iteration, file.stopped_early, file.summary, file.leaderboard_summary, scores, False, notes)


def against_previous(candidate: ArmScores, own: BenchmarkFile, before: Previous) -> dict[str, Any]:
    """`own` is the candidate's benchmark."""
    now, by_leaderboard = own.summary, any(side.rescored for side in by_one_rule([before.scores, candidate]))
    if by_leaderboard:
        now = own.leaderboard_summary or now
        before = replace(before, summary=before.leaderboard_summary or before.summary)
    shared = shared_ids(before.scores, candidate)
    comparison = pair_up([before.scores], candidate, shared_tasks=True) if shared else None
    tested = comparison if before.has_trials else None
    check = regression_check(tested) if tested else None
    new, old = now.with_skill, before.summary.with_skill
    # skill-forge's script writes 0 for an unknown figure, and makes up a ratio where the baseline has no pass.
    has_ratio = before.summary.baseline and before.summary.baseline.pass_rate
    previous = {
        "pass_rate": old.pass_rate,
        "avg_tokens": old.avg_tokens or None,
        "avg_duration_seconds": old.avg_duration_seconds or None,
        "improvement_ratio": before.summary.improvement_ratio if has_ratio else None,
    }
    return {
        "previous_iteration": before.iteration,
        "compared_on": "leaderboard_resolved" if by_leaderboard else "resolved",
        "previous": previous,
        "pass_rate_delta": _rate_delta(now, before.summary, tested),
        "token_delta": _delta(new.avg_tokens, previous["avg_tokens"]),
        "duration_delta": _delta(new.avg_duration_seconds, previous["avg_duration_seconds"]),
        "improvement_ratio_delta": _ratio_delta(now, before.summary) if has_ratio else None,
        "new_regressions": _flipped(comparison, comparison.lost, before) if comparison else [],
        "new_improvements": _flipped(comparison, comparison.gained, before) if comparison else [],
        "evals_not_in_both": len(before.scores.tasks.keys() | candidate.tasks.keys()) - len(shared),
        "p_value": tested and tested.p_value,
        "regressed": tested and tested.regressed,
        "smallest_detectable_drop": tested and tested.detectable,
        "outcome": check and check.outcome.value,
        "detail": check and check.detail,
    }


def _stated(figures: EvalFigures) -> TaskScore:
    ungraded = min(figures.trials_ungraded, figures.trials_requested)
    graded = figures.trials_requested - ungraded
    score = min(1.0, figures.pass_rate * figures.trials_requested / graded) if graded else None
    return TaskScore([(score,) * graded + (None,) * ungraded], [])


def _flipped(comparison: Comparison, changes: list[Change], before: Previous) -> list[dict[str, Any]]:
    """Those that went from mostly passing to mostly failing, or the other way."""
    found = []
    for change in changes:
        old, new = comparison.tasks[change.instance_id]
        worse = new.high < old.low
        higher, lower = (old, new) if worse else (new, old)
        if not round(higher.low, 4) >= HALF >= round(lower.high, 4):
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
    """An ungraded trial is no loss, so only paired trials, or two whole summaries, give a change."""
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
