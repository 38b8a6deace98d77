"""Whether our grading of a system's predictions reproduces its published score."""

from decimal import Decimal
from typing import Any, NamedTuple

from harness.analysis.comparison import Comparison
from harness.analysis.scores import TaskScore

_FLOAT_ERROR = 1e-9


class Disagreement(NamedTuple):
    """A task whose published verdict is not ours."""

    instance_id: str
    published: str
    ours: str
    why: str


class Reproduction(NamedTuple):
    """A published score against our own grading of the same predictions."""

    published_percent: float | None
    """None if no figure was published for just the imported tasks."""
    imported_percent: float
    """As the imported verdicts add up."""
    our_percent: float
    our_highest_percent: float
    reproduced: bool | None
    """None if only part of the published set was compared, or if ungraded trials leave it open."""
    differing: list[Disagreement]

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"differing": [task._asdict() for task in self.differing]}


def reproduction_of(comparison: Comparison) -> Reproduction | None:
    """Checks a published score, if one side was imported and the other is our grading of predictions."""
    sides = {side.info.kind: side for side in comparison.sides}
    theirs, ours = sides.get("import"), sides.get("eval") or sides.get("regrade")
    if len(comparison.old) > 1 or not theirs or not ours or ours.arm.gold:
        return None
    found = (_disagreement(name, theirs.tasks[name], ours.tasks[name]) for name in comparison.ids)
    differing = [task for task in found if task]
    low, high = (100 * rate for rate in comparison.rates([ours]))
    stated, imported = theirs.arm.published_percent, round(100 * theirs.low, 2)
    reproduced = None
    if len(comparison.ids) == len(theirs.tasks):
        reproduced = _rounds_to(imported if stated is None else stated, low, high)
    return Reproduction(stated, imported, low, high, reproduced, differing)


def _rounds_to(figure: float, low: float, high: float) -> bool | None:
    """Whether a percentage that will end in this range is the published one. None while it can go either way."""
    # A published figure is rounded: 74.4 stands for 74.35 to 74.45.
    slack = 0.5 * 10.0 ** min(-1, int(Decimal(str(figure)).as_tuple().exponent)) + _FLOAT_ERROR
    if high - slack <= figure <= low + slack:
        return True
    return None if low - slack <= figure <= high + slack else False


def _disagreement(name: str, published: TaskScore, own: TaskScore) -> Disagreement | None:
    if not own.ungraded and abs(published.low - own.low) <= _FLOAT_ERROR:
        return None
    why = own.why if own.ungraded or own.low < published.low else f"passes here; published as {published.why}"
    return Disagreement(name, _task_verdict(published.scores), _task_verdict(own.scores), why)


def _task_verdict(scores: tuple[float, ...]) -> str:
    if len(scores) > 1:
        return f"{scores.count(1)} of {len(scores)} resolved"
    if not scores:
        return "ungraded"
    return {1.0: "resolved", 0.0: "not resolved"}.get(scores[0], f"resolved in {scores[0]:.0%} of its gradings")
