"""How a row is graded: its own script, parser and image, or those that follow from its other columns."""

import shlex
from dataclasses import dataclass

from harness.errors import InputError
from harness.tasks.changes import changes
from harness.tasks.facts import facts, image_name, named_set
from harness.tasks.row import Row
from harness.tasks.script import CONDA, as_argument, eval_script

# The official test lists were made by naming every other file of the test patch, a test or not.
_DATA_FILES = (".json", ".png", "csv", ".txt", ".md", ".jpg", ".jpeg", ".pkl", ".yml", ".yaml", ".toml")


@dataclass(frozen=True)
class Derived:
    eval_script: str
    log_parser: str
    image: str
    workdir: str


def derive(row: Row, has_recipe: bool) -> Derived:
    workdir = row.workdir or "/testbed"
    if row.eval_script:
        return Derived(row.eval_script, row.log_parser, row.image, workdir)
    repo = facts().repos.get(row.repo.lower())
    known = repo and repo.at(row.version)
    if not known:
        raise InputError(f"no eval_script, and no test command is known for {row.repo} {row.version}")
    files = [file.new or file.old or "" for file in changes(row.test_patch)]
    files = [file for file in files if not file.endswith(_DATA_FILES)]
    if known.modules:
        files = [file.removesuffix(".py").removeprefix("tests/").replace("/", ".") for file in files]
    script = eval_script(
        base_commit=row.base_commit,
        test_patch=row.test_patch,
        test_command=" ".join([known.test, *(shlex.quote(as_argument(file)) for file in files)]),
        setup=[*CONDA, *known.prepare, known.install],
        before_tests=facts().task(row.instance_id).before_tests,
        workdir=workdir,
    )
    image = row.image or ("" if has_recipe else image_name(named_set("full").image, row.instance_id))
    return Derived(script, row.log_parser or known.parser, image, workdir)
