"""An arm's score on groups of tasks: by year, or by any column of the set."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Self

from pydantic import BaseModel

from harness.analysis.scores import ArmScores
from harness.analysis.wording import first_few
from harness.errors import InputError
from harness.files import natural_order
from harness.runs.store.records import SetInfo
from harness.tasks.task import TaskSet

YEAR = "year"
NOT_STATED = "not stated"
MAX_GROUPS = 1000
_DATE_COLUMN = "created_at"
_EASIEST_FIRST = ("<15 min fix", "15 min - 1 hour", "1-4 hours", ">4 hours", "easy", "medium", "hard")


Groups = dict[str, list[str]]
"""The ids of the tasks with each label, in the labels' natural order."""


class Score(BaseModel):
    """An arm's rate on some tasks, with the counts behind it."""

    tasks: int
    trials: int
    resolved: int
    ungraded: int
    rate: float
    """Over every planned trial, so with ungraded trials it is the lowest still possible."""
    highest: float
    interval: tuple[float, float]
    """The 95% interval for tasks like these. From the lowest rate's lower end to the highest's upper end."""
    weighted: bool
    """A trial scores its weighted share of assertions, so the rate can be above the share that is resolved."""

    @classmethod
    def of(cls, scores: ArmScores) -> Self:
        return cls(
            tasks=len(scores.tasks),
            trials=scores.requested,
            resolved=scores.resolved,
            ungraded=scores.ungraded,
            rate=scores.low,
            highest=scores.high,
            interval=scores.interval,
            weighted=scores.info.rule.counts_partial_credit,
        )


def scores_by(scores: ArmScores, groups: Groups) -> dict[str, Score]:
    parts = {label: scores.only(ids) for label, ids in groups.items()}
    return {label: Score.of(part) for label, part in parts.items() if part.tasks}


def groups_by(info: SetInfo, column: str, tasks: TaskSet | None = None) -> Groups:
    """Groups tasks by a column. Empty if none has it. `tasks` gives the columns that a run does not keep."""
    groups = defaultdict(list)
    for name, row in _rows(info, tasks).items():
        groups[str(row.get(column.lower(), NOT_STATED))].append(name)
    if groups.keys() == {NOT_STATED}:
        return {}
    return {label: groups[label] for label in sorted(groups, key=_label_order)}


def asked_groups(info: SetInfo, columns: Sequence[str], tasks: TaskSet | None = None) -> dict[str, Groups]:
    """The groups of each column that `--by` names. Raises InputError for one that cannot be used."""
    if tasks and tasks.by_id.keys().isdisjoint(task.instance_id for task in info.tasks):
        raise InputError(f"{tasks.name} has no task of {info.name}")
    found = {column: groups_by(info, column, tasks) for column in (column.strip().lower() for column in columns)}
    for column, groups in found.items():
        if not groups:
            known = first_few(sorted({name for row in _rows(info, tasks).values() for name in row}), 30) or "none"
            hint = "" if tasks else ". For a column that the run did not keep, give its set as --set"
            raise InputError(f"--by {column}: no task has that column. There are: {known}{hint}")
        if len(groups) > MAX_GROUPS:
            raise InputError(f"--by {column} makes {len(groups):,} groups, and the limit is {MAX_GROUPS:,}")
    return found


def _rows(info: SetInfo, tasks: TaskSet | None) -> dict[str, dict[str, Any]]:
    rows = {task.instance_id: _row(task.repo, task.difficulty, task.columns) for task in info.tasks}
    for task in tasks.tasks if tasks else ():
        if task.instance_id in rows:
            rows[task.instance_id] |= _row(task.repo, task.difficulty, task.row)
    return rows


def year_of(created_at: object) -> int | None:
    """The year of a date as text, or of a time since 1970 in the milliseconds that pandas writes, or in seconds."""
    if isinstance(created_at, int | float) and not isinstance(created_at, bool) and 10**8 < created_at < 10**13:
        seconds = created_at / 1000 if created_at > 10**11 else created_at
        return datetime.fromtimestamp(seconds, UTC).year
    found = re.search(r"(?<!\d)(?:19|20)\d\d(?!\d)", str(created_at))
    return int(found[0]) if found else None


def _label_order(label: str) -> tuple[bool, int, list[str | int]]:
    """Difficulties from the easiest, and numbers by their size, so that version 3.10 follows 3.9."""
    lower = label.lower()
    hardness = _EASIEST_FIRST.index(lower) if lower in _EASIEST_FIRST else len(_EASIEST_FIRST)
    return label == NOT_STATED, hardness, natural_order(lower)


def _row(repo: str, difficulty: str | None, columns: Mapping[str, Any]) -> dict[str, Any]:
    row = {"repo": repo, "difficulty": difficulty} | {name.lower(): value for name, value in columns.items()}
    row.setdefault(YEAR, year_of(row.get(_DATE_COLUMN)))
    return {name: value for name, value in row.items() if value is not None and value != ""}
