"""The words and tables of a run's report, which its text and its page share.

The words and tables are not escaped: whatever shows them does that.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from harness.analysis.breakdown import Score
from harness.analysis.rules import BothRules, describe_rule
from harness.analysis.samples import Choice, Estimate, PassAtK
from harness.analysis.scores import AtLimit
from harness.analysis.silent_repos import silent_repo_warning
from harness.analysis.wording import GOLD, UNKNOWN, count, first_few, number, percent, points, rate_range
from harness.grading.status import Stage
from harness.reports.blocks import Table
from harness.reports.rules import HEADER, TITLE, differing_rows
from harness.reports.run.endings import ending_labels
from harness.reports.run.figures import ArmFigures, Report
from harness.runs.store.records import Rule
from harness.runs.store.rows import CAUSE_UNKNOWN, FIXED_BUT_BROKE, FIXED_NONE_AND_BROKE

MAX_ROWS = 20
_Cells = dict[str, Callable[[ArmFigures], str | None]]
"""For each row of a table, how to fill an arm's cell."""
_USUAL_ENDINGS: set[str] = {Stage.FIXED_NONE, Stage.FIXED_SOME, Stage.RESOLVED}
_USUAL_ENDINGS_OF_A_PATCH = _USUAL_ENDINGS | {
    Stage.NO_PATCH,
    Stage.DID_NOT_APPLY,
    Stage.TESTS_DID_NOT_RUN,
    FIXED_NONE_AND_BROKE,
    FIXED_BUT_BROKE,
}
_USAGE = {
    "tokens": ("tokens", "{:,.0f}"),
    "cost": ("cost", "${:,.3f}"),
    "steps": ("steps", "{:,.1f}"),
    "agent_seconds": ("agent time", "{:,.1f} s"),
    "grading_seconds": ("grading time", "{:,.1f} s"),
}


def rate(score: Score) -> str:
    return f"{percent(score.rate)} to {percent(score.highest)}" if score.ungraded else percent(score.rate)


def interval(score: Score) -> str:
    return " to ".join(map(percent, score.interval))


def tally(score: Score) -> str:
    words = f"{score.resolved:,} of {count(score.trials, 'task' if score.trials == score.tasks else 'trial')}"
    return f"weighted; {words} passed in full" if score.weighted else words


def label(arm: ArmFigures) -> str:
    return f"{arm.name} (environment check)" if arm.gold else arm.name


def conditions(report: Report) -> dict[str, str]:
    """What every arm's score shares: the set, and two of the four parts."""
    environment = report.environment
    parts = [count(len(set(environment.images.values())), "image")] if environment.images else []
    if limits := environment.limits:
        parts.append(f"{limits.cpus:g} CPUs, {limits.memory_mb:,} MB, {limits.test_seconds:,g} s for tests")
    if environment.unenforced:
        parts.append(f"no enforced limit on {' or '.join(environment.unenforced)}")
    if environment.network:
        parts.append(f"network {environment.network}")
    return {
        "Set": f"{report.set.name}, {count(report.set.tasks, 'task')}, hash {report.set.hash[:12]}",
        "Environment": ", ".join(parts) or "not recorded",
        "Grading rule": describe_rule(report.rule, report.set.leaderboard_rules),
    }


def notices(report: Report) -> Iterator[str]:
    """What a reader must know before believing the scores."""
    yield from report.warnings
    for arm in report.arms:
        if arm.score.ungraded:
            yield (
                f"Incomplete: {arm.name} has {count(arm.score.ungraded, 'ungraded trial')}, so its lowest possible "
                f"score is {percent(arm.score.rate)} and its highest {percent(arm.score.highest)}."
            )
        if arm.gold:
            yield f"{arm.name} applies the gold patches: its rate is {GOLD}."
        if arm.graded_at_limit:
            yield f"{arm.name}: {at_limit(arm)}"
        if arm.resolved_with_serious_finding:
            yield (
                f"{arm.name} has {count(arm.resolved_with_serious_finding, 'resolved trial')} "
                f"with a serious finding: {first_few(arm.serious_finding_ids)}."
            )
        yield from (f"{arm.name}: {warning}" for warning in arm.warnings)
        yield from (f"{arm.name}: {silent_repo_warning(*found)}." for found in arm.silent_repos.items())
    if report.trend_by_leaderboard:
        yield "The trend follows the leaderboard's rule, as one of its runs was scored by it."
    if report.network_ids:
        yield f"{count(len(report.network_ids), 'task')} had a network: {first_few(report.network_ids)}."


def at_limit(arm: ArmFigures) -> str:
    return str(AtLimit(arm.graded_at_limit, arm.would_resolve))


def scores(arms: Sequence[ArmFigures]) -> Table:
    differ = any(arm.rules and arm.rules.differing for arm in arms)
    cells: _Cells = {
        "resolved": lambda arm: _headline(arm.score),
        "of which proved": lambda arm: number(arm.rules.proved) if arm.rules else None,
        "by the leaderboard's rule": lambda arm: by_leaderboard(arm.rules) if arm.rules and differ else None,
        "95% interval": lambda arm: interval(arm.score),
        "validated tasks only": lambda arm: _headline(arm.validated) if arm.validated else None,
        "certified tasks only": lambda arm: _headline(arm.certified) if arm.certified else None,
        "published": lambda arm: None if arm.published_percent is None else f"{arm.published_percent}%",
        "partial credit": lambda arm: percent(arm.credit),
        "model": lambda arm: arm.model or "not recorded",
        "agent": lambda arm: arm.agent or "not recorded",
    }
    return _by_arm("Scores", arms, cells, "The interval says how good an arm is on tasks like these.")


def by_leaderboard(rules: BothRules) -> str:
    official, trials = rules.leaderboard, count(rules.trials, "task" if rules.trials == rules.tasks else "trial")
    return f"{rate_range(official.rate, official.highest)} ({official.resolved:,} of {trials})"


def differing(arm: ArmFigures, *, whole: bool = True) -> Table:
    rows = differing_rows(arm.rules) if arm.rules else []
    title, header = f"{TITLE}: {arm.name}", [name.lower() for name in HEADER]
    return Table(header, rows, title) if whole else _first_rows(header, rows, title)


def unproved(arm: ArmFigures) -> Table:
    rows = [[number(times), cause] for cause, times in arm.rules.no_proof.items()] if arm.rules else []
    return _first_rows(["trials", "cause"], rows, f"Resolved, but not proved: {arm.name}")


def funnel(rule: Rule, arms: Sequence[ArmFigures]) -> Table:
    """A step at which no trial ended is shown only if it is a usual one, and some arm's causes are all known."""
    knows_all = any(not arm.funnel[CAUSE_UNKNOWN] for arm in arms)
    usual = _USUAL_ENDINGS if rule.counts_partial_credit else _USUAL_ENDINGS_OF_A_PATCH
    rows = [
        [name, *(f"{arm.funnel[ending]:,} ({percent(arm.funnel[ending] / arm.score.trials)})" for arm in arms)]
        for ending, name in ending_labels(rule).items()
        if any(arm.funnel[ending] for arm in arms) or (knows_all and ending in usual)
    ]
    return Table(["", *map(label, arms)], rows, "Where trials end")


def noise(arms: Sequence[ArmFigures]) -> Table:
    cells: _Cells = {
        "attempts a task": lambda arm: number(len(arm.trial_rates)),
        "trials completed": lambda arm: f"{arm.trials_completed:,} of {arm.score.trials:,}",
        "worst and best trial": _extremes,
        "spread between trials": lambda arm: _points(arm.trial_std),
        "spread between reruns": lambda arm: _points(arm.rerun_spread),
        "grader's noise": _grader_noise,
        "flaky tasks": lambda arm: number(len(arm.flaky)),
    }
    repeated = any(arm.score.trials > arm.score.tasks for arm in arms)
    note = "Standard deviations on these same tasks: of one trial's rate, and of the score if all trials were rerun."
    return _by_arm("Noise", arms, cells if repeated else {}, note)


def repeats(arms: Sequence[ArmFigures]) -> Table:
    found = [{repeat.k: repeat for repeat in arm.repeats} for arm in arms]
    ks = sorted({k for own in found for k in own} - {1})
    rows = [[f"pass@{k}", *(pass_at_k(own.get(k)) for own in found)] for k in ks]
    rows += [[f"pass^{k}", *(percent(own[k].pass_all_k if k in own else None) for own in found)] for k in ks]
    note = "pass@k: at least one of k trials resolves the task, with its 95% interval. pass^k: all k do."
    if any(arm.score.ungraded for arm in arms):
        note += " Ungraded trials count as failures here."
    return Table(["", *map(label, arms)], rows, "Repeated attempts", note)


def pass_at_k(found: PassAtK | None) -> str:
    if not (found and found.interval):
        return UNKNOWN
    return f"{percent(found.pass_at_k)} ({' to '.join(map(percent, found.interval))})"


def choices(arms: Sequence[tuple[str, Choice | None, Score]]) -> Table:
    """A row for each of these names that has a choice."""

    def share(figure: Estimate) -> str:
        return f"{percent(figure.value)} ({percent(figure.low)} to {percent(figure.high)})"

    rows = []
    for name, choice, _ in arms:
        if choice:
            gain = "{} ({} to {})".format(*map(points, choice.gain))
            rows.append([name, number(choice.samples), *map(share, (choice.random, choice.chosen, choice.best)), gain])
    header = ["", "samples", "at random", "chosen", "best possible", "points over random"]
    note = "With 95% intervals."
    if any(score.ungraded for _, _, score in arms):
        note += " Ungraded trials count as failures here."
    return Table(header, rows, "Choice among samples", note)


def choices_of(report: Report) -> Table:
    return choices([(arm.name, arm.choice, arm.score) for arm in report.arms])


def usage(arms: Sequence[ArmFigures]) -> Table:
    rows = [
        [name, *(_used(arm, key, form) for arm in arms)]
        for key, (name, form) in _USAGE.items()
        if any(key in arm.usage for arm in arms)
    ]
    if any("cost" in arm.usage for arm in arms):
        totals = (f"${arm.usage['cost'].total:,.2f}" if "cost" in arm.usage else UNKNOWN for arm in arms)
        rows.append(["cost of all trials", *totals])
    return Table(["a trial's mean", *map(label, arms)], rows, "Tokens, cost and time")


def groups(
    title: str, arms: Sequence[ArmFigures], found: Sequence[dict[str, Score]], most: int | None = MAX_ROWS
) -> Table:
    rows = [[name, number(found[0][name].tasks), *(_with_interval(own[name]) for own in found)] for name in found[0]]
    return _first_rows(["", "tasks", *map(label, arms)], rows, title, most or len(rows))


def steps(arm: ArmFigures) -> Table:
    title, header = f"By number of steps: {arm.name}", ["steps", "trials", "resolved", "p^steps"]
    if not arm.steps:
        return Table(header, [], title)
    rows = [
        [
            f"{band.fewest:,} to {band.most:,}" if band.fewest < band.most else number(band.most),
            number(band.trials),
            percent(band.rate),
            percent(band.implied),
        ]
        for band in arm.steps.bands
    ]
    return Table(header, rows, title, f"Per-step survival p = {number(arm.steps.survival, 4)}, from rate = p^steps.")


def flaky(arm: ArmFigures) -> Table:
    rows = [
        [task.instance_id, f"{task.resolved} of {task.graded}{', same patch' * task.same_patch}", task.reason]
        for task in arm.flaky
    ]
    return _first_rows(["task", "resolved", "first failure"], rows, f"Flaky tasks: {arm.name}")


def trend(report: Report, arms: Sequence[ArmFigures]) -> Table:
    rows = []
    for point in report.trend:
        name = point.run if point.same_set else f"{point.run} (other tasks)"
        rows.append([name, *(_with_interval(point.arms.get(arm.name)) for arm in arms)])
    return Table(["run", *map(label, arms)], rows, "Trend")


def of_each(make: Callable[[ArmFigures], Table], arms: Sequence[ArmFigures]) -> list[Table]:
    return list(map(make, arms))


def scores_by(arms: Sequence[ArmFigures], column: str) -> list[dict[str, Score]]:
    return [arm.by[column] for arm in arms]


def knows_causes(arms: Sequence[ArmFigures]) -> bool:
    """Whether a funnel would show more than the scores do."""
    plain = (CAUSE_UNKNOWN, Stage.RESOLVED)
    return any(trials for arm in arms for ending, trials in arm.funnel.items() if ending not in plain)


def by_row(table: Table) -> Table:
    """A table that has a column for each arm, with a row for each instead."""
    if not table.rows:
        return table
    header, *rows = zip(table.header, *table.rows, strict=True)
    return replace(table, header=header, rows=rows)


def _headline(score: Score) -> str:
    return f"{rate(score)} ({tally(score)})"


def _extremes(arm: ArmFigures) -> str | None:
    rates = arm.trial_rates
    return f"{percent(min(rates))}, {percent(max(rates))}" if len(rates) > 1 else None


def _grader_noise(arm: ArmFigures) -> str | None:
    if not arm.attempts_regraded:
        return None
    return f"{arm.attempts_varied:,} of {count(arm.attempts_regraded, 'regraded attempt')} varied"


def _points(share: float | None) -> str | None:
    return None if share is None else f"{share * 100:.1f} points"


def _used(arm: ArmFigures, key: str, form: str) -> str:
    used = arm.usage.get(key)
    if not used or used.mean is None:
        return UNKNOWN
    return form.format(used.mean) + (f" ({count(used.trials, 'trial')})" if used.trials < arm.score.trials else "")


def _with_interval(score: Score | None) -> str:
    return f"{rate(score)} ({interval(score)})" if score else UNKNOWN


def _first_rows(header: list[str], rows: list[list[str]], title: str, most: int = MAX_ROWS) -> Table:
    note = f"The first {most} of {len(rows):,}; the JSON report has them all." if len(rows) > most else ""
    return Table(header, rows[:most], title, note)


def _by_arm(title: str, arms: Sequence[ArmFigures], cells: _Cells, note: str) -> Table:
    """A column for each arm. A row that no arm can fill is left out."""
    found = {name: [cell(arm) for arm in arms] for name, cell in cells.items()}
    rows = [[name, *(value or UNKNOWN for value in values)] for name, values in found.items() if any(values)]
    return Table(["", *map(label, arms)], rows, title, note)
