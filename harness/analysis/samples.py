"""What several samples a task show: pass@k, and how well a choice among them does."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from harness.analysis.scores import ArmScores
from harness.analysis.statistics.rates import pass_all, pass_at, pass_at_interval

_ROUND_KS = (1, 2, 3, 5, 10, 20, 50, 100)


class PassAtK(BaseModel):
    """pass@k and pass^k. Ungraded trials count as failures, but the interval reaches as high as they could take it."""

    k: int
    pass_at_k: float | None
    pass_all_k: float | None
    interval: tuple[float, float] | None
    """The 95% interval of pass@k, on tasks like these."""


class Estimate(NamedTuple):
    """A figure with its 95% interval on tasks like these."""

    value: float
    low: float
    high: float


class Choice(BaseModel):
    """The score of one patch a task, chosen among an arm's samples."""

    among: str
    by: str
    samples: int
    chosen: Estimate
    random: Estimate
    """Of a choice at random, which is pass@1."""
    best: Estimate
    """Of a choice that is right whenever a sample is, which is pass@k over them all."""
    gain: Estimate
    """`chosen` less `random`, paired by task."""


def attempts_of(scores: ArmScores) -> int:
    """How many attempts every task has."""
    return min(len(task.attempts) for task in scores.tasks.values())


def pass_at_ks(scores: ArmScores, ks: Sequence[int] | None = None) -> list[PassAtK]:
    """pass@k for each of `ks`: by default some round numbers, and the number of attempts."""
    attempts = attempts_of(scores)
    lowest, highest = _chances(scores, ungraded=0), _chances(scores, ungraded=1)
    found = []
    for k in ks or [*(k for k in _ROUND_KS if k < attempts), attempts]:
        ends = (pass_at_interval(lowest, k).low, pass_at_interval(highest, k).high) if k <= attempts else None
        found.append(PassAtK(k=k, pass_at_k=pass_at(lowest, k), pass_all_k=pass_all(lowest, k), interval=ends))
    return found


def choice_of(chosen: ArmScores, arms: Sequence[ArmScores]) -> Choice | None:
    """How well an arm's patches were chosen. None unless they are a choice among the samples of one of `arms`."""
    samples = next((other for other in arms if other.arm.name == chosen.arm.chosen_from), None)
    if not samples:
        return None
    from harness.analysis.statistics.paired import difference_interval  # numpy would slow down every run's end

    (best,) = pass_at_ks(samples, [attempts_of(samples)])
    gains = [task.low - samples.tasks[name].low for name, task in chosen.tasks.items()]
    return Choice(
        among=samples.arm.name,
        by=chosen.arm.chosen_by or "",
        samples=best.k,
        chosen=Estimate(chosen.low, *chosen.interval),
        random=Estimate(samples.low, *samples.interval),
        best=Estimate(best.pass_at_k or 0.0, *(best.interval or (0.0, 1.0))),
        gain=Estimate(*difference_interval(gains)),
    )


def _chances(scores: ArmScores, ungraded: int) -> list[list[float]]:
    """For each task, each attempt's chance of passing in full, if every ungraded trial scored `ungraded`."""
    return [
        [(attempt.count(1) + ungraded * attempt.count(None)) / len(attempt) for attempt in task.attempts]
        for task in scores.tasks.values()
    ]
