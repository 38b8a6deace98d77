"""The table of sibling sets. To add one, write a module with these two functions, and list it here."""

from collections.abc import Mapping
from typing import Any, Protocol

from harness.tasks.formats.swebench.columns import Row
from harness.tasks.formats.swebench.siblings import gym, live, pro, rebench, rebench_v2, smith


class Sibling(Protocol):
    def recognises(self, row: Row, columns: Mapping[str, Any]) -> bool:
        """Whether the row is of this set. `columns` are all that it has."""

    def completed(self, row: Row, columns: Mapping[str, Any], *, has_recipe: bool) -> Row:
        """The row with a script, a parser, an image, a workdir and a rule. Raises InputError."""


SIBLINGS: tuple[Sibling, ...] = (smith, pro, live, rebench_v2, rebench, gym)
"""The first that recognises a row reads it. Only its repository tells a row of SWE-Gym, so that comes last."""
