"""SWE-rebench V2: many languages, no install, and a test command that runs as it is."""

from collections.abc import Mapping
from typing import Any

from harness.tasks.formats.swebench.columns import Columns, Prose, Row
from harness.tasks.formats.swebench.commands import PLAIN_SHELL, with_defaults, with_script
from harness.tasks.rules import without_duration

_NO_INTERFACE = "no new interfaces"


class _V2Columns(Columns):
    interface: Prose = ""


def recognises(row: Row, columns: Mapping[str, Any]) -> bool:
    config = row.install_config
    return bool(config and config.test_cmd and config.base_image_name) and not row.has_own_command


def completed(row: Row, columns: Mapping[str, Any], *, has_recipe: bool) -> Row:
    config = row.install_config
    assert config
    changed = {
        "problem_statement": _statement(row, _V2Columns.model_validate(columns).interface.strip()),
        "fail_to_pass": tuple(map(without_duration, row.fail_to_pass)),
        "pass_to_pass": tuple(map(without_duration, row.pass_to_pass)),
    }
    row = row.model_copy(update=changed)
    row = with_defaults(row, parser=config.log_parser, workdir="/" + row.repo.rpartition("/")[2], rule="rebench-v2")
    # The lists hold no test of a command that came after a failed one, and this set's rule allows no other pass.
    has_several = len(config.test_cmd) > 1 or any(mark in config.test_cmd[0] for mark in ";\n")
    stop_at_failure = ["set -e +o pipefail"] if has_several else []
    return with_script(row, [*stop_at_failure, *config.test_cmd], [PLAIN_SHELL])


def _statement(row: Row, interface: str) -> str:
    """With the names that the tests need. `pr_description` tells how the fix works, so it stays out."""
    if not interface or interface.lower().startswith(_NO_INTERFACE):
        return row.problem_statement
    return f"{row.problem_statement}\n\nInterface:\n{interface}"
