"""Works out a report's figures: its rates from each arm's scores, and its counts from the rows of trials."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean

import numpy as np

from harness.analysis.rules import LOGS_ONLY, both_rules
from harness.analysis.scores import USAGE, ArmScores, arm_scores, by_one_rule
from harness.analysis.statistics.rates import pass_all, pass_at, rerun_spread, step_survival
from harness.grading.status import Stage
from harness.reports.run.figures import (
    CAUSE_UNKNOWN,
    ENDINGS,
    ArmFigures,
    FlakyTask,
    PassAtK,
    Report,
    Score,
    SetFigures,
    StepBand,
    Steps,
    TrendPoint,
    UsageFigures,
)
from harness.reports.run.rows import TrialRow, first_failures
from harness.runs.formats.registry import LoadedRun
from harness.runs.store.run import Run

_KS = (1, 2, 3, 5, 10, 20, 50, 100)
_EASIEST_FIRST = ("<15 min fix", "15 min - 1 hour", "1-4 hours", ">4 hours", "easy", "medium", "hard")
_NOT_STATED = "not stated"


def summarize(
    run: Run, rows: Sequence[TrialRow], valid_ids: Collection[str] | None, earlier: Sequence[Run], warnings: list[str]
) -> Report:
    info, own = run.info, arm_scores(LoadedRun(run))
    arms = [_arm(scores, [row for row in rows if row.arm == scores.arm.name], valid_ids) for scores in own]
    in_trend = by_one_rule([*(scores for other in earlier for scores in arm_scores(LoadedRun(other))), *own])
    return Report(
        run=_name(run),
        kind=info.kind,
        created=info.created,
        harness_version=info.harness_version,
        set=SetFigures(name=info.set.name, hash=info.set.hash, tasks=len(info.set.tasks)),
        environment=info.environment,
        rule=info.rule,
        complete=not run.ungraded,
        warnings=[*_partial(run), *warnings],
        network_ids=list(dict.fromkeys(row.instance_id for row in rows if row.network)),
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
    arms = {scores.arm.name: _score(scores) for scores in in_trend if scores.run is run}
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
        weighted=scores.counts_partial_credit,
    )


def _arm(scores: ArmScores, rows: Sequence[TrialRow], valid_ids: Collection[str] | None) -> ArmFigures:
    arm, tasks = scores.arm, scores.tasks.values()
    infos = scores.info.set.tasks
    trial_rates = [fmean(attempt) for attempt in zip(*(task.if_ungraded_score(0) for task in tasks), strict=True)]
    endings = Counter(row.ending for row in rows)
    serious = [row.instance_id for row in rows if row.resolved and row.serious]
    by_repo = _groups(scores, [task.repo for task in infos])
    by_difficulty = _groups(scores, [task.difficulty for task in infos])
    graded_at_limit, would_resolve = scores.at_limit or (0, 0)
    regraded, varied = scores.grader_noise or (0, 0)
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
        attempts_regraded=regraded,
        attempts_varied=varied,
        graded_at_limit=graded_at_limit,
        would_resolve=would_resolve,
        repeats=_repeats(scores, len(trial_rates)),
        usage=_usage(scores, rows),
        statuses=dict(Counter(str(row.status) for row in rows).most_common()),
        funnel={ending: endings[ending] for ending in ENDINGS},
        by_repo=dict(sorted(by_repo, key=lambda group: -group[1].tasks)),
        by_difficulty=dict(sorted(by_difficulty, key=lambda group: _hardness(group[0]))),
        steps=_steps(rows),
        flaky=_flaky(scores, rows),
        resolved_with_serious_finding=len(serious),
        serious_finding_ids=list(dict.fromkeys(serious)),
    )


def _repeats(scores: ArmScores, attempts: int) -> list[PassAtK]:
    passes = [[attempt.count(1) / len(attempt) for attempt in task.attempts] for task in scores.tasks.values()]
    ks = [*(k for k in _KS if k < attempts), attempts]
    return [PassAtK(k=k, pass_at_k=pass_at(passes, k), pass_all_k=pass_all(passes, k)) for k in ks]


def _credit(rows: Sequence[TrialRow]) -> float | None:
    # A published failure may have fixed most of its tests, so it cannot be taken for 0.
    if any(row.credit is None and row.ending in (CAUSE_UNKNOWN, Stage.FIXED_SOME) for row in rows):
        return None
    return float(np.mean([row.credit or 0.0 for row in rows]))


def _usage(scores: ArmScores, rows: Sequence[TrialRow]) -> dict[str, UsageFigures]:
    usage = {}
    for figure in USAGE:
        spent = [getattr(row, figure) for row in rows]
        if all(value is None for value in spent):
            continue
        known = sum(row.graded and value is not None for row, value in zip(rows, spent, strict=True))
        if scores.arm.repeat > 1 and figure != "grading_seconds":
            spent = _once_a_patch(rows, figure, scores.arm.repeat)
        total = np.nansum(np.array(spent, dtype=float))
        usage[figure] = UsageFigures(mean=scores.mean(figure), total=total, trials=known)
    return usage


def _once_a_patch(rows: Sequence[TrialRow], figure: str, repeat: int) -> list[float | None]:
    """What the agent spent on each patch, which `repeat` trials graded."""
    spent: dict[tuple[str, int], float | None] = {}
    for row in rows:
        attempt = row.instance_id, (row.trial - 1) // repeat
        if spent.get(attempt) is None:
            spent[attempt] = getattr(row, figure)
    return [spent[attempt] for attempt in sorted(spent)]


def _groups(scores: ArmScores, labels: Sequence[str | None]) -> list[tuple[str, Score]]:
    """The score of each group of tasks. `labels` has one for each task."""
    if not any(labels):
        return []
    groups = defaultdict(list)
    for name, label in zip(scores.tasks, labels, strict=True):
        groups[label or _NOT_STATED].append(name)
    return [(label, _score(scores.only(ids))) for label, ids in sorted(groups.items())]


def _hardness(label: str) -> int:
    return _EASIEST_FIRST.index(label.lower()) if label.lower() in _EASIEST_FIRST else len(_EASIEST_FIRST)


def _steps(rows: Sequence[TrialRow]) -> Steps | None:
    by_task, by_doubling = defaultdict(list), defaultdict(list)
    for row in rows:
        if row.graded and row.steps is not None and row.steps >= 0:
            trial = bool(row.resolved), row.steps
            by_task[row.instance_id].append(trial)
            by_doubling[math.ceil(math.log2(max(row.steps, 5) / 5))].append(trial)
    if not by_task:
        return None
    rates, mean_steps = zip(*(np.mean(trials, axis=0) for trials in by_task.values()), strict=True)
    survival = step_survival(np.mean(rates), np.mean(mean_steps))
    bands = []
    for _, trials in sorted(by_doubling.items()):
        passed, steps = zip(*trials, strict=True)
        implied = None if survival is None else np.power(survival, steps).mean()
        band = StepBand(fewest=min(steps), most=max(steps), trials=len(steps), rate=fmean(passed), implied=implied)
        bands.append(band)
    return Steps(survival=survival, bands=bands)


def _flaky(scores: ArmScores, rows: Sequence[TrialRow]) -> list[FlakyTask]:
    """The tasks that both passed and failed, the most evenly split first."""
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
