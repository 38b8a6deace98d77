"""What a parser reports."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum


class Outcome(StrEnum):
    PASSED = "PASSED"
    FAILED = "FAILED"
    ERROR = "ERROR"
    SKIPPED = "SKIPPED"
    XFAIL = "XFAIL"


PASSING = frozenset({Outcome.PASSED, Outcome.XFAIL})
NOT_FAILING = PASSING | {Outcome.SKIPPED}
FAILING = frozenset({Outcome.FAILED, Outcome.ERROR})
_WORST_FIRST = [Outcome.FAILED, Outcome.ERROR, None, Outcome.SKIPPED, Outcome.XFAIL, Outcome.PASSED]

Results = Iterator[tuple[str, Outcome]]

Parser = Callable[[str], Iterable[tuple[str, Outcome]]]
"""From a log to (test id, outcome) pairs, repeats included. For the leaderboard, the last of an id counts."""

MAX_HEADING = 500
"""Characters kept of a name that many tests repeat. Without a limit, the ids could grow as the square of the log."""


def worst(outcomes: Sequence[Outcome | None]) -> Outcome | None:
    if len(outcomes) == 1:  # nearly always, and much faster
        return outcomes[0]
    return min(outcomes, key=_WORST_FIRST.index, default=None)
