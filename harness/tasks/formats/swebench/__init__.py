"""SWE-bench and the sets like it: a row as a Task, and back.

A row that would load and then be graded wrongly is refused, with what is missing and how to supply it.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness.errors import InputError, first_problem
from harness.tasks.formats.facts import facts, image_name
from harness.tasks.formats.hub import is_saved_set, saved_files, split_files
from harness.tasks.formats.swebench.columns import Row
from harness.tasks.formats.swebench.commands import with_defaults, with_own_command, with_script, with_test_files
from harness.tasks.formats.swebench.eval_script import CONDA
from harness.tasks.formats.swebench.recipe_columns import recipe_from_row
from harness.tasks.formats.swebench.siblings import smith
from harness.tasks.formats.swebench.siblings.registry import SIBLINGS
from harness.tasks.records import Record, is_missing, read_records
from harness.tasks.task import Task, require_known

_SUPPLY = "Add `test_command` (or `eval_script`), `log_parser` (or `junit_xml`) and `image` to the row"
_OUR_COLUMNS = {
    "difficulty", "junit_xml", "workdir", "needs_network", "network_hosts", "leaderboard_rule", "planted_bug",
    "missing_input",
}  # fmt: skip
_READ = {*Row.model_fields, "dockerfile", "environment", "repo_url"}


def recognises(path: Path) -> bool:
    return not path.is_dir() or is_saved_set(path) or bool(_parquet_names(path))


def read(path: Path, split: str | None, ids: Sequence[str] | None) -> list[Task]:
    if not path.is_dir():
        files = [path]
    elif is_saved_set(path):
        files = saved_files(path, split)
    else:
        files = [path / name for name in split_files(str(path), _parquet_names(path), split)]
    return read_files(str(path), files, ids)


def read_files(name: str, files: Iterable[Path], ids: Sequence[str] | None) -> list[Task]:
    records = ((record, file.absolute().parent) for file in files for record in read_records(file))
    return tasks_from_records(name, records, ids)


def tasks_from_records(name: str, records: Iterable[tuple[Record, Path]], ids: Sequence[str] | None) -> list[Task]:
    """The records' tasks. Each comes with the folder at which its relative paths start. `name` is the set's."""
    tasks, wanted = [], set(ids or ())
    places: dict[str, str] = {}
    for record, folder in records:
        instance_id = record.instance_id
        if instance_id in places:
            raise InputError(f"{record.where}: duplicate id {instance_id}, first at {places[instance_id]}")
        places[instance_id] = record.where
        if not wanted or instance_id in wanted:
            try:
                tasks.append(task_from_row(record.fields, folder))
            except InputError as error:
                raise InputError(f"{record.where}: {instance_id}: {error}") from error
    if not places:
        raise InputError(f"{name}: holds no tasks")
    require_known(ids or (), list(places), name)
    return tasks


def task_from_row(row: Mapping[str, Any], folder: Path) -> Task:
    """The row's task, with relative paths taken from `folder`. An InputError names the cause, but not the place."""
    try:
        given = _with_fail_to_pass(Row.model_validate(smith.with_base_commit(row)))
        recipe = recipe_from_row(row, folder)
        given = _completed(given, row, has_recipe=recipe is not None)
        _refuse_ungradable(given)
        if not given.image and recipe is None:
            raise InputError("no image: add `image`, or a recipe to build one from (`environment` or `dockerfile`)")
        fields = given.model_dump(include=set(Task.model_fields), exclude_none=True)
        task = Task(**fields, recipe=recipe, columns=_other_columns(row))
        return task.reaching(facts().hosts(given.repo, given.instance_id))
    except ValidationError as error:
        raise InputError(first_problem(error)) from error


def row_from_task(task: Task) -> dict[str, Any]:
    """A row in the current schema, ready for `json.dumps`. Our own columns appear only where they say something."""
    own = task.model_dump(mode="json", include=_OUR_COLUMNS, exclude_defaults=True)
    row = task.model_dump(exclude={*_OUR_COLUMNS, "recipe", "inputs", "empty_folders", "verification", "columns"})
    row["FAIL_TO_PASS"], row["PASS_TO_PASS"] = list(row.pop("fail_to_pass")), list(row.pop("pass_to_pass"))
    if task.recipe and task.recipe.dockerfile:
        own["dockerfile"] = str(task.recipe.dockerfile)
    return row | own | task.columns


def _other_columns(row: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the task has no field for, as JSON would give them."""
    others = {str(key): value for key, value in row.items() if str(key).lower() not in _READ and not is_missing(value)}
    return {key: value.isoformat() if isinstance(value, date) else value for key, value in others.items()}


def _parquet_names(folder: Path) -> list[str]:
    return [str(file.relative_to(folder)) for file in (*folder.glob("*.parquet"), *folder.glob("data/*.parquet"))]


def _with_fail_to_pass(row: Row) -> Row:
    if row.fail_to_pass:
        return row
    if row.pass_to_pass and facts().task(row.instance_id).all_fail_before:
        return row.model_copy(update={"fail_to_pass": row.pass_to_pass, "pass_to_pass": ()})
    raise InputError("FAIL_TO_PASS is empty, so a patch that fixes nothing would resolve the task")


def _refuse_ungradable(row: Row) -> None:
    parser = row.log_parser
    if not parser and not row.junit_xml:
        raise InputError("nothing reads the test results: add `log_parser`, or `junit_xml` if the tests write one")
    if parser and not re.fullmatch(r"[\w.:-]{1,200}", parser):
        raise InputError(
            f"log_parser is not a name but {parser[:40]!r}. Code in a row is never run on the host: "
            "register it as a parser and give its name, or use `junit_xml`"
        )
    if isinstance(row.image_assets, Mapping) and (row.image_assets.get("test_patch") or row.image_assets.get("patch")):
        raise InputError(
            "its tests need binary files that its patches do not carry (image_assets or test_assets/). "
            "Put them in test_patch with `git diff --binary`, and remove the assets"
        )
    if row.eval_script.partition("\n")[0].endswith("\r"):
        raise InputError("eval_script has CRLF line ends, which bash cannot run. Check out with core.autocrlf=false")


def _completed(row: Row, columns: Mapping[str, Any], has_recipe: bool) -> Row:
    """The row with a script, a parser, an image and a workdir: its own, or those that its other columns imply."""
    for sibling in SIBLINGS:
        if sibling.recognises(row, columns):
            return sibling.completed(row, columns, has_recipe=has_recipe)
    if not row.has_own_command:
        return _classic(row, has_recipe)
    known = facts().repos.get(row.repo.lower())
    row = with_defaults(row, parser=known.parser if known and not row.junit_xml else "")
    return row if row.eval_script else with_own_command(row)


def _classic(row: Row, has_recipe: bool) -> Row:
    """A row of the original schema, whose commands are those of its repository and version in repos.toml."""
    repo = facts().repos.get(row.repo.lower())
    known = repo and repo.at(row.version)
    if not known:
        raise InputError(
            f"no test command: the row has none, and none is known for repo {row.repo!r} at version {row.version!r}. "
            f"{_SUPPLY}"
        )
    image = "" if has_recipe else image_name(facts().images.official, row.instance_id)
    row = with_defaults(row, parser=known.parser, image=image)
    command = with_test_files(known.test, row, modules=known.modules)
    before_tests = facts().task(row.instance_id).before_tests
    return with_script(row, [command], [*CONDA, *known.prepare, known.install], before_tests)
