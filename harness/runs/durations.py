"""How long tasks took before. Starting the longest first keeps the end of a run from waiting on one of them."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from harness.files import cache_dir, write_json
from harness.runs.records import Trial
from harness.tasks.task import Task

_FILE = "durations-v1.json"


def longest_first(tasks: Sequence[Task]) -> list[Task]:
    """A task never seen may be the longest. Tasks that share an image stay together."""
    known = _read()
    groups: dict[str, list[Task]] = {}
    for task in sorted(tasks, key=lambda task: -known.get(task.instance_id, math.inf)):
        groups.setdefault(task.image or task.instance_id, []).append(task)
    return [task for group in groups.values() for task in group]


def record_durations(trials: Iterable[Trial]) -> None:
    measured: dict[str, float] = {}
    for row in trials:
        if "test" in row.seconds:
            taken = round(sum(seconds for phase, seconds in row.seconds.items() if phase != "agent"), 1)
            measured[row.instance_id] = max(taken, measured.get(row.instance_id, 0))
    if measured:
        with suppress(OSError):
            write_json(cache_dir() / _FILE, _read() | measured)


def _read() -> dict[str, float]:
    with suppress(OSError, ValidationError):
        return TypeAdapter(dict[str, float]).validate_json((cache_dir() / _FILE).read_bytes())
    return {}
