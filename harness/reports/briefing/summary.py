"""A run's briefing. It judges nothing: it shows the saved verdict, and a pass only if that is still about this run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness.analysis.checks import CheckOutcome
from harness.analysis.comparison import PartComparison
from harness.analysis.gate import DIFFERS, FAIL, INCOMPLETE, MEASURED, PASS
from harness.analysis.scores import ArmScores, arm_scores
from harness.analysis.wording import count, percent
from harness.errors import InputError
from harness.reports.briefing.reference import FoundReference, VersionDiff, find_references, version_diffs
from harness.reports.briefing.stored_gate import GATE_FILE, SavedCheck, SavedGate, SavedNight, read_saved, results_hash
from harness.runs.store.run import Run

UNFINISHED, NOT_JUDGED, STALE, UNCONFIRMED = "UNFINISHED", "NOT JUDGED", "STALE", "UNCONFIRMED"
_JUDGE_IT = "`harness gate` judges it."
_WORST_FIRST = [
    CheckOutcome.MISSED,
    CheckOutcome.UNDECIDED,
    CheckOutcome.NOT_MEASURED,
    CheckOutcome.MET,
    CheckOutcome.SKIPPED,
]


class Headline(NamedTuple):
    word: str
    why: str
    gate: SavedGate | None = None
    """None unless its checks may be shown as this run's."""

    @property
    def tone(self) -> str:
        return {PASS: "good", FAIL: "bad"}.get(self.word, "unsure")


class NamedTask(NamedTuple):
    instance_id: str | None
    """None if the run has no such task."""
    label: str
    figure: str
    note: str


@dataclass(frozen=True)
class Briefing:
    headline: Headline
    expects_a_verdict: bool
    """It is a night, or was given to the gate."""
    checks: Sequence[SavedCheck] = ()
    worse: Sequence[NamedTask] = ()
    responsible: dict[str, list[NamedTask]] = field(default_factory=dict)
    """By failed check, the tasks behind it that are not in `worse`."""
    references: Sequence[FoundReference] = ()
    parts: Sequence[PartComparison] = ()
    diffs: Sequence[VersionDiff] = ()
    """Since the last of `references`."""
    remarks: Sequence[str] = ()


def brief(run: Run, among: Sequence[Path]) -> Briefing:
    """A run's verdict, with what got worse and what changed. `among` are the folders that may hold its reference."""
    headline = headline_of(run)
    gate = headline.gate
    if not gate:
        return Briefing(headline, run.info.kind == "bench" or (run.path / GATE_FILE).exists())
    scores = _judged_arm(run, gate)
    assert scores  # or else the headline would have no gate

    def named(name: str, figure: str, note: str) -> NamedTask:
        return NamedTask(name if name in scores.tasks else None, scores.label(name), figure, note)

    comparison = gate.comparison
    worse = {
        change.instance_id: named(
            change.instance_id,
            f"{percent(change.old_rate)} → {percent(change.new_rate)} ({change.evidence})",
            change.note,
        )
        for change in (comparison.changes if comparison else ())
        if change.new_rate < change.old_rate
    }
    responsible = {
        check.name: [
            named(str(own.eval_id), own.figure, own.note) for own in check.evals if str(own.eval_id) not in worse
        ]
        for check in gate.failures
    }
    references, diffs = find_references(gate, run.path.resolve(), among), []
    if references and references[-1].folder:
        diffs = version_diffs(references[-1].folder, references[-1].arm, run.path, gate.arm)
    warnings = [line for line in gate.warnings if not line.startswith(DIFFERS)]  # `parts` shows those
    return Briefing(
        headline,
        expects_a_verdict=True,
        checks=sorted(gate.checks, key=lambda check: _WORST_FIRST.index(check.outcome)),
        worse=list(worse.values()),
        responsible=responsible,
        references=references,
        parts=list(comparison.parts.values()) if comparison else [],
        diffs=diffs,
        remarks=[*warnings, *gate.next_steps],
    )


def headline_of(run: Run) -> Headline:
    try:
        night = read_saved(run.path, "bench.json", SavedNight)
        gate = read_saved(run.path, GATE_FILE, SavedGate)
    except InputError as error:
        return Headline(NOT_JUDGED, f"Its verdict cannot be read ({error}). {_JUDGE_IT}")
    is_current = gate is not None and _may_be_about(gate, run)
    if gate and is_current and gate.verdict == FAIL:
        return Headline(FAIL, _why(gate), gate)
    if progress := _progress(run, night):
        is_open = gate and is_current and gate.verdict == INCOMPLETE
        return Headline(UNFINISHED, f"It is still running, or was stopped: {progress}.", gate if is_open else None)
    if not gate:
        ended = f", though the night ended as {night.verdict}" if night and night.verdict else ""
        return Headline(NOT_JUDGED, f"It has no {GATE_FILE}{ended}. {_JUDGE_IT}")
    if not is_current:
        return Headline(STALE, f"Its {GATE_FILE} is about other results than those in this folder. {_JUDGE_IT}")
    if gate.verdict == PASS and not gate.judged:
        return Headline(
            UNCONFIRMED, f"An older release passed it, and did not record on which results. {_JUDGE_IT}", gate
        )
    if gate.verdict == PASS and night and night.verdict in (FAIL, INCOMPLETE):
        why = f"The night ended as {night.verdict}. A later `harness gate` passed it, on the checks below."
        return Headline(UNCONFIRMED, why, gate)
    if night and night.verdict == FAIL:
        return Headline(gate.verdict, f"The night ended as {FAIL}. By a later `harness gate`: {_why(gate)}", gate)
    return Headline(gate.verdict, _why(gate), gate)


def _judged_arm(run: Run, gate: SavedGate) -> ArmScores | None:
    return next((scores for scores in arm_scores(run) if scores.arm.name == gate.arm), None)


def _may_be_about(gate: SavedGate, run: Run) -> bool:
    scores = _judged_arm(run, gate)
    if not scores or scores.ungraded > gate.ungraded:
        return False
    return gate.judged.results == results_hash(run) if gate.judged else scores.ungraded == gate.ungraded


def _progress(run: Run, night: SavedNight | None) -> str | None:
    """How far a run has come, unless it has ended."""
    planned = run.planned
    if night and night.format_version > 1:
        has_ended = night.verdict is not None
    else:
        has_ended = len(run.trials) >= planned or run.info.stopped_early
    return None if has_ended else f"{len(run.trials):,} of {count(planned, 'trial')} have a result"


def _why(gate: SavedGate) -> str:
    if gate.verdict == MEASURED and gate.checks:
        return "No check was missed, but only some tasks were run, so nothing is approved."
    if gate.verdict == MEASURED:
        return "This run only measured. Nothing was checked, so nothing is approved."
    if gate.verdict == INCOMPLETE:
        return f"The gate is open: it could not decide on {gate.arm}."
    if gate.verdict == PASS:
        return f"{gate.arm} missed no check."
    return f"{gate.arm} missed {', '.join(check.name for check in gate.failures)}."
