"""Figures, as they read in a sentence or a table."""

UNKNOWN = "n/a"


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
