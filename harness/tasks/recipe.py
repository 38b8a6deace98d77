"""How to build a task's image, as data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    dockerfile: Path | None = None
    """A task repo's own Dockerfile. Its folder is the build context."""


def recipe_from_row(row: Mapping[str, Any], folder: Path) -> Recipe | None:
    """The recipe that a row carries, if any. Relative paths start at `folder`."""
    return Recipe(dockerfile=folder / row["dockerfile"]) if row.get("dockerfile") else None
