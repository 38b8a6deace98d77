"""Compare stored runs."""

from collections.abc import Sequence
from pathlib import Path

from harness.analysis.comparison import Comparison, pair_up
from harness.analysis.scores import ArmScores
from harness.errors import InputError
from harness.runs.workspace import BASELINE, WITH_SKILL, load_results
from harness.workflows.arms import choose_arm


def compare_runs(
    old: Sequence[Path], new: Path, arm: str | None = None, old_arm: str | None = None, shared_tasks: bool = False
) -> Comparison:
    """Several old runs are pooled. With none, two arms of the new run are compared."""
    if not old:
        return _two_arms(new, arm, old_arm)
    candidate = choose_arm(load_results(new), arm, "--arm")
    return pair_up(references(old, candidate, old_arm, "--old-arm"), candidate, shared_tasks)


def references(paths: Sequence[Path], candidate: ArmScores, arm: str | None, flag: str) -> list[ArmScores]:
    """In each run: the arm named, else its only one, else the one with the candidate's name."""
    return [choose_arm(load_results(path), arm, flag, usual=candidate.arm.name) for path in paths]


def _two_arms(path: Path, arm: str | None, old_arm: str | None) -> Comparison:
    results = load_results(path)
    names = [entry.name for entry in results.run.info.arms]
    if len(names) < 2:
        raise InputError(f"{path} has one arm; give an old run and a new one")
    if len(names) == 2:
        names.sort(key=lambda name: {BASELINE: 0, WITH_SKILL: 2}.get(name, 1))
        arm = arm or (names[0] if old_arm == names[1] else names[1])
        old_arm = old_arm or (names[1] if arm == names[0] else names[0])
    old, new = choose_arm(results, old_arm, "--old-arm", BASELINE), choose_arm(results, arm, "--arm")
    if old.arm == new.arm:
        raise InputError(f"--old-arm and --arm both mean {new.arm.name!r}; name two different arms")
    return pair_up([old], new)
