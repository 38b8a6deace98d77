"""Whether the trials still to come can change a gate's decision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.analysis.checks import Outcome, threshold_checks
from harness.analysis.statistics.stopping import EARLY_ALPHA, latest_look
from harness.bench.gate import Watch
from harness.runs.config import Config
from harness.runs.run import Run
from harness.runs.workspace import Results
from harness.workflows.arms import choose_arm, choose_baseline

# A mean of tokens or seconds has no bound before its last trial.
_BOUNDED = ("min_pass_rate", "min_improvement_ratio")


@dataclass
class EarlyStop:
    config: Config
    watch: Watch
    looks: bool
    """Whether a clear regression decides the gate."""
    looked_at: int = 0

    def is_decided(self, run: Run, order: Sequence[str], finished: Sequence[bool]) -> bool:
        """Given the run so far, its tasks in planned order and which of them are finished."""
        candidate = choose_arm(Results(run), run.info.arms[0].name, "")
        checks = threshold_checks(candidate, choose_baseline(candidate, None), self.config)
        checks = [check for check in checks if check.outcome is not Outcome.SKIPPED]
        if any(check.outcome is Outcome.MISSED and check.name in _BOUNDED for check in checks):
            return True
        if self.watch.has_nothing_to_check:
            return bool(checks) and all(check.outcome is Outcome.MET and check.name in _BOUNDED for check in checks)
        look = latest_look(finished)
        if not self.looks or look <= self.looked_at:
            return False
        self.looked_at = look
        whole = self.watch.compare(candidate)
        if not whole:
            return False
        covered = replace(whole, ids=sorted(set(order[:look]).intersection(whole.ids)))
        # The gate will also see the trials that finished ahead of the look.
        return max(covered.p_value, whole.p_value) <= EARLY_ALPHA
