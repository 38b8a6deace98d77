"""Published verdicts against our own grading of the same predictions."""

from decimal import Decimal
from typing import Any, NamedTuple

from harness.analysis.comparison import Comparison


class Disagreement(NamedTuple):
    instance_id: str
    published: str
    ours: str
    why: str


class Reproduction(NamedTuple):
    published_percent: float
    """As published, or else as the imported verdicts add up."""
    our_percent: float
    our_highest_percent: float
    reproduced: bool | None
    """None if only part of the published set was compared, or if ungraded trials leave it open."""
    differing: list[Disagreement]

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"differing": [task._asdict() for task in self.differing]}


def reproduction(comparison: Comparison) -> Reproduction | None:
    """None unless one side was imported, and the other is our grading of predictions."""
    sides = {side.results.run.info.kind: side for side in (*comparison.old, comparison.new)}
    theirs, ours = sides.get("import"), sides.get("eval") or sides.get("regrade")
    if len(comparison.old) > 1 or not theirs or not ours or ours.arm.gold:
        return None
    differing = []
    for name in comparison.ids:
        published, own = theirs.tasks[name], ours.tasks[name]
        if own.ungraded or abs(published.low - own.low) > 1e-9:
            why = own.why if own.ungraded or own.low < published.low else f"passes here; published as {published.why}"
            differing.append(Disagreement(name, _verdict(published.scores), _verdict(own.scores), why))
    low, high = (100 * rate for rate in comparison.rates([ours]))
    stated = theirs.arm.published_percent
    figure = round(100 * theirs.low, 2) if stated is None else stated
    # A published figure is rounded: 74.4 stands for 74.35 to 74.45.
    slack = 0.5 * 10.0 ** min(-1, int(Decimal(str(figure)).as_tuple().exponent)) + 1e-9
    possible, certain = low - slack <= figure <= high + slack, high - slack <= figure <= low + slack
    whole = len(comparison.ids) == len(theirs.tasks)
    return Reproduction(figure, low, high, certain if whole and possible == certain else None, differing)


def _verdict(scores: tuple[float, ...]) -> str:
    if len(scores) > 1:
        return f"{scores.count(1)} of {len(scores)} resolved"
    if not scores:
        return "ungraded"
    return {1.0: "resolved", 0.0: "not resolved"}.get(scores[0], f"resolved in {scores[0]:.0%} of its gradings")
