"""A report's words and tables, the same in the terminal, in Markdown and on the page. Nothing here is escaped."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.analysis.rules import BothRules
from harness.analysis.scores import AtLimit
from harness.analysis.wording import UNKNOWN, count, number, percent, rate_range
from harness.grading.status import Stage
from harness.reports.rules import HEADER, TITLE, differing_rows
from harness.reports.run.figures import CAUSE_UNKNOWN, ENDINGS, UNGRADED, ArmFigures, Report, Score

MAX_ROWS = 20
GOLD = "a check of the environment, not a score"
_MAX_NAMED = 10
_USAGE = {
    "tokens": ("tokens", "{:,.0f}"),
    "cost": ("cost", "${:,.3f}"),
    "steps": ("steps", "{:,.1f}"),
    "agent_seconds": ("agent time", "{:,.1f} s"),
    "grading_seconds": ("grading time", "{:,.1f} s"),
}


@dataclass(frozen=True)
class Section:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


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
    rule, environment = report.rule, report.environment
    parts = [count(len(set(environment.images.values())), "pinned image")] if environment.images else []
    if limits := environment.limits:
        parts.append(f"{limits.cpus:g} CPUs, {limits.memory_mb:,} MB, {limits.test_seconds:,g} s for tests")
    if environment.network:
        parts.append(f"network {environment.network}")
    return {
        "Set": f"{report.set.name}, {count(report.set.tasks, 'task')}, hash {report.set.hash[:12]}",
        "Environment": ", ".join(parts) or "not recorded",
        "Grading rule": rule.name if rule.version is None else f"{rule.name}, version {rule.version}",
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
                f"with a serious finding: {_some(arm.serious_finding_ids)}."
            )
        yield from (f"{arm.name}: {warning}" for warning in arm.warnings)
    if report.trend_by_leaderboard:
        yield "The trend follows the leaderboard's rule, as one of its runs was scored by it."
    if report.network_ids:
        yield f"{count(len(report.network_ids), 'task')} had a network: {_some(report.network_ids)}."


def at_limit(arm: ArmFigures) -> str:
    return str(AtLimit(arm.graded_at_limit, arm.would_resolve))


def _some(ids: Sequence[str]) -> str:
    return ", ".join(ids[:_MAX_NAMED]) + (f" and {len(ids) - _MAX_NAMED:,} more" if len(ids) > _MAX_NAMED else "")


def scores(arms: Sequence[ArmFigures]) -> Section:
    differ = any(arm.rules and arm.rules.differing for arm in arms)
    return _by_arm(
        "Scores",
        arms,
        {
            "resolved": lambda arm: _headline(arm.score),
            "of which proved": lambda arm: number(arm.rules.proved) if arm.rules else None,
            "by the leaderboard's rule": lambda arm: by_leaderboard(arm.rules) if arm.rules and differ else None,
            "95% interval": lambda arm: interval(arm.score),
            "validated tasks only": lambda arm: _headline(arm.validated) if arm.validated else None,
            "published": lambda arm: None if arm.published_percent is None else f"{arm.published_percent}%",
            "partial credit": lambda arm: percent(arm.credit),
            "model": lambda arm: arm.model or "not recorded",
            "agent": lambda arm: arm.agent or "not recorded",
        },
        "The interval says how good an arm is on tasks like these.",
    )


def _headline(score: Score) -> str:
    return f"{rate(score)} ({tally(score)})"


def by_leaderboard(rules: BothRules) -> str:
    official, trials = rules.leaderboard, count(rules.trials, "task" if rules.trials == rules.tasks else "trial")
    return f"{rate_range(official.rate, official.highest)} ({official.resolved:,} of {trials})"


def differing(arm: ArmFigures, *, whole: bool = True) -> Section:
    rows = differing_rows(arm.rules) if arm.rules else []
    title, header = f"{TITLE}: {arm.name}", [name.lower() for name in HEADER]
    return Section(title, header, rows) if whole else Section(title, header, rows[:MAX_ROWS], _left_out(len(rows)))


def unproved(arm: ArmFigures) -> Section:
    rows = [[number(times), cause] for cause, times in arm.rules.no_proof.items()] if arm.rules else []
    return Section(f"Resolved, but not proved: {arm.name}", ["trials", "cause"], rows[:MAX_ROWS], _left_out(len(rows)))


def funnel(arms: Sequence[ArmFigures]) -> Section:
    rare = (CAUSE_UNKNOWN, UNGRADED, Stage.TAMPERED)
    rows = [
        [name, *(f"{arm.funnel[ending]:,} ({percent(arm.funnel[ending] / arm.score.trials)})" for arm in arms)]
        for ending, name in ENDINGS.items()
        if any(arm.funnel[ending] or not (ending in rare or arm.funnel[CAUSE_UNKNOWN]) for arm in arms)
    ]
    return Section("Where trials end", ["", *map(label, arms)], rows)


def noise(arms: Sequence[ArmFigures]) -> Section:
    cells: dict[str, Callable[[ArmFigures], str | None]] = {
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


def _extremes(arm: ArmFigures) -> str | None:
    rates = arm.trial_rates
    return f"{percent(min(rates))}, {percent(max(rates))}" if len(rates) > 1 else None


def _grader_noise(arm: ArmFigures) -> str | None:
    if not arm.attempts_regraded:
        return None
    return f"{arm.attempts_varied:,} of {count(arm.attempts_regraded, 'regraded attempt')} varied"


def _points(share: float | None) -> str | None:
    return None if share is None else f"{share * 100:.1f} points"


def repeats(arms: Sequence[ArmFigures]) -> Section:
    found = [{repeat.k: repeat for repeat in arm.repeats} for arm in arms]
    ks = sorted({k for own in found for k in own} - {1})
    rows = [[f"pass@{k}", *(percent(own[k].pass_at_k if k in own else None) for own in found)] for k in ks]
    rows += [[f"pass^{k}", *(percent(own[k].pass_all_k if k in own else None) for own in found)] for k in ks]
    note = "pass@k: at least one of k trials resolves the task. pass^k: all k do."
    note += " Ungraded trials count as failures here." if any(arm.score.ungraded for arm in arms) else ""
    return Section("Repeated attempts", ["", *map(label, arms)], rows, note)


def usage(arms: Sequence[ArmFigures]) -> Section:
    rows = [
        [name, *(_used(arm, key, form) for arm in arms)]
        for key, (name, form) in _USAGE.items()
        if any(key in arm.usage for arm in arms)
    ]
    if any("cost" in arm.usage for arm in arms):
        totals = (f"${arm.usage['cost'].total:,.2f}" if "cost" in arm.usage else UNKNOWN for arm in arms)
        rows.append(["cost of all trials", *totals])
    return Section("Tokens, cost and time", ["a trial's mean", *map(label, arms)], rows)


def _used(arm: ArmFigures, key: str, form: str) -> str:
    used = arm.usage.get(key)
    if not used or used.mean is None:
        return UNKNOWN
    return form.format(used.mean) + (f" ({count(used.trials, 'trial')})" if used.trials < arm.score.trials else "")


def groups(title: str, arms: Sequence[ArmFigures], found: Sequence[dict[str, Score]]) -> Section:
    rows = [
        [name, number(score.tasks), *(f"{rate(own[name])} ({interval(own[name])})" for own in found)]
        for name, score in list(found[0].items())[:MAX_ROWS]
    ]
    return Section(title, ["", "tasks", *map(label, arms)], rows, _left_out(len(found[0])))


def steps(arm: ArmFigures) -> Section:
    title, header = f"By number of steps: {arm.name}", ["steps", "trials", "resolved", "p^steps"]
    if not arm.steps:
        return Section(title, header, [])
    rows = [
        [
            f"{band.fewest:,} to {band.most:,}" if band.fewest < band.most else number(band.most),
            number(band.trials),
            percent(band.rate),
            percent(band.implied),
        ]
        for band in arm.steps.bands
    ]
    return Section(title, header, rows, f"Per-step survival p = {number(arm.steps.survival, 4)}, from rate = p^steps.")


def flaky(arm: ArmFigures) -> Section:
    rows = [
        [task.instance_id, f"{task.resolved} of {task.graded}{', same patch' * task.same_patch}", task.reason]
        for task in arm.flaky[:MAX_ROWS]
    ]
    return Section(f"Flaky tasks: {arm.name}", ["task", "resolved", "first failure"], rows, _left_out(len(arm.flaky)))


def trend(report: Report, arms: Sequence[ArmFigures]) -> Section:
    rows = [
        [
            point.run if point.same_set else f"{point.run} (other tasks)",
            *(f"{rate(score)} ({interval(score)})" if (score := point.arms.get(arm.name)) else UNKNOWN for arm in arms),
        ]
        for point in report.trend
    ]
    return Section("Trend", ["run", *map(label, arms)], rows)


def _left_out(rows: int) -> str:
    return f"The first {MAX_ROWS} of {rows:,}; the JSON report has them all." if rows > MAX_ROWS else ""


def _by_arm(
    title: str, arms: Sequence[ArmFigures], cells: dict[str, Callable[[ArmFigures], str | None]], note: str
) -> Section:
    """A column for each arm. A row that no arm can fill is left out."""
    found = {name: [cell(arm) for arm in arms] for name, cell in cells.items()}
    rows = [[name, *(value or UNKNOWN for value in values)] for name, values in found.items() if any(values)]
    return Section(title, ["", *map(label, arms)], rows, note)
