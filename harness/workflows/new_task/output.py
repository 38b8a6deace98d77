"""The set that is being made, and beside it the commits that were tried and rejected.

Each file is replaced whole, and each commit's result is in one of them. So a kill loses only the work under way.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel

from harness.documents import read_fields, validating
from harness.errors import InputError
from harness.files import read_text, without_own_folders, write_atomic, write_json
from harness.redaction import redact, without_password
from harness.tasks.formats.swebench import row_from_task
from harness.tasks.formats.swebench.recipe_columns import recipe_to_row
from harness.tasks.records import read_records
from harness.tasks.task import Task


class Rejection(BaseModel):
    conditions: str
    """A hash of all that the commit was tried with. Under others, it is tried again."""
    reason: str


class Rejections(BaseModel):
    format_version: Literal[1] = 1
    commits: dict[str, Rejection] = {}


class Output:
    """Any thread may ask it. One alone writes, within `locked`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._rejections_path = path.with_suffix(".rejected.json")
        self._places: dict[str, int] = {}
        """For each line that was added, its commit's place among those asked for."""
        self._load()

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path.with_name(f".{self.path.name}.lock")).acquire(blocking=False)
        except Timeout:
            raise InputError(f"{self.path}: another command is adding to it. Wait, or give another --out") from None
        except OSError as error:
            raise InputError(f"{self.path}: cannot be written: {error.strerror}") from error
        with lock:
            self._load()
            yield

    def has(self, instance_id: str) -> bool:
        return instance_id in self._ids

    def rejection(self, sha: str, conditions: str) -> str | None:
        found = self._rejections.commits.get(sha)
        return found.reason if found and found.conditions == conditions else None

    def add(self, task: Task, sha: str, place: int) -> None:
        """Adds its row, before those of later commits that finished sooner."""
        lines = self._lines()  # read anew, since the user may edit a statement meanwhile
        row = json.dumps(_row(task, self.path))
        later = (index for index, line in enumerate(lines) if self._places.get(line, place) > place)
        lines.insert(next(later, len(lines)), row)
        self._places[row] = place
        # As bytes, since a masked patch would not apply.
        write_atomic(self.path, "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))
        if self._rejections.commits.pop(sha, None):
            write_json(self._rejections_path, self._rejections.model_dump())

    def reject(self, sha: str, conditions: str, reason: str) -> None:
        self._rejections.commits[sha] = Rejection(conditions=conditions, reason=without_own_folders(redact(reason)))
        write_json(self._rejections_path, self._rejections.model_dump())

    def _lines(self) -> list[str]:
        text = read_text(self.path).rstrip() if self.path.exists() else ""
        return text.split("\n") if text else []

    def _load(self) -> None:
        lines = self._lines()
        if lines and lines[0].lstrip().startswith("["):
            raise InputError(f"{self.path}: holds a JSON list, to which no line can be added")
        self._ids = {record.instance_id for record in read_records(self.path)} if lines else set()
        path = self._rejections_path
        with validating(path):
            self._rejections = Rejections.model_validate(read_fields(path, 2**28) if path.exists() else {})


def _row(task: Task, out: Path) -> dict[str, object]:
    assert task.recipe
    source = task.recipe.source
    # A relative path still holds when the set is kept in the repository and cloned with it.
    source = os.path.relpath(source, out.absolute().parent) if Path(source).exists() else without_password(source)
    return row_from_task(task) | recipe_to_row(task.recipe) | {"repo_url": source}
