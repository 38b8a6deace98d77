"""SWE-Gym: classic rows, whose commands are those of their repository in images/gym-repos.toml."""

import re
import shlex
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

from harness.documents import read_document
from harness.files import bundled
from harness.tasks.formats.facts import Data
from harness.tasks.formats.swebench.columns import Row
from harness.tasks.formats.swebench.commands import with_defaults, with_script, with_test_files
from harness.tasks.formats.swebench.eval_script import CONDA

_CASE = re.compile(r"\[case ([^\]\n]{1,200})\]")


class _Repo(Data):
    test: str
    parser: str = "parse_log_pytest"
    setup: tuple[str, ...] = ()
    by_case: bool = False


class _GymTable(Data):
    format_version: Literal[1]
    image: str
    repos: dict[str, _Repo]


def recognises(row: Row, columns: Mapping[str, Any]) -> bool:
    return not row.has_own_command and row.repo.lower() in _table().repos


def completed(row: Row, columns: Mapping[str, Any], *, has_recipe: bool) -> Row:
    repo = _table().repos[row.repo.lower()]
    image = "" if has_recipe else _table().image.format(id=row.instance_id.lower().replace("__", "_s_"))
    command = _with_cases(repo.test, row) if repo.by_case else with_test_files(repo.test, row)
    row = with_defaults(row, parser=repo.parser, image=image, rule="gym")
    return with_script(row, [command], [*CONDA, *repo.setup])


def _with_cases(command: str, row: Row) -> str:
    """mypy's tests are cases in data files. The lists were made with all that the test patch shows, even as context."""
    cases = _CASE.findall(row.test_patch)
    return f"{command} -k {shlex.quote(' or '.join(cases))}"


@cache
def _table() -> _GymTable:
    return read_document(bundled("images") / "gym-repos.toml", _GymTable)
