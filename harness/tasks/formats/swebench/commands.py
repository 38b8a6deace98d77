"""Gives a row what its set leaves to a harness: an eval script, a parser, an image and a workdir."""

import shlex
from collections.abc import Sequence

from harness.tasks.formats.swebench.columns import Row
from harness.tasks.formats.swebench.eval_script import as_argument, eval_script
from harness.tasks.patch import changes

PLAIN_SHELL = "set +u"
"""Commands that were not written for the official script may read a variable that is not set."""
# The official test lists were made by naming every other file of the test patch, a test or not.
_DATA_FILES = (".json", ".png", "csv", ".txt", ".md", ".jpg", ".jpeg", ".pkl", ".yml", ".yaml", ".toml")


def with_test_files(command: str, row: Row, *, modules: bool = False) -> str:
    files = [file.new or file.old or "" for file in changes(row.test_patch)]
    files = [file for file in files if not file.endswith(_DATA_FILES)]
    if modules:
        files = [file.removesuffix(".py").removeprefix("tests/").replace("/", ".") for file in files]
    return with_arguments(command, files)


def with_arguments(command: str, paths: Sequence[str]) -> str:
    return " ".join([command, *(shlex.quote(as_argument(path)) for path in paths)])


def with_script(row: Row, commands: Sequence[str], setup: Sequence[str], before_tests: Sequence[str] = ()) -> Row:
    script = eval_script(
        base_commit=row.base_commit,
        test_patch=row.test_patch,
        test_command="\n".join(commands),
        setup=setup,
        before_tests=before_tests,
        workdir=row.workdir,
    )
    return row.model_copy(update={"eval_script": script})


def with_own_command(row: Row) -> Row:
    """The row with a script of its `setup` and `test_command`."""
    # `git apply` in a subfolder skips every file outside it, so a `cd` in the setup must not last.
    back = [f"cd {row.workdir}"] if row.setup else []
    return with_script(row, row.test_command, [PLAIN_SHELL, *row.setup, *back])


def with_defaults(row: Row, *, parser: str = "", image: str = "", workdir: str = "/testbed", rule: str = "") -> Row:
    """The row with this parser, image, workdir and rule, where it names none of its own."""
    filled = {
        "log_parser": row.log_parser or parser,
        "image": row.image or row.docker_image or row.image_name or image,
        "workdir": row.workdir or workdir,
        "leaderboard_rule": row.leaderboard_rule or rule or None,
    }
    return row.model_copy(update=filled)
