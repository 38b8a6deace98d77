"""How large a drop the exact test would find.

A drop takes the same share from every task's chance of passing.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

from harness.analysis.statistics.paired import ALPHA, Scores, regression_p
from harness.analysis.statistics.rates import sum_of_squares

POWER = 0.8
_AIM = 0.82
"""The power aimed at where the noise is estimated, as the estimate's errors cost more power than they gain."""
_HALVINGS = 20


class _Group(NamedTuple):
    """Tasks whose attempts ended alike."""

    tasks: int
    old: int
    new: int
    """How many attempts each side has."""
    level: float
    """The old side's mean score."""
    noise: float
    """The variance of one attempt."""
    square: float
    """An unbiased estimate of the square of the true level."""


def detectable_drop(tasks: Iterable[Scores], alpha: float = ALPHA) -> float | None:
    """The smallest fall in the rate that the exact test finds at least four times in five. None if there is none."""
    alike = Counter((tuple(sorted(old)), tuple(sorted(new))) for old, new in tasks if old and new)
    groups = [_group(old, new, times) for (old, new), times in alike.items()]
    share = _share_without_noise([group for group in groups if group.level], alpha)
    if share is not None and any(group.noise for group in groups):
        share = _least(lambda lost: _shows_through_noise(groups, lost, alpha), share)
    if share is None:
        return None
    return share * fmean([group.level for group in groups], [group.tasks for group in groups])


def _group(old: Sequence[float], new: Sequence[float], tasks: int) -> _Group:
    if freedom := len(old) + len(new) - 2:
        noise = (sum_of_squares(old) + sum_of_squares(new)) / freedom
    else:
        noise = (new[0] - old[0]) ** 2 / 2  # with one attempt a side, all that differs is taken for noise
    square = fmean([score**2 for score in old]) - noise
    return _Group(tasks, len(old), len(new), fmean(old), noise, square)


def _share_without_noise(passing: Sequence[_Group], alpha: float) -> float | None:
    """The least share of passes whose loss would be found with no noise.

    Even then the test needs several lost passes, and chance decides how many a drop brings.
    """
    sizes = sorted((group.old, group.new) for group in passing for _ in range(group.tasks))
    passes = sum(new for _, new in sizes)

    def significant(lost: int) -> bool:
        """Whether so many losses are found when spread over the tasks, which is where they show least."""
        left, tasks = lost, []
        for place, (old, new) in enumerate(sizes[:lost]):
            own = min(new, math.ceil(left / (len(sizes) - place)))
            tasks.append(([1] * old, [0] * own + [1] * (new - own)))
            left -= own
        return regression_p(tasks) <= alpha

    enough = 1
    while not significant(enough):
        if enough >= passes:
            return None
        enough = min(2 * enough, passes)
    needed = bisect_left(range(enough), True, key=significant)
    return _least(lambda share: _chance_of_fewer(needed, passes, share) <= 1 - POWER, 0)


def _shows_through_noise(groups: Sequence[_Group], share: float, alpha: float) -> bool:
    """Whether a drop is found, by the normal approximation. It also widens the spread that it is judged against."""
    shortfall = variance = null_variance = 0.0
    for tasks, old, new, level, noise, square in groups:
        weight = old * new / (old + new)
        new_noise = (1 - share) * (noise + share * square)
        error = noise / old + new_noise / new
        squares = (old - 1) * noise + (new - 1) * new_noise + weight * (share**2 * square + error)
        shortfall += tasks * weight * share * level
        variance += tasks * weight**2 * error
        null_variance += tasks * weight * squares / (old + new - 1)
    quantile = NormalDist().inv_cdf
    half_a_pass = max(group.level for group in groups) / 2
    critical = quantile(1 - alpha) * math.sqrt(max(0, null_variance)) + half_a_pass
    return shortfall >= critical + quantile(_AIM) * math.sqrt(max(0, variance))


def _least(suffices: Callable[[float], bool], low: float) -> float | None:
    """The least share, from `low` up to 1, that suffices."""
    high = 1.0
    if not suffices(high):
        return None
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if suffices(middle):
            high = middle
        else:
            low = middle
    return high


def _chance_of_fewer(needed: int, tries: int, chance: float) -> float:
    if chance == 1:
        return 0.0
    logs = (
        math.log(math.comb(tries, hits)) + hits * math.log(chance) + (tries - hits) * math.log1p(-chance)
        for hits in range(needed)
    )
    return math.fsum(map(math.exp, logs))
