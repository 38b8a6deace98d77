"""Where images come from, and how much room they may take."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic.types import ByteSize

_SMALLEST_BUDGET = 1000


class ImageSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    mirror: str | None = None
    """A registry, with an optional path, that serves Docker Hub's images."""
    template: str | None = None
    """The image's name for every task that is not built, with {id} or {instance_id} in it."""
    lock: Path | None = None
    disk_budget: ByteSize | None = None
    pull_workers: int = Field(3, ge=1, le=32)

    @field_validator("disk_budget")
    @classmethod
    def _has_a_unit(cls, budget: ByteSize | None) -> ByteSize | None:
        if budget is not None and budget < _SMALLEST_BUDGET:
            raise ValueError("give a size with its unit, such as 60GB")
        return budget
