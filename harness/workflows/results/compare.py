"""`harness compare`, and which arms of stored runs are the candidate, its baseline and its reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.analysis.comparison import Comparison, pair_up
from harness.analysis.scores import ArmScores
from harness.errors import InputError
from harness.runs.config import Config
from harness.runs.formats.registry import load_results
from harness.runs.formats.skill_forge.layout import BASELINE_ARMS
from harness.runs.store.records import BASELINE, WITH_SKILL
from harness.runs.store.run import Run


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


def choose_arm(run: Run, name: str | None, flag: str, usual: str = WITH_SKILL) -> ArmScores:
    """The arm named; else the only one, or the usual one. `flag` is how the user can name it."""
    arms = {arm.name: arm for arm in run.info.arms}
    if not run.info.set.tasks:
        raise InputError(f"{run.path} has no tasks")
    tested = [other for other in arms if other != BASELINE or len(arms) == 1]
    if len(tested) == 1 and usual not in arms:
        usual = tested[0]
    if arm := arms.get(name or usual):
        return ArmScores(run, arm)
    problem = f"has no arm {name!r}" if name else "has several arms"
    raise InputError(f"{run.path} {problem}; give {flag} one of: {', '.join(arms)}")


def choose_baseline(candidate: ArmScores, name: str | None) -> ArmScores | None:
    others = [arm.name for arm in candidate.info.arms if arm != candidate.arm]
    if name == candidate.arm.name:
        raise InputError(f"{name!r} cannot be its own baseline")
    baselines = [other for other in others if other in BASELINE_ARMS]
    if not name and len(baselines) > 1:
        raise InputError(
            f"{candidate.run.path} has several baselines; give --baseline-arm one of: {', '.join(baselines)}"
        )
    if not name and BASELINE not in others:
        return None
    return choose_arm(candidate.run, name or BASELINE, "--baseline-arm")


def compare_runs(
    old: Sequence[Path], new: Path, arm: str | None = None, old_arm: str | None = None, shared_tasks: bool = False
) -> Comparison:
    """Compares a run with the old ones, pooled. With none, it compares two arms of the run."""
    if not old:
        return _two_arms(new, arm, old_arm)
    candidate = choose_arm(load_results(new), arm, "--arm")
    return pair_up(references(old, candidate, old_arm, "--old-arm"), candidate, shared_tasks)


def references(paths: Sequence[Path], candidate: ArmScores, arm: str | None, flag: str) -> list[ArmScores]:
    """In each run: the arm named, else its only one, else the one with the candidate's name."""
    return [choose_arm(load_results(path), arm, flag, usual=candidate.arm.name) for path in paths]


def _two_arms(path: Path, arm: str | None, old_arm: str | None) -> Comparison:
    run = load_results(path)
    names = [entry.name for entry in run.info.arms]
    if len(names) < 2:
        raise InputError(f"{path} has one arm; give an old run and a new one")
    if len(names) == 2:
        names.sort(key=lambda name: {BASELINE: 0, WITH_SKILL: 2}.get(name, 1))
        arm = arm or (names[0] if old_arm == names[1] else names[1])
        old_arm = old_arm or (names[1] if arm == names[0] else names[0])
    old, new = choose_arm(run, old_arm, "--old-arm", BASELINE), choose_arm(run, arm, "--arm")
    if old.arm == new.arm:
        raise InputError(f"--old-arm and --arm both mean {new.arm.name!r}; name two different arms")
    return pair_up([old], new)
