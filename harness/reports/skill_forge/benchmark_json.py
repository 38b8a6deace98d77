"""benchmark.json, in skill-forge's field names: an iteration's figures. previous.py adds their change."""

from collections.abc import Sequence
from typing import Any

from harness.analysis.checks import Check, CheckOutcome
from harness.analysis.comparison import pair_up
from harness.analysis.rules import LOGS_ONLY, both_rules
from harness.analysis.scores import ArmScores, TaskScore
from harness.analysis.skills import idle_assertions, judge_totals, skill_use
from harness.analysis.wording import GOLD_NOTE
from harness.reports.gate import check_json
from harness.runs.pairing import Traits, traits_of
from harness.runs.store.records import BASELINE, WITH_SKILL, utc_now

FORMAT_VERSION = 1
STEADY_STD = 0.1
"""Up to this standard deviation, an eval's reliability is high."""


def benchmark_json(
    skill_name: str, iteration: int, candidate: ArmScores, baseline: ArmScores | None, checks: Sequence[Check]
) -> dict[str, Any]:
    """The file, all but its `comparison`. Figures are rounded here, after the checks have judged them."""
    notes = _notes(candidate, baseline)
    rules = [both_rules(side) for side in (candidate, baseline) if side]
    judges = judge_totals(trial for side in (candidate, baseline) if side for trial in side.trials)
    traits = {own.id: own for own in traits_of(candidate.run)}
    baseline = baseline if baseline and baseline.completed else None
    return {
        "format_version": FORMAT_VERSION,
        "skill_name": skill_name,
        "iteration": iteration,
        "timestamp": utc_now(),
        "stopped_early": candidate.info.stopped_early,
        "rule": candidate.rule,
        "summary": summary(candidate, baseline),
        "leaderboard_summary": leaderboard_summary(candidate, baseline),
        "rules": [arm.model_dump() for arm in rules if arm],
        "per_eval": [_eval(traits[name], candidate, baseline) for name in candidate.tasks],
        "skill_use": _skill_use(candidate),
        "assertions_that_measure_nothing": _idle(candidate, baseline),
        "judges": [judge._asdict() for judge in judges],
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


def spare_regressed_assertions(benchmark: dict[str, Any]) -> None:
    """An assertion that has just caught a regression measures something, though it now fails in both arms."""
    regressions = benchmark["comparison"].get("new_regressions") or ()
    caught = {(row["eval_id"], name) for row in regressions for name in row["assertions"]}
    if idle := benchmark["assertions_that_measure_nothing"]:
        idle[:] = [row for row in idle if (row["eval_id"], row["assertion"]) not in caught]


def summary(candidate: ArmScores, baseline: ArmScores | None) -> dict[str, Any]:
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
    """A strict run's summary by the leaderboard's rule."""
    if not candidate.is_strict:
        return None
    return summary(candidate.by_leaderboard(), baseline.by_leaderboard() if baseline else None)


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
        notes.append(f"{cause}: the arm under test is reported alone, and improvement_ratio is skipped.")
    elif not baseline.completed:
        notes.append("No trial of the baseline has completed yet, so improvement_ratio is unknown.")
    elif not baseline.high:
        notes.append("The baseline scored 0: improvement_ratio is null, and the two rates are compared instead.")
    return notes


def _at_limit(scores: ArmScores) -> dict[str, int]:
    graded, would_resolve = scores.at_limit or (0, 0)
    return {"graded_at_limit": graded, "would_resolve": would_resolve}


def _eval(traits: Traits, candidate: ArmScores, baseline: ArmScores | None) -> dict[str, Any]:
    entry, task = candidate.describe(traits.id), candidate.tasks[traits.id]
    return {
        "eval_id": entry.eval_id,
        "eval_name": entry.eval_name,
        "trials": len(task.trials),
        **_counts(task),
        WITH_SKILL: _of_an_arm(task),
        BASELINE: baseline and _of_an_arm(baseline.tasks[traits.id]),
        "should_trigger": entry.should_trigger,
        "trigger": _trigger(entry.should_trigger, task),
        "note": task.why,
        "content": traits.content,
    }


def _of_an_arm(task: TaskScore) -> dict[str, Any]:
    judgings = [trial.judging for trial in task.trials if trial.judging]
    judges = {name: judging for judging in judgings for name in judging.assertions}
    assertions = [
        {
            "name": name,
            **tally._asdict(),
            "judge": judges[name].judge if name in judges else None,
            "model_judged": judges[name].is_model if name in judges else None,
        }
        for name, tally in task.assertions.items()
    ]
    return _figures(task) | _counts(task) | {"assertions": assertions}


def _trigger(expected: bool | None, task: TaskScore) -> str | None:
    if expected is None:
        return None
    seen = [trial.skill_used for trial in task.graded_trials]
    if (not expected) in seen:
        return "not as expected"
    return "as expected" if seen.count(expected) == task.requested else "not measured"


def _skill_use(candidate: ArmScores) -> dict[str, Any] | None:
    groups = {"should_trigger": skill_use(candidate, True), "should_not_trigger": skill_use(candidate, False)}
    if not any(use.trials for use in groups.values()):
        return None
    return {name: use._asdict() for name, use in groups.items()}


def _idle(candidate: ArmScores, baseline: ArmScores | None) -> list[dict[str, Any]] | None:
    found = idle_assertions(candidate, baseline)
    if found is None:
        return None
    return [
        {
            **candidate.describe(idle.instance_id).model_dump(include={"eval_id", "eval_name"}),
            "assertion": idle.name,
            "outcome": idle.outcome,
            WITH_SKILL: idle.with_skill._asdict(),
            BASELINE: idle.baseline._asdict(),
        }
        for idle in found
    ]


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
