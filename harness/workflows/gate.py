"""Decide whether a stored run may pass."""

from collections.abc import Sequence
from pathlib import Path

from harness.analysis.checks import is_skill_benchmark, regression_check, threshold_checks
from harness.analysis.comparison import pair_up, shared_ids
from harness.analysis.gate import Gate
from harness.analysis.scores import ArmScores
from harness.analysis.statistics.paired import ALPHA
from harness.files import write_atomic, write_json
from harness.reports.blocks import as_markdown
from harness.reports.gate import gate_blocks, gate_json
from harness.runs.config import Config
from harness.runs.workspace import has_results, iteration_number, iterations
from harness.workflows.arms import USUAL_ARMS, Arms
from harness.workflows.compare import references

SUMMARY_ROWS = 20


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
    if old := reference_of(candidate, config, against, arms.reference):
        comparison = pair_up(old, candidate, shared_tasks or not (against or config.reference), alpha)
        checks.append(regression_check(comparison))
    return Gate(candidate, checks, is_skill_benchmark(candidate, config), comparison)


def reference_of(
    candidate: ArmScores, config: Config, against: Sequence[Path] = (), arm: str | None = None
) -> list[ArmScores]:
    """The pinned runs or, if the config asks for it, the latest earlier iteration that is whole and shares a task."""
    if paths := against or config.reference:
        return references(paths, candidate, arm, "--against-arm")
    path = candidate.results.run.path.resolve()
    earlier = [folder for number, folder in iterations(path.parent).items() if number < (iteration_number(path) or 0)]
    for folder in filter(has_results, reversed(earlier)) if config.fail_on_regression else ():
        (old,) = references([folder], candidate, arm, "--against-arm")
        if not (old.results.run.info.stopped_early or old.results.run.unfinished) and shared_ids(old, candidate):
            return [old]
    return []


def save_gate(gate: Gate, folder: Path) -> None:
    """gate.json holds the targets for whatever improves the skill, and gate.md a summary for a review."""
    write_json(folder / "gate.json", gate_json(gate))
    write_atomic(folder / "gate.md", as_markdown(gate_blocks(gate, SUMMARY_ROWS)))
