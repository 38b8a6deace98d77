"""Whether the trials still to come can change a gate's decision."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.checks import Outcome, threshold_checks
from harness.analysis.comparison import Comparison, pair_up
from harness.analysis.scores import ArmScores, choose_arm, choose_baseline
from harness.analysis.statistics.stopping import EARLY_ALPHA, latest_look
from harness.runs.config import Config
from harness.runs.run import Run
from harness.runs.workspace import Results

# A mean of tokens or seconds has no bound before its last trial.
_BOUNDED = ("min_pass_rate", "min_improvement_ratio")


@dataclass
class EarlyStop:
    config: Config
    reference: Sequence[ArmScores]
    regression: bool
    """Whether a clear regression decides the gate."""
    looked_at: int = 0

    def __call__(self, run: Run, order: list[str], finished: list[bool]) -> bool:
        candidate = choose_arm(Results(run), run.info.arms[0].name, "")
        checks = threshold_checks(candidate, choose_baseline(candidate, None), self.config)
        checks = [check for check in checks if check.outcome is not Outcome.SKIPPED]
        if any(check.outcome is Outcome.MISSED and check.name in _BOUNDED for check in checks):
            return True
        if not self.reference:
            return bool(checks) and all(check.outcome is Outcome.MET and check.name in _BOUNDED for check in checks)
        if not self.regression or (look := latest_look(finished)) <= self.looked_at:
            return False
        self.looked_at = look
        whole = pair_up(self.reference, candidate, shared_tasks=True)
        covered = Comparison(self.reference, candidate, sorted(set(order[:look]).intersection(whole.ids)))
        # The gate will also see the trials that finished ahead of the look.
        return max(covered.p_value, whole.p_value) <= EARLY_ALPHA
