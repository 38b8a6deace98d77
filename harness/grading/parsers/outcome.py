"""What a parser reports."""

from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum


class Outcome(StrEnum):
    PASSED = "PASSED"
    FAILED = "FAILED"
    ERROR = "ERROR"
    SKIPPED = "SKIPPED"
    XFAIL = "XFAIL"


Results = Iterator[tuple[str, Outcome]]

Parser = Callable[[str], Iterable[tuple[str, Outcome]]]
"""From a log to (test id, outcome) pairs, repeats included. The last outcome of an id is the one that counts."""

MAX_HEADING = 500
"""Characters kept of a name that many tests repeat. Without a limit, the ids could grow as the square of the log."""
