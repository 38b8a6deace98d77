"""Which arms of a stored run are the candidate, its baseline and its reference."""

from dataclasses import dataclass
from pathlib import Path

from harness.analysis.scores import ArmScores
from harness.errors import InputError
from harness.runs.config import Config
from harness.runs.workspace import BASELINE, WITH_SKILL, Results, load_results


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


def choose_arm(results: Results, name: str | None, flag: str, usual: str = WITH_SKILL) -> ArmScores:
    """The arm named; else the only one, or the usual one. `flag` is how the user can name it."""
    arms = {arm.name: arm for arm in results.run.info.arms}
    if not results.run.info.set.tasks:
        raise InputError(f"{results.run.path} has no tasks")
    tested = [other for other in arms if other != BASELINE or len(arms) == 1]
    if arm := arms.get(name or (tested[0] if len(tested) == 1 and usual not in arms else usual)):
        return ArmScores(results, arm)
    problem = f"has no arm {name!r}" if name else "has several arms"
    raise InputError(f"{results.run.path} {problem}; give {flag} one of: {', '.join(arms)}")


def choose_baseline(candidate: ArmScores, name: str | None) -> ArmScores | None:
    others = [arm.name for arm in candidate.results.run.info.arms if arm != candidate.arm]
    if name == candidate.arm.name:
        raise InputError(f"{name!r} cannot be its own baseline")
    return choose_arm(candidate.results, name or BASELINE, "--baseline-arm") if name or BASELINE in others else None
