"""Figures and stock phrases, as they read in a sentence or a table."""

from collections.abc import Sequence

UNKNOWN = "n/a"
GOLD = "a check of the environment, not a score"
GOLD_NOTE = f"The rate of the gold patches is {GOLD}."


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.1%}"


def rate_range(low: float, high: float) -> str:
    return percent(low) if percent(low) == percent(high) else f"{percent(low)} to {percent(high)}"


def points(change: float) -> str:
    return f"{change * 100:+.1f}"


def number(value: float | None, digits: int = 0) -> str:
    return UNKNOWN if value is None else f"{value:,.{digits}f}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def first_few(names: Sequence[str], most: int = 10) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
