"""Decide whether a stored run may pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.files import write_atomic, write_json
from harness.reports.blocks import as_markdown
from harness.reports.checks import is_skill_benchmark, regression_check, threshold_checks
from harness.reports.comparison import pair_up
from harness.reports.gate import Gate
from harness.reports.scores import ArmScores, choose_arm, choose_baseline
from harness.runs.config import Config
from harness.runs.workspace import load_results
from harness.stats.paired import ALPHA
from harness.workflows.compare import references

SUMMARY_ROWS = 20


@dataclass(frozen=True)
class Arms:
    """Which arms are meant, where a run's own names do not say."""

    candidate: str | None = None
    baseline: str | None = None
    reference: str | None = None

    def of(self, path: Path, config: Config) -> tuple[ArmScores, ArmScores | None]:
        """The candidate and its baseline."""
        owed = config.trials_per_eval if "trials_per_eval" in config.model_fields_set else 0
        candidate = choose_arm(load_results(path, owed), self.candidate, "--arm")
        return candidate, choose_baseline(candidate, self.baseline)


USUAL_ARMS = Arms()


def gate_run(
    path: Path,
    config: Config,
    against: Sequence[Path] = (),
    arms: Arms = USUAL_ARMS,
    shared_tasks: bool = False,
    alpha: float = ALPHA,
) -> Gate:
    """`against` takes the place of the config's `reference`."""
    candidate, baseline = arms.of(path, config)
    checks, comparison = threshold_checks(candidate, baseline, config), None
    if paths := against or config.reference:
        old = references(paths, candidate, arms.reference, "--against-arm")
        comparison = pair_up(old, candidate, shared_tasks, alpha)
        checks.append(regression_check(comparison))
    return Gate(candidate, checks, is_skill_benchmark(candidate, config), comparison)


def save_gate(gate: Gate, folder: Path) -> None:
    """gate.json holds the targets for whatever improves the skill, and gate.md a summary for a review."""
    write_json(folder / "gate.json", gate.as_json())
    write_atomic(folder / "gate.md", as_markdown(gate.blocks(SUMMARY_ROWS)))
