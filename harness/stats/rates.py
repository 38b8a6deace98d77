"""Pass rates and their uncertainty, from each task's passes and trials.

Every figure is averaged within a task first. A task with no trials takes no part.
"""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

Z_95 = NormalDist().inv_cdf(0.975)


class Interval(NamedTuple):
    rate: float
    low: float
    high: float
    n_eff: float
    """The number of independent trials that would be as informative as these."""


def rate_interval(passes: Sequence[int], trials: Sequence[int]) -> Interval:
    """How good on tasks like these: Wilson's 95% interval at the effective sample size.

    With no trials at all, the interval is 0 to 1 and n_eff is 0.
    """
    tasks = _tasks(passes, trials)
    if not tasks:
        return Interval(0.0, 0.0, 1.0, 0.0)
    shares, n = [c / k for c, k in tasks], len(tasks)
    rate, n_eff = fmean(shares), float(n)
    if min(shares) < max(shares):
        squared_error = math.fsum((share - rate) ** 2 for share in shares) / (n - 1) / n
        all_independent = n / fmean(1 / k for _, k in tasks)  # nk, when every task has k trials
        n_eff = min(max(rate * (1 - rate) / squared_error, n_eff), all_independent)
    pull = Z_95**2 / n_eff
    centre = (rate + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return Interval(rate, min(rate, max(0.0, centre - reach)), max(rate, min(1.0, centre + reach)), n_eff)


def rerun_spread(passes: Sequence[int], trials: Sequence[int]) -> float | None:
    """How far a rerun on the same tasks would move the rate, as a standard deviation.

    None unless some task has two trials. Tasks with one are taken to vary as the others do.
    """
    tasks = _tasks(passes, trials)
    known = [c * (k - c) / (k * (k - 1)) if k > 1 else None for c, k in tasks]
    if not (variances := [variance for variance in known if variance is not None]):
        return None
    usual = fmean(variances)
    total = math.fsum((usual if own is None else own) / k for own, (_, k) in zip(known, tasks, strict=True))
    return math.sqrt(total) / len(tasks)


def pass_at(passes: Sequence[int], trials: Sequence[int], j: int) -> float | None:
    """pass@j: the chance that at least one of j trials passes. None if a task has fewer than j."""
    return _mean_chance(passes, trials, j, lambda c, k: 1 - math.comb(k - c, j) / math.comb(k, j))


def pass_all(passes: Sequence[int], trials: Sequence[int], j: int) -> float | None:
    """pass^j: the chance that all of j trials pass. None if a task has fewer than j."""
    return _mean_chance(passes, trials, j, lambda c, k: math.comb(c, j) / math.comb(k, j))


def step_survival(rate: float, mean_steps: float) -> float | None:
    """The p for which rate = p ** mean_steps. None where no steps were taken."""
    return math.pow(rate, 1 / mean_steps) if mean_steps > 0 else None


def _mean_chance(
    passes: Sequence[int], trials: Sequence[int], j: int, chance: Callable[[int, int], float]
) -> float | None:
    tasks = _tasks(passes, trials)
    if not tasks or any(k < j for _, k in tasks):
        return None
    return fmean(chance(c, k) for c, k in tasks)


def _tasks(passes: Sequence[int], trials: Sequence[int]) -> list[tuple[int, int]]:
    counts = [(int(c), int(k)) for c, k in zip(passes, trials, strict=True)]
    if not all(0 <= c <= k for c, k in counts):
        raise ValueError("passes must lie between 0 and the task's trials")
    return [(c, k) for c, k in counts if k]
