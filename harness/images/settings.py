"""Where images come from, and how much room they may take."""

import re
from pathlib import Path

from pydantic import BaseModel, ByteSize, ConfigDict, Field, field_validator

from harness.images.build_settings import BuildSettings
from harness.images.lock import Pin
from harness.images.reference import fill, is_reference

_SMALLEST_BUDGET = 10_000


class ImageSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    mirror: str | None = None
    """A registry, with an optional path, that serves Docker Hub's images."""
    template: str | None = None
    """The image's name for every task that is not built, with {id} or {instance_id} in it."""
    lock: Path | None = None
    pins: dict[str, Pin] = {}
    """By name, the images that a workspace has used. A `lock` takes their place."""
    disk_budget: ByteSize | None = None
    pull_workers: int = Field(3, ge=1, le=32)
    pull_attempts: int = Field(8, ge=1, le=100)
    backoff_seconds: float = Field(1, gt=0, le=60)
    """The first wait between attempts. Each is twice the last, up to a minute."""
    build: BuildSettings = Field(default_factory=BuildSettings)

    @field_validator("mirror")
    @classmethod
    def _is_a_registry(cls, given: str | None) -> str | None:
        if not given:
            return None
        mirror = re.sub("^https?://", "", given.strip().lower()).rstrip("/")
        host = mirror.partition("/")[0]
        # Engines take any other first part for the name of an account on Docker Hub.
        if not (is_reference(f"{mirror}/image") and (host == "localhost" or "." in host or ":" in host)):
            raise ValueError("give a host with a dot or a port in it, such as mirror.example.com/hub")
        return mirror

    @field_validator("template")
    @classmethod
    def _makes_names(cls, given: str | None) -> str | None:
        if not given:
            return None
        template = given.strip()
        if fill(template, "a") == template or not is_reference(fill(template, "a__b-1")):
            raise ValueError("give an image name with {id} or {instance_id} in it, such as example.com/swe/{id}:latest")
        return template

    @field_validator("disk_budget")
    @classmethod
    def _has_a_unit(cls, budget: ByteSize | None) -> ByteSize | None:
        if budget is not None and budget < _SMALLEST_BUDGET:
            raise ValueError("give a size with its unit, such as 60GB")
        return budget
