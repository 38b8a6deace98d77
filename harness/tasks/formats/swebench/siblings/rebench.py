"""SWE-rebench: SWE-bench's steps, with the commands in each row's `install_config`."""

from collections.abc import Mapping
from typing import Any

from harness.tasks.formats.swebench.columns import Row
from harness.tasks.formats.swebench.commands import with_defaults, with_script, with_test_files
from harness.tasks.formats.swebench.eval_script import CONDA


def recognises(row: Row, columns: Mapping[str, Any]) -> bool:
    return bool(row.install_config and row.install_config.test_cmd) and not row.has_own_command


def completed(row: Row, columns: Mapping[str, Any], *, has_recipe: bool) -> Row:
    config = row.install_config
    assert config
    command = with_test_files("\n".join(config.test_cmd), row, modules=row.repo == "django/django")
    row = with_defaults(row, parser=config.log_parser, rule="rebench")
    return with_script(row, [command], [*CONDA, *config.eval_commands, *config.install])
