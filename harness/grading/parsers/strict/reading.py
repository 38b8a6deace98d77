"""What a strict reader reports, and what the readers share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from harness.grading.parsers.outcome import FAILING, Outcome
from harness.grading.parsers.patterns import remove

Result = tuple[str, Outcome | None]
"""The outcome is None for a test that began and never ended."""

_ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\([0-B]|\][^\x07\x1b]*(?:\x07|\x1b\\))"


@dataclass(frozen=True)
class Reading:
    """The runner's own results. Where an id has several, the worst counts."""

    results: Sequence[Result]
    is_real_test: Callable[[str], bool] = lambda test: False
    """Asked of an id with no result. If it is no real test's, an official parser made it up, and has the say."""
    nested: frozenset[str] = frozenset()
    """Ids from runs that the tests themselves started."""
    unnamed_skips: Mapping[str, int] = field(default_factory=dict)
    """By file, how many tests were skipped without their ids being printed."""


Reader = Callable[[str], Reading]


def without_colours(text: str) -> str:
    return remove(_ESCAPES, text) if "\x1b" in text else text


def after_retries(results: Sequence[Result]) -> list[Result]:
    """The results, without the failures of the ids whose last attempt passed."""
    last = dict(results)
    return [(test, outcome) for test, outcome in results if not (outcome in FAILING and last[test] is Outcome.PASSED)]


def named_in(results: Iterable[Result]) -> Callable[[str], bool]:
    return frozenset(test for test, _ in results).__contains__
