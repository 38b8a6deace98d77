"""Which tasks got worse?"""

from collections.abc import Iterable, Sequence
from statistics import fmean

from harness.analysis.statistics.paired import Scores, scores_p

FALSE_DISCOVERY_RATE = 0.1
RERUNS = 10
"""Fresh trials of a suspect, on each version."""


def is_suspect(task: Scores) -> bool:
    """It lost two passes or more of those that its old rate promised, or its only one."""
    old, new = task
    if not old or not new:
        return False
    lost = (fmean(old) - fmean(new)) * len(new)
    return round(round(lost, 9)) >= min(2, len(new))


def benjamini_hochberg(p_values: Sequence[float], rate: float = FALSE_DISCOVERY_RATE) -> list[bool]:
    """Which tests are discoveries, if at most `rate` of the discoveries may be false on average."""
    ranked = enumerate(sorted(p_values), 1)
    cut = max((p for rank, p in ranked if round(p * len(p_values) / rank, 12) <= rate), default=-1.0)
    return [p <= cut for p in p_values]


def confirmed_worse(tasks: Iterable[Scores]) -> list[bool]:
    """Fisher's exact test for each task, one-sided for worse, corrected for their number.

    Give it every task of two runs, or fresh trials of the suspects. Never the trials that made them suspects.
    """
    tests = [(tuple(sorted(old)), tuple(sorted(new))) for old, new in tasks]
    p_values = {test: scores_p([test]) for test in set(tests)}
    return benjamini_hochberg([p_values[test] for test in tests])
