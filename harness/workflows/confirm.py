"""Runs suspected regressions again, on the reference's version and on the candidate, before the gate blocks."""

from dataclasses import replace

from harness.analysis.checks import NO_REGRESSION, Check, Outcome, Responsible
from harness.analysis.comparison import Comparison, pair_up
from harness.analysis.gate import Gate
from harness.analysis.scores import ArmScores
from harness.analysis.statistics.paired import ALPHA
from harness.analysis.wording import count, percent
from harness.runs.run import Run
from harness.runs.workspace import Results

REFERENCE, CANDIDATE = "reference", "candidate"


def suspects(gate: Gate) -> list[str]:
    """Where many small losses add up to a regression, each of them."""
    lost = gate.comparison.lost if gate.comparison else []
    blocks = any(check.name == NO_REGRESSION and check.fails for check in gate.checks)
    return [change.instance_id for change in lost if change.suspect] or [c.instance_id for c in lost if blocks]


def confirmed(gate: Gate, rerun: Run) -> Gate:
    """Only the fresh trials count here: those that made a task a suspect were picked for being unlucky."""
    old, new = (ArmScores(Results(rerun), arm) for arm in rerun.info.arms)
    fresh = pair_up([old], new)
    return replace(gate, checks=[_again(c, fresh) if c.name == NO_REGRESSION else c for c in gate.checks])


def _again(check: Check, fresh: Comparison) -> Check:
    worse = [
        Responsible(task.instance_id, f"{percent(task.old_rate)} → {percent(task.new_rate)} when rerun", task.note)
        for task in fresh.lost
        if task.confirmed
    ]
    found = (
        f"{count(len(fresh.ids), 'suspect')} rerun on both versions: {len(worse)} confirmed, p = {fresh.p_value:.3g}"
    )
    outcome = check.outcome
    if outcome is Outcome.MISSED and not (worse or fresh.p_value <= ALPHA):
        outcome = Outcome.UNDECIDED if fresh.ungraded else Outcome.MET
        found += f", {count(fresh.ungraded, 'trial')} ungraded" if fresh.ungraded else ", so it is not confirmed"
    responsible = worse or ([] if outcome is Outcome.MET else check.responsible)
    return replace(check, outcome=outcome, detail=f"{check.detail.rstrip('.')}. {found}", responsible=responsible)
