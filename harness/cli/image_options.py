"""The flags of every command that needs images."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harness.cli.options import flags_as
from harness.errors import InputError, first_problem

if TYPE_CHECKING:
    from harness.images.settings import ImageSettings


def _flag(name: str, metavar: str, meaning: str) -> Any:
    variable = "HARNESS_" + name.removeprefix("--").replace("-", "_").upper()
    return typer.Option(name, metavar=metavar, help=meaning, envvar=variable)


def _settings(
    *,
    registry_mirror: Annotated[
        str | None, _flag("--registry-mirror", "HOST[/PATH]", "Pull Docker Hub's images from here.")
    ] = None,
    image_template: Annotated[
        str | None, _flag("--image-template", "NAME", "Name each task's image, with {id} or {instance_id}.")
    ] = None,
    image_lock: Annotated[
        Path | None, _flag("--image-lock", "FILE", "Use the digests that `harness images lock` wrote.")
    ] = None,
    disk_budget: Annotated[
        str | None, _flag("--disk-budget", "SIZE", "Keep the images that are pulled within this size, such as 60GB.")
    ] = None,
    pull_workers: Annotated[int, _flag("--pull-workers", "N", "Images pulled or built at once.")] = 3,
    pull_attempts: Annotated[int, _flag("--pull-attempts", "N", "Tries for an image whose registry is busy.")] = 8,
    build_proxy: Annotated[str | None, _flag("--build-proxy", "URL", "For builds. Default: the host's.")] = None,
    build_network: Annotated[str | None, _flag("--build-network", "NAME", "For builds. Default: bridge.")] = None,
    ca_bundle: Annotated[Path | None, _flag("--ca-bundle", "FILE", "For builds. Default: the host's.")] = None,
) -> "ImageSettings":
    from pydantic import ValidationError

    from harness.images.settings import ImageSettings

    build = {"proxy": build_proxy, "network": build_network, "ca_bundle": ca_bundle and ca_bundle.absolute()}
    given = {
        "mirror": registry_mirror,
        "template": image_template,
        "lock": image_lock and image_lock.absolute(),
        "disk_budget": disk_budget,
        "pull_workers": pull_workers,
        "pull_attempts": pull_attempts,
        "build": {name: value for name, value in build.items() if value},
    }
    try:
        return ImageSettings.model_validate(given)
    except ValidationError as error:
        field, _, problem = first_problem(error).partition(": ")
        flag = {"mirror": "registry-mirror", "template": "image-template"}.get(field, field.replace("_", "-"))
        raise InputError(f"--{flag}: {problem.removeprefix('Value error, ')}") from error


image_options = flags_as("images", _settings)
