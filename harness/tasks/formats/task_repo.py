"""An official task repo: sweb.yaml, and a folder of files for each task under tasks/."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.documents import read_fields
from harness.errors import InputError
from harness.files import read_text
from harness.tasks.formats.swebench import tasks_from_records
from harness.tasks.records import Record
from harness.tasks.task import Task

_MAX_YAML_BYTES = 2**20
_FILES = {
    "patch": "gold.patch",
    "test_patch": "test.patch",
    "eval_script": "eval.sh",
    "problem_statement": "problem_statement.md",
}


def recognises(path: Path) -> bool:
    return (path / "sweb.yaml").is_file()


def read(path: Path, split: str | None, ids: Sequence[str] | None) -> list[Task]:
    return tasks_from_records(str(path), ((record, path.absolute()) for record in _records(path, split, ids)), ids)


def _records(root: Path, split: str | None, ids: Sequence[str] | None) -> Iterator[Record]:
    """The tasks of the published splits, or of `split`. A task asked for by id may be in any split."""
    published = read_fields(root / "sweb.yaml", _MAX_YAML_BYTES, as_text=True).get("splits", ["test"])
    if not isinstance(published, list):
        raise InputError(f"{root / 'sweb.yaml'}: splits must be a list")
    splits = [split] if split else published
    for path in sorted(root.glob("tasks/*/task.yaml")):
        row = {"instance_id": path.parent.name, **read_fields(path, _MAX_YAML_BYTES, as_text=True)}
        if row["instance_id"] != path.parent.name:
            raise InputError(f"{path}: instance_id {row['instance_id']!r} differs from the folder's name")
        in_split = row.get("split", "test") in splits
        if in_split or (not split and path.parent.name in (ids or ())):
            yield Record(str(path), row | _from_files(root, path.parent))


def _from_files(root: Path, folder: Path) -> dict[str, Any]:
    row: dict[str, Any] = {column: read_text(folder / name) for column, name in _FILES.items()}
    try:
        tests = json.loads(read_text(folder / "tests.json"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{folder / 'tests.json'}: not valid JSON: {error}") from error
    if not isinstance(tests, dict):
        raise InputError(f"{folder / 'tests.json'}: expected an object with FAIL_TO_PASS and PASS_TO_PASS")
    if (folder / "Dockerfile").is_file():
        row["dockerfile"] = str((folder / "Dockerfile").relative_to(root))
    if any(path.is_file() for path in (folder / "test_assets").rglob("*")):
        row["image_assets"] = {"test_patch": ["test_assets"]}
    return tests | row
