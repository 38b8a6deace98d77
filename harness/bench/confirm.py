"""Fresh trials of the tasks that a night lost, which can confirm a regression or clear it."""

from dataclasses import replace
from pathlib import Path

from harness.analysis.checks import Check, CheckOutcome, ResponsibleTask, regression_check
from harness.analysis.comparison import Comparison
from harness.analysis.scores import ArmScores, arm_scores
from harness.analysis.statistics.rates import at_least
from harness.analysis.wording import count, percent
from harness.errors import InputError
from harness.runs.identity import graded_alike
from harness.runs.store.run import load_run
from harness.runs.versions import AgentVersion, load_version

REFERENCE, CANDIDATE = "reference", "candidate"
FOLDER = "confirm"


def suspects(comparison: Comparison) -> list[str]:
    """The tasks to rerun: those that lost much or, if the rest would be a regression too, every task that lost."""
    if comparison.ungraded or comparison.new.info.stopped_early:
        return []
    chosen = [change.instance_id for change in comparison.lost if change.suspect]
    if chosen:
        rest_fell = replace(comparison, ids=[name for name in comparison.ids if name not in chosen]).regressed
    else:
        rest_fell = regression_check(comparison).outcome is not CheckOutcome.MET
    return [change.instance_id for change in comparison.lost] if rest_fell else chosen


def old_version(comparison: Comparison) -> AgentVersion | None:
    """The version of the reference's latest night, unless its files are gone or have changed."""
    side = comparison.old[-1]
    try:
        version = load_version(side.run.path / "versions" / side.arm.name)
        inputs = version.inputs()
    except (InputError, OSError):
        return None
    unchanged = inputs == side.arm.inputs if side.arm.inputs else "tools" not in inputs
    return version if unchanged else None


def confirmed(check: Check, comparison: Comparison) -> Check:
    """The check, in the light of the night's reruns. The trials that made a task a suspect were picked for bad luck."""
    ids, night = suspects(comparison), comparison.new.run
    fresh = _reruns(night.path / FOLDER)
    if not ids or CANDIDATE not in fresh:
        return check
    if not graded_alike(night.info, fresh[CANDIDATE].info).issuperset(ids):
        return check
    stored = Comparison(comparison.old, fresh[CANDIDATE], ids)
    rerun = Comparison([fresh[REFERENCE]], fresh[CANDIDATE], ids) if REFERENCE in fresh else None
    worse = _confirmed_worse(rerun) if rerun else []
    level, (low, high) = stored.old_rates[1], stored.new_rates
    found = f"{count(len(ids), 'suspect')} rerun: {percent(low)} against the reference's stored {percent(level)}"
    if rerun:
        found += f", and {percent(rerun.old_rates[0])} on its version now; {len(worse)} confirmed"
    else:
        found += "; its version cannot be run again, as its files have changed or are gone"

    detail = f"{check.detail.rstrip('.')}. {found}"
    if check.outcome is CheckOutcome.MET:
        return replace(check, detail=detail, responsible=worse)
    if at_least(low, level) and not (worse or (rerun and rerun.regressed)):
        outcome = CheckOutcome.MET
        detail += ". It is back at that level, so the regression is not confirmed"
    elif at_least(high, level) and stored.ungraded:
        outcome = CheckOutcome.UNDECIDED
        detail += f", with {count(stored.ungraded, 'ungraded trial')}"
    else:
        outcome = CheckOutcome.MISSED if stored.regressed else check.outcome
    responsible = [] if outcome is CheckOutcome.MET else worse or check.responsible
    return replace(check, outcome=outcome, detail=detail, responsible=responsible, next_step=None)


def _confirmed_worse(rerun: Comparison) -> list[ResponsibleTask]:
    return [
        ResponsibleTask(task.instance_id, f"{percent(task.old_rate)} → {percent(task.new_rate)} when rerun", task.note)
        for task in rerun.lost
        if task.confirmed
    ]


def _reruns(folder: Path) -> dict[str, ArmScores]:
    if not (folder / "run.json").exists():
        return {}
    return {scores.arm.name: scores for scores in arm_scores(load_run(folder))}
