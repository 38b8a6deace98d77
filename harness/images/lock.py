"""The file that pins each image name to a content."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError, model_validator

from harness.errors import InputError, first_problem
from harness.files import read_text, write_json
from harness.images.reference import DIGEST

_MAX_BYTES = 2**27
_Digest = Annotated[str, StringConstraints(strip_whitespace=True, pattern=f"^{DIGEST}$")]


class Pin(BaseModel):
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


class _LockFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1]
    images: dict[str, Pin]


def read_lock(path: Path) -> dict[str, Pin]:
    try:
        return _LockFile.model_validate_json(read_text(path, _MAX_BYTES)).images
    except ValidationError as error:
        raise InputError(f"{path}: not an image lock: {first_problem(error)}") from error


def write_lock(path: Path, pins: dict[str, Pin]) -> None:
    write_json(path, _LockFile(format_version=1, images=dict(sorted(pins.items()))).model_dump(exclude_none=True))
