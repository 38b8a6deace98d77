"""benchmark.json, in skill-forge's field names."""

from collections.abc import Sequence
from typing import Any

from harness.analysis.checks import Check, Outcome
from harness.analysis.comparison import pair_up
from harness.analysis.rules import LOGS_ONLY, both_rules
from harness.analysis.scores import ArmScores, TaskScore
from harness.grading.settings import STRICT
from harness.reports.gate import check_json
from harness.runs.records import utc_now
from harness.runs.workspace import BASELINE, WITH_SKILL

FORMAT_VERSION = 1
STEADY_STD = 0.1


def benchmark_json(
    skill_name: str, iteration: int, candidate: ArmScores, baseline: ArmScores | None, checks: Sequence[Check]
) -> dict[str, Any]:
    """Figures are rounded here, after the checks have judged them."""
    notes = _notes(candidate, baseline)
    rules = [both_rules(side) for side in (candidate, baseline) if side]
    baseline = baseline if baseline and baseline.completed else None
    used = _skill_use(candidate)
    return {
        "format_version": FORMAT_VERSION,
        "skill_name": skill_name,
        "iteration": iteration,
        "timestamp": utc_now(),
        "stopped_early": candidate.results.run.info.stopped_early,
        "rule": candidate.rule,
        "summary": summary_json(candidate, baseline),
        "leaderboard_summary": leaderboard_summary(candidate, baseline),
        "rules": [arm.model_dump() for arm in rules if arm],
        "per_eval": [_eval(name, candidate, baseline, used.get(name, [])) for name in candidate.tasks],
        "thresholds_met": {
            check.name: check.outcome is Outcome.MET for check in checks if check.outcome is not Outcome.SKIPPED
        },
        "thresholds": [
            check_json(check) | {"evals": [candidate.describe(task.instance_id).eval_id for task in check.responsible]}
            for check in checks
        ],
        "notes": notes,
    }


def summary_json(candidate: ArmScores, baseline: ArmScores | None) -> dict[str, Any]:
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


def leaderboard_summary(candidate: ArmScores, baseline: ArmScores | None) -> dict[str, Any] | None:
    """Of a strict run, by the official rule."""
    if candidate.rule != STRICT:
        return None
    return summary_json(candidate.by_leaderboard(), baseline.by_leaderboard() if baseline else None)


def reliability(task: TaskScore) -> str:
    if len(task.completed_scores) < 2:
        return "unreliable"
    return "high" if round(task.std or 0, 12) <= STEADY_STD else "low"


def _notes(candidate: ArmScores, baseline: ArmScores | None) -> list[str]:
    notes = list(candidate.results.warnings)
    if shard := candidate.shard:
        notes.append(f"This is only shard {shard[0]} of {shard[1]}. `harness merge` joins the parts.")
    for side in filter(None, (candidate, baseline)):
        if side.ungraded:
            notes.append(
                f"Incomplete: {side.ungraded:,} of the trials of {side.arm.name} are ungraded. "
                f"Its pass rate is at least {side.low:.1%} and at most {side.high:.1%}."
            )
        notes += [f"{side.arm.name}: {note}" for note in (side.at_limit, side.grader_noise) if note]
    if candidate.results.run.info.rule.logs_only:
        notes.append(f"This run was {LOGS_ONLY}.")
    if candidate.arm.gold:
        notes.append("The rate of the gold patches is a check of the environment, not a score.")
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


def _eval(name: str, candidate: ArmScores, baseline: ArmScores | None, used: list[bool]) -> dict[str, Any]:
    entry, task = candidate.describe(name), candidate.tasks[name]
    as_expected = all(seen == entry.should_trigger for seen in used)
    trigger = "not measured" if not used else "as expected" if as_expected else "not as expected"
    return {
        "eval_id": entry.eval_id,
        "eval_name": entry.eval_name,
        "trials": len(task.trials),
        **_counts(task),
        WITH_SKILL: _figures(task) | _counts(task),
        BASELINE: baseline and _figures(baseline.tasks[name]) | _counts(baseline.tasks[name]),
        "should_trigger": entry.should_trigger,
        "trigger": None if entry.should_trigger is None else trigger,
        "note": task.why,
    }


def _counts(task: TaskScore) -> dict[str, Any]:
    return {"trials_completed": task.completed, "trials_requested": task.requested, "reliability": reliability(task)}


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


def _skill_use(candidate: ArmScores) -> dict[str, list[bool]]:
    used: dict[str, list[bool]] = {}
    for trial in candidate.results.run.trials:
        if trial.arm == candidate.arm.name and trial.skill_used is not None and trial.status.policy.graded:
            used.setdefault(trial.instance_id, []).append(trial.skill_used)
    return used
