"""The gate's verdict, from its checks. A pass needs a completed trial, a check that is met, and none missed or open.

The checks, and the way to the statistical test, are in analysis/checks.py. bench/gate.py finds the reference and
makes the checks on a stored run, and reports/gate.py shows the verdict.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.checks import NO_REGRESSION, Check, CheckOutcome, how_to_grade_the_rest
from harness.analysis.comparison import Comparison
from harness.analysis.rules import LOGS_ONLY
from harness.analysis.scores import ArmScores
from harness.analysis.wording import GOLD_NOTE, count
from harness.errors import Exit

EVOLVE = "/skill-forge evolve"
DIFFERS = "Differs from the reference"
PASS, FAIL, INCOMPLETE, MEASURED = "PASS", "FAIL", "INCOMPLETE", "MEASURED"
_EXITS = {PASS: Exit.DONE, FAIL: Exit.FAILED, INCOMPLETE: Exit.INCOMPLETE, MEASURED: Exit.DONE}
_EVOLVE_THE_SKILL = f"Run {EVOLVE}, with the failures in gate.json as its targets, then benchmark again."
_FIX_THE_CAUSE = "Read the patches and logs of the tasks responsible (harness report), fix the cause and run again."


@dataclass(frozen=True)
class Gate:
    """An arm's checks, and the verdict and advice that follow from them."""

    candidate: ArmScores
    checks: Sequence[Check]
    skill: bool
    """It benchmarks a skill, which changes the advice."""
    comparison: Comparison | None = None
    only_measures: bool = False
    """Nobody asked for a decision, so a whole run with no checks ends well, though it does not pass."""
    level_nights: Sequence[int] = ()
    """The iterations of its workspace that set the level which it was held to."""
    is_subset: bool = False
    """It ran only some of its config's tasks, so it can fail and cannot pass."""

    @property
    def verdict(self) -> str:
        if any(check.fails for check in self.checks):
            return FAIL
        if self.candidate.shard or any(check.is_open for check in self.checks):
            return INCOMPLETE
        if self.only_measures and not self.checks and not self.candidate.ungraded:
            return MEASURED
        if not (self._any_met and self.candidate.completed):
            return INCOMPLETE
        return MEASURED if self.is_subset else PASS

    @property
    def exit_status(self) -> Exit:
        return _EXITS[self.verdict]

    @property
    def approved(self) -> bool:
        """Whether it may be published."""
        return self.verdict == PASS

    @property
    def summary(self) -> str:
        """One line for a review."""
        if self.verdict == MEASURED and self.checks:
            return f"{MEASURED}: no check was missed, but only some tasks were run, so nothing is approved."
        if self.verdict == MEASURED:
            return f"{MEASURED}: this run only measured. Nothing was checked, so nothing is approved."
        if not self.checks:
            return f"{self.verdict}: nothing was checked. Not approved to publish."
        groups: dict[str, list[str]] = {}
        for check in self.checks:
            groups.setdefault(check.outcome.replace("_", " "), []).append(check.name)
        found = "; ".join(f"{outcome}: {', '.join(names)}" for outcome, names in groups.items())
        return f"{self.verdict} ({found}). {'Approved' if self.approved else 'Not approved'} to publish."

    @property
    def next_steps(self) -> list[str]:
        steps = []
        if self.verdict == FAIL:
            steps.append(_EVOLVE_THE_SKILL if self.skill else _FIX_THE_CAUSE)
        steps += [check.next_step for check in self.checks if check.next_step and (check.fails or check.is_open)]
        if self.verdict == INCOMPLETE and not any(check.is_open for check in self.checks):
            if self.candidate.ungraded:
                steps.append(how_to_grade_the_rest(self.candidate))
            if not self._any_met and not self.only_measures:
                steps.append("Give it something to check: thresholds with --config, or a reference with --against.")
        return list(dict.fromkeys(steps))

    @property
    def warnings(self) -> list[str]:
        """What a reader must know before believing the verdict."""
        candidate = self.candidate
        lines = list(candidate.run.warnings)
        if self.is_subset:
            lines.append(f"It ran only the {count(len(candidate.tasks), 'task')} of --ids.")
        if candidate.arm.gold:
            lines.append(GOLD_NOTE)
        if not candidate.graded:
            lines.append("No trial was graded, so nothing was measured.")
        elif not candidate.completed:
            lines.append("Every graded trial crashed or hit a limit, so nothing can be approved.")
        if candidate.ungraded and self.approved:
            lines.append(f"It passes even if {count(candidate.ungraded, 'ungraded trial')} should fail.")
        if candidate.at_limit:
            lines.append(str(candidate.at_limit))
        if not self.comparison and candidate.info.rule.logs_only:
            lines.append(f"This run was {LOGS_ONLY}.")
        if self.comparison:
            lines += _about_the_reference(self.comparison)
        return lines

    @property
    def _any_met(self) -> bool:
        return any(check.outcome is CheckOutcome.MET for check in self.checks)


def _about_the_reference(comparison: Comparison) -> list[str]:
    lines = comparison.rule_notes
    for part in comparison.parts:
        if part.differs:
            lines.append(f"{DIFFERS}, in the {part.name.replace('_', ' ')}: {part.detail}.")
    if comparison.left_out:
        lines.append(f"{NO_REGRESSION} leaves out {count(comparison.left_out, 'task')} that the runs do not share.")
    return lines
