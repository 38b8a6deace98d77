"""Which tasks got worse?"""

from collections.abc import Sequence

from harness.stats.paired import Pair, exact_p

FALSE_DISCOVERY_RATE = 0.1
RERUNS = 10
"""Fresh trials of a suspect, on each version."""


def is_suspect(pair: Pair) -> bool:
    """It lost two passes or more of those that its old rate promised, or its only one."""
    if not pair.old_trials or not pair.new_trials:
        return False
    return round(-pair.change * pair.new_trials) >= min(2, pair.new_trials)


def fisher_p(pair: Pair) -> float:
    """Fisher's exact test, one-sided for worse."""
    return exact_p([pair])


def benjamini_hochberg(p_values: Sequence[float], rate: float = FALSE_DISCOVERY_RATE) -> list[bool]:
    """Which tests are discoveries, if at most `rate` of the discoveries may be false on average."""
    ranked = enumerate(sorted(p_values), 1)
    cut = max((p for rank, p in ranked if round(p * len(p_values) / rank, 12) <= rate), default=-1.0)
    return [p <= cut for p in p_values]


def confirmed_worse(pairs: Sequence[Pair]) -> list[bool]:
    """Give it every task of two runs, or fresh trials of the suspects. Never the trials that made them suspects."""
    p_values = {pair: fisher_p(pair) for pair in set(pairs)}
    return benjamini_hochberg([p_values[pair] for pair in pairs])
