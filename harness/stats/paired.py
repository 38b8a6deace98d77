"""Did the suite get worse? Two versions on the same tasks.

A task that lacks trials on either side takes no part.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from statistics import NormalDist, fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.stats.rates import Z_95

ALPHA = 0.05
POWER = 0.8
_SIGN_FLIP_GRID = 200_000
_SCORE_GRID = 100

Scores = tuple[Sequence[float], Sequence[float]]
"""One task's old and new trials, each scored from 0 to 1."""

_Chances = tuple[int, NDArray[np.float64]]
"""The least possible count, and the chance of each count from there up."""


class Pair(NamedTuple):
    old_passes: int
    old_trials: int
    new_passes: int
    new_trials: int

    @property
    def change(self) -> float:
        return (self.new_passes * self.old_trials - self.old_passes * self.new_trials) / (
            self.old_trials * self.new_trials
        )

    @classmethod
    def of(cls, old: Sequence[float], new: Sequence[float]) -> "Pair":
        return cls(old.count(1), len(old), new.count(1), len(new))


class Difference(NamedTuple):
    change: float
    low: float
    high: float


def exact_p(pairs: Iterable[Pair]) -> float:
    """The chance of so few new passes if nothing changed, each task's total held fixed.

    With one trial a side this is McNemar's exact test, and with one task Fisher's.
    """
    seen, total = 0, (0, np.ones(1))
    for pair, tasks in _tally(pairs).items():
        seen += pair.new_passes * tasks
        passes = pair.old_passes + pair.new_passes
        total = _add(total, _new_passes(passes, pair.old_trials, pair.new_trials, tasks))
    return _at_most(seen, total)


def scores_p(tasks: Sequence[Scores]) -> float:
    """The same test where a trial can score a share, as with weighted assertions. Shares count in hundredths."""
    if all(score in (0, 1) for old, new in tasks for score in (*old, *new)):
        return exact_p(Pair.of(old, new) for old, new in tasks)
    seen, total = 0, (0, np.ones(1))
    for old, new in tasks:
        points = [round(score * _SCORE_GRID) for score in (*new, *old)]
        seen += sum(points[: len(new)])
        total = _add(total, _new_points(points, len(new)))
    return _at_most(seen, total)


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


def detectable_drop(tasks: Iterable[Scores], alpha: float = ALPHA) -> float | None:
    """The smallest fall in the rate that the exact test finds about three times in four. None if it can find none."""
    paired = [(old, new) for old, new in tasks if old and new]
    if exact_p(Pair(len(old), len(old), 0, len(new)) for old, new in paired) > alpha:
        return None
    per_old, per_new = fmean(1 / len(old) for old, _ in paired), fmean(1 / len(new) for _, new in paired)
    spread = math.sqrt(fmean(map(_within_variance, paired)) * (per_old + per_new) / len(paired))
    usual = (NormalDist().inv_cdf(1 - alpha) + NormalDist().inv_cdf(POWER)) * spread
    # Runs with no noise do not detect every drop: the test still needs this many lost passes.
    fewest = math.ceil(math.log(alpha) / math.log(per_old / (per_old + per_new)))
    return min(1.0, max(usual, fewest * per_new / len(paired)))


def _within_variance(task: Scores) -> float:
    old, new = task
    if not (freedom := len(old) + len(new) - 2):
        return (new[0] - old[0]) ** 2 / 2  # with one trial a side, all that differs is taken for noise
    means = fmean(old), fmean(new)
    return math.fsum((score - mean) ** 2 for side, mean in zip(task, means, strict=True) for score in side) / freedom


def _tally(pairs: Iterable[Pair]) -> Counter[Pair]:
    tally = Counter(pairs)
    if not all(0 <= pair.old_passes <= pair.old_trials and 0 <= pair.new_passes <= pair.new_trials for pair in tally):
        raise ValueError("passes must lie between 0 and the task's trials")
    return Counter({pair: tasks for pair, tasks in tally.items() if pair.old_trials and pair.new_trials})


@lru_cache(maxsize=4096)
def _new_passes(passes: int, old_trials: int, new_trials: int, tasks: int) -> _Chances:
    """How many passes fall to the new side, over several tasks with the same counts."""
    if tasks > 1:
        half = tasks // 2
        return _add(*(_new_passes(passes, old_trials, new_trials, part) for part in (half, tasks - half)))
    counts = range(max(0, passes - old_trials), min(passes, new_trials) + 1)
    ways = math.comb(old_trials + new_trials, passes)
    return counts[0], np.array([math.comb(new_trials, c) * math.comb(old_trials, passes - c) / ways for c in counts])


def _new_points(points: Sequence[int], new_trials: int) -> _Chances:
    """The total of `new_trials` scores drawn from a task's own."""
    ways = np.zeros((new_trials + 1, sum(points) + 1))  # by scores drawn, and their total
    ways[0, 0] = 1
    for score in points:
        ways[1:, score:] += ways[:-1, : ways.shape[1] - score].copy()
    return 0, ways[-1] / ways[-1].sum()


def _at_most(seen: int, total: _Chances) -> float:
    least, chances = total
    return _tidy(chances[: max(0, seen - least + 1)].sum())


def _add(one: _Chances, other: _Chances) -> _Chances:
    chances = np.convolve(one[1], other[1])
    kept = np.flatnonzero(chances > 1e-150)  # without its far tails, the width grows as the root of the tasks
    return one[0] + other[0] + int(kept[0]), chances[kept[0] : kept[-1] + 1]


def _tidy(p: float) -> float:
    """Without rounding dust, so that a p of exactly 1/20 meets 0.05."""
    return min(1.0, float(f"{p:.12g}"))
