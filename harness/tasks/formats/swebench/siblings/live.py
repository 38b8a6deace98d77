"""SWE-bench-Live: a row has its own commands, to rebuild, to test and to print the results."""

from collections.abc import Mapping
from typing import Any

from harness.tasks.formats.facts import facts, image_name
from harness.tasks.formats.swebench.columns import Row
from harness.tasks.formats.swebench.commands import PLAIN_SHELL, with_defaults, with_script


def recognises(row: Row, columns: Mapping[str, Any]) -> bool:
    return bool(row.test_cmds) and not row.has_own_command


def completed(row: Row, columns: Mapping[str, Any], *, has_recipe: bool) -> Row:
    image = "" if has_recipe else image_name(facts().images.live, row.instance_id)
    row = with_defaults(row, image=image, rule="live")
    return with_script(row, [*row.test_cmds, *row.print_cmds], [PLAIN_SHELL], row.rebuild_cmds)
