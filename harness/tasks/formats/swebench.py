"""SWE-bench and the sets like it: a row as a Task, and back.

A row that would load and then be graded wrongly is refused, with what is missing and how to supply it.
"""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness.errors import InputError, first_problem
from harness.tasks.formats.columns import InstallConfig, Row
from harness.tasks.formats.eval_script import CONDA, as_argument, eval_script
from harness.tasks.formats.facts import facts, image_name
from harness.tasks.formats.hub import is_saved_set, saved_files, split_files
from harness.tasks.patch import changes
from harness.tasks.recipe import recipe_from_row
from harness.tasks.records import Record, read_records
from harness.tasks.task import Task, require_known

_SUPPLY = "Add `test_command` (or `eval_script`), `log_parser` (or `junit_xml`) and `image` to the row"
# The official test lists were made by naming every other file of the test patch, a test or not.
_DATA_FILES = (".json", ".png", "csv", ".txt", ".md", ".jpg", ".jpeg", ".pkl", ".yml", ".yaml", ".toml")
# Commands that were not written for the official script may read a variable that is not set.
_PLAIN_SHELL = "set +u"
_DURATION = re.compile(r"[\[(] ?[\d.]{1,20} ?m?s ?[\])]$| in [\d.]{1,20} m?sec\b", re.IGNORECASE)
_OUR_COLUMNS = {"difficulty", "junit_xml", "workdir", "needs_network", "network_hosts"}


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
        _refuse_other_sets(row)
        given = _with_fail_to_pass(Row.model_validate(row))
        recipe = recipe_from_row(row, folder)
        given = _completed(given, has_recipe=recipe is not None)
        _refuse_ungradable(given)
        if not given.image and recipe is None:
            raise InputError("no image: add `image`, or a recipe to build one from (`environment` or `dockerfile`)")
        task = Task(**given.model_dump(include=set(Task.model_fields)), recipe=recipe)
        return task.reaching(facts().hosts(given.repo, given.instance_id))
    except ValidationError as error:
        raise InputError(first_problem(error)) from error


def row_from_task(task: Task) -> dict[str, Any]:
    """A row in the current schema, ready for `json.dumps`. Our own columns appear only where they say something."""
    own = task.model_dump(mode="json", include=_OUR_COLUMNS, exclude_defaults=True)
    row = task.model_dump(exclude={*_OUR_COLUMNS, "recipe", "inputs", "verification"})
    row["FAIL_TO_PASS"], row["PASS_TO_PASS"] = list(row.pop("fail_to_pass")), list(row.pop("pass_to_pass"))
    if task.recipe and task.recipe.dockerfile:
        own["dockerfile"] = str(task.recipe.dockerfile)
    return row | own


def _parquet_names(folder: Path) -> list[str]:
    return [str(file.relative_to(folder)) for file in (*folder.glob("*.parquet"), *folder.glob("data/*.parquet"))]


def _with_fail_to_pass(row: Row) -> Row:
    if row.fail_to_pass:
        return row
    if row.pass_to_pass and facts().task(row.instance_id).all_fail_before:
        return row.model_copy(update={"fail_to_pass": row.pass_to_pass, "pass_to_pass": ()})
    raise InputError("FAIL_TO_PASS is empty, so a patch that fixes nothing would resolve the task")


def _refuse_other_sets(row: Mapping[str, Any]) -> None:
    """Knows SWE-smith and Pro by their own columns. It comes first, since they may lack some of ours."""
    has_command = row.get("eval_script") or row.get("test_command")
    if str(row.get("repo")).startswith("swesmith/") and not (has_command and row.get("test_patch")):
        raise InputError(
            "a SWE-smith row: its test command and parser are in SWE-smith's profiles, and its patch adds the bug. "
            f"{_SUPPLY}; make base_commit the commit with the bug, patch the fix, and test_patch restore the tests"
        )
    if "selected_test_files_to_run" in row and not has_command:
        raise InputError(
            "a SWE-bench Pro row: its test command and parser are run_script.sh and parser.py in Pro's repository. "
            f"{_SUPPLY}, and `workdir`; register parser.py as a parser, since the test ids are its own"
        )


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


def _completed(row: Row, has_recipe: bool) -> Row:
    """The row with a script, a parser, an image and a workdir: its own, or those that its other columns imply."""
    if row.eval_script or row.test_command:
        return _with_own_command(row)
    if row.test_cmds:
        return _live(row, has_recipe)
    config = row.install_config
    if config and config.test_cmd:
        return _rebench_v2(row, config) if config.base_image_name else _rebench(row, config)
    return _classic(row, has_recipe)


def _with_own_command(row: Row) -> Row:
    known = facts().repos.get(row.repo.lower())
    row = _with_defaults(row, parser=known.parser if known and not row.junit_xml else "")
    if row.eval_script:
        return row
    # `git apply` in a subfolder skips every file outside it, so a `cd` in the setup must not last.
    back = [f"cd {row.workdir}"] if row.setup else []
    return _with_script(row, row.test_command, [_PLAIN_SHELL, *row.setup, *back])


def _live(row: Row, has_recipe: bool) -> Row:
    row = _with_defaults(row, image="" if has_recipe else image_name(facts().images.live, row.instance_id))
    return _with_script(row, [*row.test_cmds, *row.print_cmds], [_PLAIN_SHELL], row.rebuild_cmds)


def _rebench(row: Row, config: InstallConfig) -> Row:
    command = _with_test_files("\n".join(config.test_cmd), row, modules=row.repo == "django/django")
    row = _with_defaults(row, parser=config.log_parser)
    return _with_script(row, [command], [*CONDA, *config.eval_commands, *config.install])


def _rebench_v2(row: Row, config: InstallConfig) -> Row:
    if timed := next((test for test in row.fail_to_pass + row.pass_to_pass if _DURATION.search(test)), None):
        raise InputError(
            f"the test id {timed[:80]!r} holds a duration, so no other run prints it. "
            "Remove the durations from the test lists, and name a parser that drops them too"
        )
    row = _with_defaults(row, parser=config.log_parser, workdir="/" + row.repo.rpartition("/")[2])
    return _with_script(row, config.test_cmd, [_PLAIN_SHELL])


def _classic(row: Row, has_recipe: bool) -> Row:
    """A row of the original schema, whose commands are those of its repository and version in repos.toml."""
    repo = facts().repos.get(row.repo.lower())
    known = repo and repo.at(row.version)
    if not known:
        raise InputError(
            f"no test command: the row has none, and none is known for repo {row.repo!r} at version {row.version!r}. "
            f"Some sets, such as SWE-Gym, keep theirs in their own harness. {_SUPPLY}"
        )
    image = "" if has_recipe else image_name(facts().images.official, row.instance_id)
    row = _with_defaults(row, parser=known.parser, image=image)
    command = _with_test_files(known.test, row, known.modules)
    before_tests = facts().task(row.instance_id).before_tests
    return _with_script(row, [command], [*CONDA, *known.prepare, known.install], before_tests)


def _with_test_files(command: str, row: Row, modules: bool) -> str:
    files = [file.new or file.old or "" for file in changes(row.test_patch)]
    files = [file for file in files if not file.endswith(_DATA_FILES)]
    if modules:
        files = [file.removesuffix(".py").removeprefix("tests/").replace("/", ".") for file in files]
    return " ".join([command, *(shlex.quote(as_argument(file)) for file in files)])


def _with_script(row: Row, commands: Sequence[str], setup: Sequence[str], before_tests: Sequence[str] = ()) -> Row:
    script = eval_script(
        base_commit=row.base_commit,
        test_patch=row.test_patch,
        test_command="\n".join(commands),
        setup=setup,
        before_tests=before_tests,
        workdir=row.workdir,
    )
    return row.model_copy(update={"eval_script": script})


def _with_defaults(row: Row, *, parser: str = "", image: str = "", workdir: str = "/testbed") -> Row:
    """The row with this parser, image and workdir, where it names none of its own."""
    filled = {
        "log_parser": row.log_parser or parser,
        "image": row.image or row.docker_image or row.image_name or image,
        "workdir": row.workdir or workdir,
    }
    return row.model_copy(update=filled)
