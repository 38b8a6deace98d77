"""The recipe in a row's columns: a Dockerfile, an environment of ours, or SWE-rebench's `install_config`."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness.documents import validating
from harness.errors import InputError
from harness.tasks.recipe import Environment, Lines, Recipe, environment_from, load_environment, without_nulls
from harness.tasks.records import is_missing

_URL = re.compile(r"(https?|ssh|git|file)://[^\s-]\S*|\w[\w.-]*@\w[\w.-]*:\S+", re.ASCII)
_IMAGE_COLUMNS = ("image", "docker_image", "image_name")
_GITHUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+", re.ASCII)


def recipe_from_row(row: Mapping[str, Any], folder: Path) -> Recipe | None:
    """The recipe that a row carries, if any. Relative paths start at `folder`."""
    row = {str(key).lower(): value for key, value in row.items() if not is_missing(value)}
    if dockerfile := _text(row, "dockerfile"):
        return Recipe(dockerfile=folder / dockerfile)
    environment = _environment_of(row, folder)
    return Recipe(environment=environment, source=_source(row, folder)) if environment else None


def _environment_of(row: Mapping[str, Any], folder: Path) -> Environment | None:
    if isinstance(row.get("environment"), Mapping):
        return environment_from(row["environment"], "environment")
    name = _text(row, "environment")
    # SWE-rebench has a column of this name too, which holds the text of a conda export.
    if name and "\n" not in name:
        return load_environment(folder / name)
    # The row's test lists were recorded in the image that it names, which a rebuild can only approximate.
    if any(map(row.get, _IMAGE_COLUMNS)):
        return None
    config = _install_config(row)
    return _from_install_config(config) if config.get("python") else None


def _text(row: Mapping[str, Any], column: str) -> str:
    value = row.get(column, "")
    if not isinstance(value, str) or "\0" in value:
        raise InputError(f"{column}: expected text, found {str(value)[:40]!r}")
    return value.strip()


def _source(row: Mapping[str, Any], folder: Path) -> str:
    if url := _text(row, "repo_url"):
        return url if _URL.fullmatch(url) else os.path.normpath(folder.absolute() / os.path.expanduser(url))  # noqa: PTH111
    if _GITHUB_NAME.fullmatch(repo := _text(row, "repo")):
        return f"https://github.com/{repo}.git"
    raise InputError("no repository to build from: add `repo_url` (a URL or a path), or `repo` as GitHub's owner/name")


def _install_config(row: Mapping[str, Any]) -> Mapping[str, Any]:
    config = row.get("install_config") or {}
    try:
        config = json.loads(config) if isinstance(config, str) else config
    except (ValueError, RecursionError) as error:
        raise InputError(f"install_config: not valid JSON: {error}") from error
    if not isinstance(config, Mapping):
        raise InputError("install_config: expected an object")
    return config


class _RebenchInstall(BaseModel):
    packages: str = ""
    pip_packages: Lines = ()
    reqs_path: Lines = ()
    pre_install: Lines = ()
    install: Lines = ()
    env_vars: dict[str, str | None] = {}


def _from_install_config(fields: Mapping[str, Any]) -> Environment:
    with validating("install_config"):
        config = _RebenchInstall.model_validate(without_nulls(fields))
    named, from_files = config.packages.split(), []
    if config.packages.endswith(".txt"):
        named, from_files = [], [f"pip install -r {shlex.quote(path)}" for path in config.reqs_path or named]
    elif config.packages.endswith((".yml", ".yaml")):
        # The rest of the set must still load.
        named, from_files = [], ["echo 'A conda environment file cannot be built: write a TOML environment'; false"]
    update = ["apt-get update"] if any("apt" in command for command in config.pre_install) else []
    environment = {
        "python": fields["python"],
        # Such rows were written for an image that has a compiler.
        "system_packages": ["build-essential"],
        # conda pins a version with one equals sign.
        "pip_packages": [
            *(re.sub(r"^([\w.-]+)=([\d.]+)$", r"\1==\2.*", name.strip("'\"")) for name in named),
            *(name.strip("'\"") for line in config.pip_packages for name in line.split()),
        ],
        "variables": config.env_vars,
        "install": [*update, *config.pre_install, *from_files, *config.install],
    }
    return environment_from(environment, "install_config")


def recipe_to_row(recipe: Recipe) -> dict[str, Any]:
    """The columns from which `recipe_from_row` reads the same recipe, ready for `json.dumps`."""
    if recipe.dockerfile:
        return {"dockerfile": str(recipe.dockerfile)}
    environment = recipe.environment.model_dump(mode="json", exclude_defaults=True)
    return {"environment": {"format_version": 1, **environment}, "repo_url": recipe.source}
