"""A report's figures: its rates from each arm's scores, and its counts from the rows of trials.

The records are its JSON form. Shares run from 0 to 1, and None is unknown.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from harness.analysis.breakdown import Groups, Score, groups_by, scores_by
from harness.analysis.rules import LIVE, LOGS_ONLY, BothRules, both_rules, own_rules
from harness.analysis.samples import Choice, PassAtK, choice_of, pass_at_ks
from harness.analysis.scores import USAGE, ArmScores, arm_scores, by_one_rule
from harness.analysis.silent_repos import silent_repos
from harness.analysis.skills import judge_totals
from harness.analysis.statistics.rates import rerun_spread, step_survival
from harness.grading.status import Stage
from harness.runs.store.records import EnvironmentInfo, Rule
from harness.runs.store.rows import CAUSE_UNKNOWN, ENDINGS, TrialRow, first_failures
from harness.runs.store.run import Run


class Subsets(NamedTuple):
    """The ids of the tasks on which a further score stands beside the full one."""

    valid: Collection[str] = ()
    certified: Collection[str] = ()


class UsageFigures(BaseModel):
    """What an arm spent of tokens, money, steps or time."""

    mean: float | None
    """Of a graded trial: averaged within a task, then across tasks."""
    total: float
    """With what ungraded trials spent."""
    trials: int
    """How many graded trials recorded the figure."""


class StepBand(BaseModel):
    """The trials that took from `fewest` to `most` steps."""

    fewest: int
    most: int
    trials: int
    rate: float
    implied: float | None
    """What the arm's per-step survival predicts for these trials."""


class Steps(BaseModel):
    """How the rate falls with the number of steps."""

    survival: float | None
    """The p for which rate = p ** mean steps, over the graded trials whose steps are known."""
    bands: list[StepBand]


class FlakyTask(BaseModel):
    instance_id: str
    resolved: int
    graded: int
    same_patch: bool
    """Every trial graded one patch, so the tests or the machine vary, and not the agent."""
    reason: str


class ArmFigures(BaseModel):
    name: str
    model: str | None
    agent: str | None
    gold: bool
    warnings: list[str]
    published_percent: float | None
    score: Score
    rules: BothRules | None
    """None unless the run was scored by the strict rule."""
    validated: Score | None
    certified: Score | None
    """On the tasks that a certificate vouches for. None if there are none."""
    credit: float | None
    trial_rates: list[float]
    """One for each attempt that every task had."""
    trial_std: float | None
    trials_completed: int
    rerun_spread: float | None
    attempts_regraded: int
    attempts_varied: int
    """The grader's noise: of the patches that were graded more than once, those whose verdict varied."""
    graded_at_limit: int
    would_resolve: int
    """Of the patches that the agent left when it hit a limit, which count as failures."""
    repeats: list[PassAtK]
    choice: Choice | None
    """For an arm whose patches were chosen among another's samples."""
    usage: dict[str, UsageFigures]
    """Of tokens, cost, steps, agent_seconds and grading_seconds, those that are known."""
    statuses: dict[str, int]
    funnel: dict[str, int]
    by_repo: dict[str, Score]
    by_difficulty: dict[str, Score]
    by: dict[str, dict[str, Score]]
    """For each column that was asked for."""
    silent_repos: dict[str, int]
    """The repositories in which no log shows a pass, each with its number of such tasks."""
    steps: Steps | None
    flaky: list[FlakyTask]
    resolved_with_serious_finding: int
    serious_finding_ids: list[str]


class TrendPoint(BaseModel):
    run: str
    same_set: bool
    arms: dict[str, Score]


class SetFigures(BaseModel):
    name: str
    hash: str
    tasks: int
    leaderboard_rules: list[str]
    """The set's own rules, where they take the place of SWE-bench's."""


class Report(BaseModel):
    """All of one run's figures."""

    format_version: int = 1
    run: str
    kind: str
    created: str
    harness_version: str
    set: SetFigures
    environment: EnvironmentInfo
    rule: Rule
    complete: bool
    warnings: list[str]
    network_ids: list[str]
    arms: list[ArmFigures]
    """Each has what `harness report --json` gives: `name`, `score`, `repeats`, `choice`, `funnel`, `by` and more."""
    trend: list[TrendPoint]
    """Oldest first, and this run last. Empty if there is no other run."""
    trend_by_leaderboard: bool
    """A run in it has only the leaderboard's verdicts, so the strict runs show theirs."""


def summarize(
    run: Run,
    rows: Sequence[TrialRow],
    subsets: Subsets,
    earlier: Sequence[Run],
    warnings: list[str],
    *,
    by: Mapping[str, Groups] | None = None,
    whole: Run | None = None,
) -> Report:
    """A run's figures. `by` has the groups of each further column, and `whole` also the arms that are not shown."""
    info, own = run.info, arm_scores(run)
    arms = [
        _arm(scores, whole or run, [row for row in rows if row.arm == scores.arm.name], subsets, by or {})
        for scores in own
    ]
    in_trend = by_one_rule([*(scores for other in earlier for scores in arm_scores(other)), *own])
    return Report(
        run=_name(run),
        kind=info.kind,
        created=info.created,
        harness_version=info.harness_version,
        set=SetFigures(
            name=info.set.name, hash=info.set.hash, tasks=len(info.set.tasks), leaderboard_rules=own_rules(info.set)
        ),
        environment=info.environment,
        rule=info.rule,
        complete=not any(scores.ungraded for scores in own),
        warnings=[*_partial(run), *map(str, judge_totals(run.trials)), *warnings],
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
    if run.info.rule.live:
        notes.append(LIVE)
    if run.info.rule.logs_only:
        notes.append(f"This run was {LOGS_ONLY}.")
    return notes


def _point(run: Run, in_trend: Sequence[ArmScores], set_hash: str) -> TrendPoint:
    arms = {scores.arm.name: Score.of(scores) for scores in in_trend if scores.run is run}
    return TrendPoint(run=_name(run), same_set=run.info.set.hash == set_hash, arms=arms)


def _arm(
    scores: ArmScores, whole: Run, rows: Sequence[TrialRow], subsets: Subsets, by: Mapping[str, Groups]
) -> ArmFigures:
    arm, tasks = scores.arm, scores.tasks.values()
    by_task = [task.if_ungraded_score(0) for task in tasks]
    trial_rates = [fmean(attempt) for attempt in zip(*by_task, strict=False)]
    endings = Counter(row.ending for row in rows)
    serious = [row.instance_id for row in rows if row.resolved and row.serious]
    by_repo = scores_by(scores, groups_by(scores.info.set, "repo"))
    graded_at_limit, would_resolve = scores.at_limit or (0, 0)
    regraded, varied = scores.grader_noise or (0, 0)
    return ArmFigures(
        **arm.model_dump(include={"name", "model", "agent", "gold", "warnings", "published_percent"}),
        score=Score.of(scores),
        rules=both_rules(scores),
        validated=Score.of(scores.only(subsets.valid)) if subsets.valid else None,
        certified=Score.of(scores.only(subsets.certified)) if subsets.certified else None,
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
        repeats=pass_at_ks(scores),
        choice=choice_of(scores, arm_scores(whole)),
        usage=_usage(scores, rows),
        statuses=dict(Counter(str(row.status) for row in rows).most_common()),
        funnel={ending: endings[ending] for ending in ENDINGS},
        by_repo=dict(sorted(by_repo.items(), key=lambda group: -group[1].tasks)),
        by_difficulty=scores_by(scores, groups_by(scores.info.set, "difficulty")),
        by={column: scores_by(scores, groups) for column, groups in by.items()},
        silent_repos=silent_repos(scores),
        steps=_steps(rows),
        flaky=_flaky(scores, rows),
        resolved_with_serious_finding=len(serious),
        serious_finding_ids=list(dict.fromkeys(serious)),
    )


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
