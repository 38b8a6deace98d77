"""Decide whether a stored run may pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.files import write_atomic, write_json
from harness.reports.blocks import as_markdown
from harness.reports.checks import is_skill_benchmark, regression_check, threshold_checks
from harness.reports.comparison import pair_up, same_tasks
from harness.reports.gate import Gate
from harness.reports.scores import ArmScores, choose_arm, choose_baseline
from harness.runs.config import Config
from harness.runs.workspace import has_results, iteration_number, iterations, load_results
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
        if not (old.results.run.info.stopped_early or old.results.run.unfinished) and same_tasks(old, candidate):
            return [old]
    return []


def save_gate(gate: Gate, folder: Path) -> None:
    """gate.json holds the targets for whatever improves the skill, and gate.md a summary for a review."""
    write_json(folder / "gate.json", gate.as_json())
    write_atomic(folder / "gate.md", as_markdown(gate.blocks(SUMMARY_ROWS)))
