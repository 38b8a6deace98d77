"""Did the suite get worse? Two versions on the same tasks.

A task that lacks attempts on either side takes no part.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.analysis.statistics.rates import Z_95

ALPHA = 0.05
_SIGN_FLIP_GRID = 200_000
_SCORE_GRID = 100

Scores = tuple[Sequence[float], Sequence[float]]
"""One task's old and new attempts, each scored from 0 to 1."""

_Chances = tuple[int, NDArray[np.float64]]
"""The least possible count, and the chance of each count from there up."""


class Difference(NamedTuple):
    change: float
    low: float
    high: float


def scores_p(tasks: Iterable[Scores]) -> float:
    """The chance of so low a new total if nothing changed, each task's scores held fixed and dealt anew.

    With one attempt a side this is McNemar's exact test, and with one task Fisher's. Shares count in hundredths.
    """
    alike = Counter((tuple(old), tuple(new)) for old, new in tasks if old and new)
    scores = {score for old, new in alike for score in (*old, *new)}
    if not all(0 <= score <= 1 for score in scores):
        raise ValueError("a score must lie between 0 and 1")
    in_points = {score: round(score * _SCORE_GRID) for score in scores}
    unit = math.gcd(*in_points.values()) or 1  # passes and failures then count as 1 and 0
    seen, hands = 0, Counter[tuple[tuple[int, ...], int]]()
    for (old, new), times in alike.items():
        points = [in_points[score] // unit for score in (*new, *old)]
        seen += sum(points[: len(new)]) * times
        hands[tuple(sorted(points)), len(new)] += times
    total: _Chances = (0, np.ones(1))
    for (hand, drawn), times in hands.items():
        total = _add(total, _dealt(hand, drawn, times))
    least, chances = total
    return _tidy(chances[: max(0, seen - least + 1)].sum())


def sign_flip_p(changes: Sequence[float]) -> float:
    """The chance of so low a sum if each task's change were as likely to have the other sign.

    Exact where the changes share a modest denominator, as counts do. Others are first rounded to a fine grid.
    """
    if not (size := math.fsum(map(abs, changes))):
        return 1.0
    denominator = math.lcm(*(Fraction(change).limit_denominator(10_000).denominator for change in set(changes)))
    scale = min(denominator, _SIGN_FLIP_GRID / size)
    steps = [step for change in changes if (step := round(change * scale))]
    chances = np.zeros(sum(step for step in steps if step > 0) + 1)  # of each total of rises, up to the one seen
    chances[0] = 1
    for step in map(abs, steps):
        chances /= 2
        chances[step:] += chances[:-step].copy()
    return _tidy(chances.sum())


def difference_interval(changes: Sequence[float]) -> Difference:
    """The mean change, and its 95% interval on tasks like these.

    One task lost and one gained are added (Bonett and Price), so that a few tasks that agree claim no certainty.
    """
    if not changes:
        return Difference(0.0, -1.0, 1.0)
    padded, change = np.array([*changes, -1, 1]), fmean(changes)
    centre, reach = float(padded.mean()), Z_95 * float(padded.std()) / math.sqrt(len(padded))
    return Difference(change, min(change, max(-1.0, centre - reach)), max(change, min(1.0, centre + reach)))


@lru_cache(maxsize=4096)
def _dealt(points: tuple[int, ...], drawn: int, tasks: int) -> _Chances:
    """The total of `drawn` of a task's scores, over several tasks with the same scores."""
    if tasks > 1:
        half = tasks // 2
        return _add(_dealt(points, drawn, half), _dealt(points, drawn, tasks - half))
    if max(points) <= 1:
        passes, left = sum(points), len(points) - drawn
        counts = range(max(0, passes - left), min(passes, drawn) + 1)
        deals = math.comb(len(points), passes)
        return counts[0], np.array([math.comb(drawn, c) * math.comb(left, passes - c) / deals for c in counts])
    chances = np.zeros((drawn + 1, sum(points[-drawn:]) + 1))  # by scores drawn so far, and their total
    chances[0, 0] = 1
    wanted = np.arange(drawn, -1, -1)[:, None]
    for place, score in enumerate(points):
        taken = chances * np.minimum(1, wanted / (len(points) - place))
        chances -= taken
        chances[1:, score:] += taken[:-1, : chances.shape[1] - score]
    return 0, chances[-1]


def _add(one: _Chances, other: _Chances) -> _Chances:
    chances = np.convolve(one[1], other[1])
    kept = np.flatnonzero(chances > 1e-150)  # without its far tails, the width grows as the root of the tasks
    return one[0] + other[0] + int(kept[0]), chances[kept[0] : kept[-1] + 1]


def _tidy(p: float) -> float:
    """Without rounding dust, so that a p of exactly 1/20 meets 0.05."""
    return min(1.0, float(f"{p:.12g}"))
