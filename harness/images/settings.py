"""Where images come from and how much room they may take, and the lock file that pins each name to a content."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ByteSize, ConfigDict, Field, StringConstraints, field_validator, model_validator

from harness.documents import validating
from harness.files import read_text, write_json
from harness.images.reference import DIGEST, fill, is_host, is_reference
from harness.sandbox.settings import BuildSettings
from harness.tasks.formats.facts import facts

_MAX_LOCK_BYTES = 2**27
_SMALLEST_BUDGET = 10_000
_Digest = Annotated[str, StringConstraints(strip_whitespace=True, pattern=f"^{DIGEST}$")]


class Pin(BaseModel):
    """The exact image that a name stands for."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    digest: _Digest | None = None
    """Of the manifest in the registry. An image that never was in one has none."""
    id: _Digest | None = None
    """The engine's id, if the image was here when it was pinned."""

    @model_validator(mode="after")
    def _pins_something(self) -> Self:
        if not (self.digest or self.id):
            raise ValueError("needs a digest or an id")
        return self


class ImageSettings(BaseModel):
    """Where images come from and how many are kept, as the image flags say."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    mirror: str | None = None
    """A registry, with an optional path, that serves Docker Hub's images."""
    template: str | None = None
    """The image's name for every task that is not built, with {id} or {instance_id} in it. Or "epoch"."""
    lock: Path | None = None
    """A file that `harness images lock` wrote."""
    pins: dict[str, Pin] = {}
    """By name, the images that a workspace has used. A `lock` takes their place."""
    disk_budget: ByteSize | None = None
    """The most that fetched images and warm layers may take, such as "60GB"."""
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
        if not (is_reference(f"{mirror}/image") and is_host(host)):
            raise ValueError("give a host with a dot or a port in it, such as mirror.example.com/hub")
        return mirror

    @field_validator("template")
    @classmethod
    def _makes_names(cls, given: str | None) -> str | None:
        if not given:
            return None
        template = given.strip()
        if template.lower() == "epoch":
            return facts().images.epoch
        if fill(template, "a") == template or not is_reference(fill(template, "a__b-1")):
            raise ValueError("give epoch, or a name with {id} or {instance_id} in it, such as example.com/{id}:latest")
        return template

    @field_validator("disk_budget")
    @classmethod
    def _has_a_unit(cls, budget: ByteSize | None) -> ByteSize | None:
        if budget is not None and budget < _SMALLEST_BUDGET:
            raise ValueError("give a size with its unit, such as 60GB")
        return budget


class _LockFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1]
    images: dict[str, Pin]


def read_lock(path: Path) -> dict[str, Pin]:
    with validating(f"{path}: not an image lock"):
        return _LockFile.model_validate_json(read_text(path, _MAX_LOCK_BYTES)).images


def write_lock(path: Path, pins: dict[str, Pin]) -> None:
    write_json(path, _LockFile(format_version=1, images=dict(sorted(pins.items()))).model_dump(exclude_none=True))
