"""How a row is graded: its own script, parser and image, or those that follow from its other columns."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from harness.errors import InputError
from harness.tasks.changes import changes
from harness.tasks.facts import facts, image_name
from harness.tasks.refuse import SUPPLY
from harness.tasks.row import InstallConfig, Row
from harness.tasks.script import CONDA, as_argument, eval_script

# The official test lists were made by naming every other file of the test patch, a test or not.
_DATA_FILES = (".json", ".png", "csv", ".txt", ".md", ".jpg", ".jpeg", ".pkl", ".yml", ".yaml", ".toml")
# Commands that were not written for the official script may read a variable that is not set.
_PLAIN_SHELL = "set +u"
_DURATION = re.compile(r"[\[(] ?[\d.]{1,20} ?m?s ?[\])]$| in [\d.]{1,20} m?sec\b", re.IGNORECASE)


@dataclass(frozen=True)
class Derived:
    eval_script: str
    log_parser: str
    image: str
    workdir: str


def derive(row: Row, has_recipe: bool) -> Derived:
    if row.eval_script or row.test_command:
        return _own(row)
    if row.test_cmds:
        return _live(row, has_recipe)
    if (config := row.install_config) and config.test_cmd:
        return _rebench_v2(row, config) if config.base_image_name else _rebench(row, config)
    return _classic(row, has_recipe)


def _own(row: Row) -> Derived:
    known = facts().repos.get(row.repo.lower())
    parser = known.parser if known and not row.junit_xml else ""
    if row.eval_script:
        return Derived(row.eval_script, row.log_parser or parser, row.named_image, row.workdir or "/testbed")
    # `git apply` in a subfolder skips every file outside it, so a `cd` in the setup must not last.
    back = [f"cd {row.workdir or '/testbed'}"] if row.setup else []
    return _written(row, row.test_command, [_PLAIN_SHELL, *row.setup, *back], parser=parser)


def _live(row: Row, has_recipe: bool) -> Derived:
    return _written(
        row,
        [*row.test_cmds, *row.print_cmds],
        [_PLAIN_SHELL],
        before_tests=row.rebuild_cmds,
        image="" if has_recipe else image_name(facts().images.live, row.instance_id),
    )


def _rebench(row: Row, config: InstallConfig) -> Derived:
    command = _with_test_files("\n".join(config.test_cmd), row, modules=row.repo == "django/django")
    return _written(row, [command], [*CONDA, *config.eval_commands, *config.install], parser=config.log_parser)


def _rebench_v2(row: Row, config: InstallConfig) -> Derived:
    if timed := next((test for test in row.fail_to_pass + row.pass_to_pass if _DURATION.search(test)), None):
        raise InputError(
            f"the test id {timed[:80]!r} holds a duration, so no other run prints it. "
            "Remove the durations from the test lists, and name a parser that drops them too"
        )
    workdir = "/" + row.repo.rpartition("/")[2]
    return _written(row, config.test_cmd, [_PLAIN_SHELL], parser=config.log_parser, workdir=workdir)


def _classic(row: Row, has_recipe: bool) -> Derived:
    repo = facts().repos.get(row.repo.lower())
    known = repo and repo.at(row.version)
    if not known:
        raise InputError(
            f"no test command: the row has none, and none is known for repo {row.repo!r} at version {row.version!r}. "
            f"Some sets, such as SWE-Gym, keep theirs in their own harness. {SUPPLY}"
        )
    return _written(
        row,
        [_with_test_files(known.test, row, known.modules)],
        [*CONDA, *known.prepare, known.install],
        before_tests=facts().task(row.instance_id).before_tests,
        parser=known.parser,
        image="" if has_recipe else image_name(facts().images.official, row.instance_id),
    )


def _with_test_files(command: str, row: Row, modules: bool) -> str:
    files = [file.new or file.old or "" for file in changes(row.test_patch)]
    files = [file for file in files if not file.endswith(_DATA_FILES)]
    if modules:
        files = [file.removesuffix(".py").removeprefix("tests/").replace("/", ".") for file in files]
    return " ".join([command, *(shlex.quote(as_argument(file)) for file in files)])


def _written(
    row: Row,
    commands: Sequence[str],
    setup: Sequence[str],
    *,
    before_tests: Sequence[str] = (),
    parser: str = "",
    image: str = "",
    workdir: str = "/testbed",
) -> Derived:
    """The row's own parser, image and workdir win over those given here."""
    workdir = row.workdir or workdir
    script = eval_script(
        base_commit=row.base_commit,
        test_patch=row.test_patch,
        test_command="\n".join(commands),
        setup=setup,
        before_tests=before_tests,
        workdir=workdir,
    )
    return Derived(script, row.log_parser or parser, row.named_image or image, workdir)
