"""Which arms of a stored run are the candidate, its baseline and its reference."""

from dataclasses import dataclass
from pathlib import Path

from harness.analysis.scores import ArmScores, choose_arm, choose_baseline
from harness.runs.config import Config
from harness.runs.workspace import load_results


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
