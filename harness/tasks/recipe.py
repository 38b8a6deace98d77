"""How to build a task's image, as data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from harness.documents import matching, read_fields, validating
from harness.errors import InputError


def _quoted(version: Any) -> Any:
    if isinstance(version, int | float):
        raise ValueError('write the version in quotes, since as a number "3.10" is 3.1')
    return version.strip() if isinstance(version, str) else version


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Text = Annotated[str, matching(r"[^\0\ud800-\udfff]*", "plain text")]
Lines = Annotated[tuple[Text, ...], BeforeValidator(_listed)]
Package = Annotated[str, matching(r"[a-z0-9][a-zA-Z0-9+.:=~*/-]*", "one Debian package")]
Version = Annotated[str, BeforeValidator(_quoted), matching(r"[23]\.\d+(\.\d+)?", 'a version such as "3.11"')]


class Environment(BaseModel):
    """What is installed for a task. All but `install` makes one image, which tasks that ask the same share."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    system_packages: Annotated[tuple[Package, ...], BeforeValidator(_listed)] = ()
    python: Version | None = None
    pip_packages: Lines = ()
    """Each is a line of a requirements file."""
    variables: dict[Annotated[str, matching(r"[A-Za-z_]\w*", "a variable's name")], Text] = {}
    setup: Lines = ()
    """Commands that run after the packages are installed, without the repository."""
    install: Lines = ()
    """Commands that run in the repository at base_commit."""

    @model_validator(mode="after")
    def _pip_needs_python(self) -> Self:
        if self.pip_packages and not self.python:
            raise ValueError('pip_packages needs a Python version, such as python = "3.11"')
        return self


class OwnEnvironment(Environment):
    """One that comes with the harness. No set can make one, so its build may have the host's network."""


class Recipe(BaseModel):
    """Either a Dockerfile, or an environment and a repository."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    dockerfile: Path | None = None
    """A task repo's own Dockerfile. Its folder is the build context."""
    environment: Environment = Environment()
    source: str = ""
    """What git fetches from: a URL, or the absolute path of a repository or a bundle. With none, the
    image is the environment alone."""


def load_environment(path: Path) -> Environment:
    return environment_from(read_fields(path, 2**20, suffix=".toml"), str(path))


def environment_from(fields: Mapping[str, Any], where: str) -> Environment:
    """The environment that these keys describe, in any letter case. An InputError starts with `where`."""
    # Parquet gives every row each key that any row has, with a null.
    given = {str(key).lower(): without_nulls(value) for key, value in without_nulls(fields).items()}
    if len(given) < len(without_nulls(fields)):
        raise InputError(f"{where}: a key is given twice, in different letter case")
    with validating(where):
        return Environment.model_validate(given)


def without_nulls(value: Any) -> Any:
    return {key: item for key, item in value.items() if item is not None} if isinstance(value, Mapping) else value
