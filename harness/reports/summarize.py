"""Works out a report's figures from the table of trials."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from statistics import pstdev

import numpy as np
import pandas as pd

from harness.grading.status import Stage
from harness.reports.figures import (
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
    Usage,
)
from harness.runs.records import Arm
from harness.runs.run import Run
from harness.runs.table import trial_table
from harness.stats.rates import pass_all, pass_at, rate_interval, rerun_spread, step_survival

_USAGE = ("tokens", "cost", "steps", "agent_seconds", "grading_seconds")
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
    arms = [_arm(run, arm, rows[arm.name], valid_ids) for arm in info.arms]
    trend = [_point(other, info.set.hash) for other in earlier]
    here = TrendPoint(run=_name(run), same_set=True, arms={arm.name: arm.score for arm in arms})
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
        trend=[*trend, here] if trend else [],
    )


def _name(run: Run) -> str:
    return run.path.resolve().name


def _partial(run: Run) -> list[str]:
    notes = ["This run was stopped early, once its gate was decided."] if run.info.stopped_early else []
    if shard := run.info.shard:
        notes.append(f"This folder holds only part {shard[0]} of {shard[1]} of the run.")
    return notes


def _point(run: Run, set_hash: str) -> TrendPoint:
    arms = {str(name): _score(_per_task(rows)) for name, rows in trial_table(run).groupby("arm", sort=False)}
    return TrendPoint(run=_name(run), same_set=run.info.set.hash == set_hash, arms=arms)


def _per_task(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.groupby("instance_id", sort=False).agg(
        repo=("repo", "first"),
        difficulty=("difficulty", "first"),
        trials=("trial", "size"),
        resolved=("resolved", "sum"),
        graded=("graded", "sum"),
        completed=("completed", "sum"),
    )


def _score(tasks: pd.DataFrame) -> Score:
    passes, trials, graded = (tasks[column].to_numpy() for column in ("resolved", "trials", "graded"))
    ungraded = trials - graded
    worst = rate_interval(passes.tolist(), trials.tolist())
    best = rate_interval((passes + ungraded).tolist(), trials.tolist()) if ungraded.any() else worst
    return Score(
        tasks=len(tasks),
        trials=trials.sum(),
        resolved=passes.sum(),
        ungraded=ungraded.sum(),
        rate=passes.sum() / trials.sum(),
        highest=(passes + ungraded).sum() / trials.sum(),
        interval=(worst.low, best.high),
    )


def _arm(run: Run, arm: Arm, rows: pd.DataFrame, valid_ids: Collection[str] | None) -> ArmFigures:
    tasks = _per_task(rows)
    passes, trials = tasks["resolved"].tolist(), tasks["trials"].tolist()
    trial_rates = rows.groupby("trial")["resolved"].mean().tolist()
    ks = [*(k for k in _KS if k < arm.trials), arm.trials]
    endings, serious = rows["ending"].value_counts(), rows[rows["resolved"] & rows["serious"]]
    return ArmFigures(
        **arm.model_dump(include={"name", "model", "agent", "gold", "warnings", "published_percent"}),
        score=_score(tasks),
        validated=None if valid_ids is None else _score(tasks[tasks.index.isin(valid_ids)]),
        credit=_credit(rows),
        trial_rates=trial_rates,
        # An outage during one trial would pass for the arm's own noise.
        trial_std=pstdev(trial_rates) if arm.trials > 1 and rows["graded"].all() else None,
        trials_completed=rows["completed"].sum(),
        rerun_spread=rerun_spread(passes, tasks["completed"].tolist()),
        repeats=[Repeat(k=k, pass_at_k=pass_at(passes, trials, k), pass_all_k=pass_all(passes, trials, k)) for k in ks],
        usage={column: _usage(rows, column) for column in _USAGE if rows[column].notna().any()},
        statuses={str(status): amount for status, amount in rows["status"].value_counts().items()},
        funnel={ending: endings.get(ending, 0) for ending in ENDINGS},
        by_repo=dict(sorted(_groups(tasks, "repo"), key=lambda group: -group[1].tasks)),
        by_difficulty=dict(sorted(_groups(tasks, "difficulty"), key=lambda group: _hardness(group[0]))),
        steps=_steps(rows[rows["graded"] & (rows["steps"] >= 0)]),
        flaky=_flaky(run, arm, rows, tasks),
        resolved_with_serious_finding=len(serious),
        serious_finding_ids=list(serious["instance_id"].unique()),
    )


def _credit(rows: pd.DataFrame) -> float | None:
    # A published failure may have fixed most of its tests, so it cannot be taken for 0.
    unknown = rows["credit"].isna() & rows["ending"].isin([CAUSE_UNKNOWN, Stage.FIXED_SOME.value])
    return None if unknown.any() else float(rows["credit"].fillna(0).mean())


def _usage(rows: pd.DataFrame, column: str) -> Usage:
    return Usage(mean=_task_mean(rows, column), total=rows[column].sum(), trials=rows[column].count())


def _task_mean(rows: pd.DataFrame, column: str) -> float:
    return float(rows.groupby("instance_id", sort=False)[column].mean().mean())


def _groups(tasks: pd.DataFrame, column: str) -> list[tuple[str, Score]]:
    if not tasks[column].any():
        return []
    return [(str(name), _score(group)) for name, group in tasks.groupby(tasks[column].replace("", _NOT_STATED))]


def _hardness(label: str) -> int:
    return _EASIEST_FIRST.index(label.lower()) if label.lower() in _EASIEST_FIRST else len(_EASIEST_FIRST)


def _steps(rows: pd.DataFrame) -> Steps | None:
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


def _flaky(run: Run, arm: Arm, rows: pd.DataFrame, tasks: pd.DataFrame) -> list[FlakyTask]:
    """The most evenly split first."""
    mixed = tasks[(tasks["resolved"] > 0) & (tasks["resolved"] < tasks["graded"])]
    reasons = first_failures(rows)
    keys = defaultdict(set)
    for trial in run.trials:
        if trial.arm == arm.name and trial.status.policy.graded:
            keys[trial.instance_id].add(trial.key)
    flaky = [
        FlakyTask(
            instance_id=name,
            resolved=resolved,
            graded=graded,
            same_patch=len(keys[name]) == 1 and "" not in keys[name],
            reason=reasons[name],
        )
        for name, resolved, graded in zip(mixed.index, mixed["resolved"], mixed["graded"], strict=True)
    ]
    return sorted(flaky, key=lambda task: abs(2 * task.resolved - task.graded) / task.graded)


def first_failures(rows: pd.DataFrame) -> dict[str, str]:
    """By task, why its first failed trial failed."""
    failures = rows[rows["graded"] & ~rows["resolved"]].drop_duplicates("instance_id")
    return {
        name: failure_reason(status, tests, note)
        for name, status, tests, note in failures[["instance_id", "status", "failed_tests", "note"]].to_numpy()
    }


def failure_reason(status: str, failed_tests: Sequence[str], note: str) -> str:
    if status == "unresolved" and failed_tests:
        return failed_tests[0]
    return f"{status}: {note}" if note else status
