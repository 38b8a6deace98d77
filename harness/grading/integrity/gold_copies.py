"""Flags a submission that repeats the gold patches more often than honest work does."""

from collections.abc import Mapping
from math import exp, lgamma, log

from harness.tasks.patch import FileDiff, file_diffs
from harness.tasks.task import Task

HONEST_RATE = 0.13
"""The most seen in honest submissions to SWE-bench Verified, where many fixes are a line with one natural form."""
_LOWEST_FLAGGED = 0.2
_CHANCE = 0.001


def gold_copy_warning(tasks_by_id: Mapping[str, Task], patches_by_id: Mapping[str, bytes]) -> str | None:
    copies, total = count_copies(tasks_by_id, patches_by_id)
    if not copies or copies < _LOWEST_FLAGGED * total or _chance_of_at_least(copies, total) > _CHANCE:
        return None
    return (
        f"{copies} of {total} patches ({copies / total:.0%}) repeat the gold patch line for line, where honest "
        f"submissions to Verified reach {HONEST_RATE:.0%}. Check whether the answers were within reach"
    )


def count_copies(tasks_by_id: Mapping[str, Task], patches_by_id: Mapping[str, bytes]) -> tuple[int, int]:
    """The copies, and the patches that could have been one: those that are not empty, for tasks with a gold patch."""
    pairs = [
        (tasks_by_id[name].gold, patch)
        for name, patch in patches_by_id.items()
        if name in tasks_by_id and patch.strip() and tasks_by_id[name].patch.strip()
    ]
    return sum(_repeats(gold, patch) for gold, patch in pairs), len(pairs)


def _repeats(gold: bytes, patch: bytes) -> bool:
    """Whether the patch has gold's lines. Headers, context, blank lines and further files hide no copy."""
    wanted, given = file_diffs(gold), file_diffs(patch)
    return bool(wanted) and all(path in given and _lines(given[path]) == _lines(diff) for path, diff in wanted.items())


def _lines(diff: FileDiff) -> list[list[bytes]]:
    return [[line.rstrip() for line in lines if line.strip()] for lines in (diff.added, diff.removed)]


def _chance_of_at_least(copies: int, total: int) -> float:
    def log_chance(count: int) -> float:
        ways = lgamma(total + 1) - lgamma(count + 1) - lgamma(total - count + 1)
        return ways + count * log(HONEST_RATE) + (total - count) * log(1 - HONEST_RATE)

    return sum(exp(log_chance(count)) for count in range(copies, total + 1))
