"""Works out a report's figures: its rates from each arm's scores, and its counts from the table of trials."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean

import numpy as np
import pandas as pd

from harness.analysis.rules import LOGS_ONLY, both_rules
from harness.analysis.scores import USAGE, ArmScores, arm_scores, by_one_rule
from harness.analysis.statistics.rates import pass_all, pass_at, rerun_spread, step_survival
from harness.analysis.table import trial_table
from harness.grading.status import Stage
from harness.reports.run.figures import (
    CAUSE_UNKNOWN,
    ENDINGS,
    UNGRADED,
    ArmFigures,
    FlakyTask,
    Repeat,
    Report,
    Score,
    SetFigures,
    StepBand,
    Steps,
    TrendPoint,
    UsageFigures,
)
from harness.runs.formats.skill_forge import LoadedRun
from harness.runs.store.run import Run

REASON_COLUMNS = ["status", "failed_tests", "absent_tests", "note", "leaderboard_resolved"]
"""The arguments of `failure_reason`."""
_KS = (1, 2, 3, 5, 10, 20, 50, 100)
_EASIEST_FIRST = ("<15 min fix", "15 min - 1 hour", "1-4 hours", ">4 hours", "easy", "medium", "hard")
_NOT_STATED = "not stated"


def ended_table(run: Run) -> pd.DataFrame:
    """The table of trials, with each one's step of the funnel as `ending`."""
    table = trial_table(run)
    ending = table["stage"].replace("", CAUSE_UNKNOWN).mask(table["resolved"], Stage.RESOLVED.value)
    return table.assign(ending=ending.where(table["graded"], UNGRADED))


def summarize(
    run: Run,
    table: pd.DataFrame,
    valid_ids: Collection[str] | None = None,
    earlier: Sequence[Run] = (),
    warnings: Sequence[str] = (),
) -> Report:
    info, rows = run.info, dict(list(table.groupby("arm", sort=False)))
    own = arm_scores(LoadedRun(run))
    arms = [_arm(scores, rows[scores.arm.name], valid_ids) for scores in own]
    in_trend = by_one_rule([*(scores for other in earlier for scores in arm_scores(LoadedRun(other))), *own])
    return Report(
        run=_name(run),
        kind=info.kind,
        created=info.created,
        harness_version=info.harness_version,
        set=SetFigures(name=info.set.name, hash=info.set.hash, tasks=len(info.set.tasks)),
        environment=info.environment,
        rule=info.rule,
        complete=bool(table["graded"].all()),
        warnings=[*_partial(run), *warnings],
        network_ids=list(table.loc[table["network"], "instance_id"].unique()),
        arms=arms,
        trend=[_point(shown, in_trend, info.set.hash) for shown in (*earlier, run)] if earlier else [],
        trend_by_leaderboard=any(scores.rescored for scores in in_trend),
    )


def _name(run: Run) -> str:
    return run.path.resolve().name


def _partial(run: Run) -> list[str]:
    notes = ["This run was stopped early, once its gate was decided."] if run.info.stopped_early else []
    if shard := run.info.shard:
        notes.append(f"This folder holds only part {shard[0]} of {shard[1]} of the run.")
    if run.info.rule.logs_only:
        notes.append(f"This run was {LOGS_ONLY}.")
    return notes


def _point(run: Run, in_trend: Sequence[ArmScores], set_hash: str) -> TrendPoint:
    arms = {scores.arm.name: _score(scores) for scores in in_trend if scores.results.run is run}
    return TrendPoint(run=_name(run), same_set=run.info.set.hash == set_hash, arms=arms)


def _score(scores: ArmScores) -> Score:
    return Score(
        tasks=len(scores.tasks),
        trials=scores.requested,
        resolved=scores.resolved,
        ungraded=scores.ungraded,
        rate=scores.low,
        highest=scores.high,
        interval=scores.interval,
        weighted=scores.weighted,
    )


def _arm(scores: ArmScores, rows: pd.DataFrame, valid_ids: Collection[str] | None) -> ArmFigures:
    arm, tasks = scores.arm, scores.tasks.values()
    infos = scores.results.run.info.set.tasks
    trial_rates = [fmean(attempt) for attempt in zip(*(task.if_ungraded_score(0) for task in tasks), strict=True)]
    endings, serious = rows["ending"].value_counts(), rows[rows["resolved"] & rows["serious"]]
    by_repo = _groups(scores, [task.repo for task in infos])
    by_difficulty = _groups(scores, [task.difficulty for task in infos])
    at_limit, noise = scores.at_limit, scores.grader_noise
    return ArmFigures(
        **arm.model_dump(include={"name", "model", "agent", "gold", "warnings", "published_percent"}),
        score=_score(scores),
        rules=both_rules(scores),
        validated=None if valid_ids is None else _score(scores.only(valid_ids)),
        credit=_credit(rows),
        trial_rates=trial_rates,
        # An outage during one trial would pass for the arm's own noise.
        trial_std=scores.std if len(trial_rates) > 1 and not scores.ungraded else None,
        trials_completed=scores.completed,
        rerun_spread=rerun_spread(list(task.completed_scores.values()) for task in tasks),
        attempts_regraded=noise.regraded if noise else 0,
        attempts_varied=noise.varied if noise else 0,
        graded_at_limit=at_limit.graded if at_limit else 0,
        would_resolve=at_limit.would_resolve if at_limit else 0,
        repeats=_repeats(scores, len(trial_rates)),
        usage={figure: _usage(scores, rows, figure) for figure in USAGE if rows[figure].notna().any()},
        statuses={str(status): amount for status, amount in rows["status"].value_counts().items()},
        funnel={ending: endings.get(ending, 0) for ending in ENDINGS},
        by_repo=dict(sorted(by_repo, key=lambda group: -group[1].tasks)),
        by_difficulty=dict(sorted(by_difficulty, key=lambda group: _hardness(group[0]))),
        steps=_steps(rows),
        flaky=_flaky(scores, rows),
        resolved_with_serious_finding=len(serious),
        serious_finding_ids=list(serious["instance_id"].unique()),
    )


def _repeats(scores: ArmScores, attempts: int) -> list[Repeat]:
    passes = [[attempt.count(1) / len(attempt) for attempt in task.attempts] for task in scores.tasks.values()]
    ks = [*(k for k in _KS if k < attempts), attempts]
    return [Repeat(k=k, pass_at_k=pass_at(passes, k), pass_all_k=pass_all(passes, k)) for k in ks]


def _credit(rows: pd.DataFrame) -> float | None:
    # A published failure may have fixed most of its tests, so it cannot be taken for 0.
    unknown = rows["credit"].isna() & rows["ending"].isin([CAUSE_UNKNOWN, Stage.FIXED_SOME.value])
    return None if unknown.any() else float(rows["credit"].fillna(0).mean())


def _usage(scores: ArmScores, rows: pd.DataFrame, figure: str) -> UsageFigures:
    spent = rows[figure]
    if scores.arm.repeat > 1 and figure != "grading_seconds":  # the agent wrote each patch once
        spent = spent.groupby([rows["instance_id"], (rows["trial"] - 1) // scores.arm.repeat]).first()
    return UsageFigures(mean=scores.mean(figure), total=spent.sum(), trials=rows[figure][rows["graded"]].count())


def _task_mean(rows: pd.DataFrame, column: str) -> float:
    return float(rows.groupby("instance_id", sort=False)[column].mean().mean())


def _groups(scores: ArmScores, labels: Sequence[str | None]) -> list[tuple[str, Score]]:
    """`labels` has one for each task."""
    if not any(labels):
        return []
    groups = defaultdict(list)
    for name, label in zip(scores.tasks, labels, strict=True):
        groups[label or _NOT_STATED].append(name)
    return [(label, _score(scores.only(ids))) for label, ids in sorted(groups.items())]


def _hardness(label: str) -> int:
    return _EASIEST_FIRST.index(label.lower()) if label.lower() in _EASIEST_FIRST else len(_EASIEST_FIRST)


def _steps(rows: pd.DataFrame) -> Steps | None:
    rows = rows.loc[rows["graded"] & (rows["steps"] >= 0), ["instance_id", "resolved", "steps"]]
    if rows.empty:
        return None
    survival = step_survival(_task_mean(rows, "resolved"), _task_mean(rows, "steps"))
    doublings = np.ceil(np.log2(rows["steps"].clip(lower=5) / 5))
    bands = [
        StepBand(
            fewest=band["steps"].min(),
            most=band["steps"].max(),
            trials=len(band),
            rate=band["resolved"].mean(),
            implied=None if survival is None else (survival ** band["steps"]).mean(),
        )
        for _, band in rows.groupby(doublings)
    ]
    return Steps(survival=survival, bands=bands)


def _flaky(scores: ArmScores, rows: pd.DataFrame) -> list[FlakyTask]:
    """The most evenly split first."""
    reasons, flaky = first_failures(rows), []
    for name, task in scores.tasks.items():
        resolved, graded = task.resolved, len(task.graded_trials)
        if 0 < resolved < graded:
            keys = {trial.key for trial in task.graded_trials}
            same_patch = len(task.attempts) == 1 or (len(keys) == 1 and "" not in keys)
            flaky.append(
                FlakyTask(
                    instance_id=name, resolved=resolved, graded=graded, same_patch=same_patch, reason=reasons[name]
                )
            )
    return sorted(flaky, key=lambda task: abs(2 * task.resolved - task.graded) / task.graded)


def first_failures(rows: pd.DataFrame) -> dict[str, str]:
    """By task, why its first failed trial failed."""
    failures = rows[rows["graded"] & ~rows["resolved"]].drop_duplicates("instance_id")
    return {name: failure_reason(*why) for name, *why in failures[["instance_id", *REASON_COLUMNS]].to_numpy()}


def failure_reason(
    status: str, failed_tests: Sequence[str], absent_tests: Sequence[str], note: str, leaderboard_resolved: bool | None
) -> str:
    if status == "unresolved" and failed_tests and not leaderboard_resolved:
        return f"{failed_tests[0]} (absent)" if failed_tests[0] in absent_tests else failed_tests[0]
    return f"{status}: {note}" if note else status
