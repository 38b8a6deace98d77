"""When a gate is decided before its run ends."""

import math
from collections.abc import Sequence

LOOKS = 10
EARLY_ALPHA = 0.001
FINAL_ALPHA = 0.041
"""For a run that was looked at and not stopped. With the looks, false alarms stay under 5%."""


def at_least(value: float, limit: float) -> bool:
    """A value on its threshold meets it, whatever the order in which its floats were added."""
    return value >= limit or math.isclose(value, limit, rel_tol=1e-12)


def settled(lowest: float, highest: float, minimum: float) -> bool | None:
    """Whether a figure that will end in this range meets its minimum. None while it can go either way."""
    if at_least(lowest, minimum):
        return True
    return None if at_least(highest, minimum) else False


def latest_look(finished: Sequence[bool]) -> int:
    """How many tasks the latest look covers, given which of the shuffled plan are finished.

    Only whole tenths from the start of the plan count: failures often finish first. The end is no look.
    """
    ready = next((place for place, done in enumerate(finished) if not done), len(finished))
    looks = (math.ceil(len(finished) * tenth / LOOKS) for tenth in range(LOOKS))
    return max((look for look in looks if look <= ready and look < len(finished)), default=0)
