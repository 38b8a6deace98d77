"""Flags that several commands share."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harness.errors import InputError, first_problem

if TYPE_CHECKING:
    from harness.grading.settings import GradingSettings
    from harness.images.settings import ImageSettings
    from harness.tasks.task import TaskSet

Command = Callable[..., None]
Set = Annotated[
    str,
    typer.Option("--set", metavar="SET", help="demo, verified, lite, full, multilingual, a Hugging Face id or a file."),
]
Ids = Annotated[str | None, typer.Option(metavar="ID,...", help="Only these tasks.")]
Workers = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=1024, help="Trials at once on a machine. Default: by cores and memory."),
]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")]
Shard = Annotated[str | None, typer.Option(metavar="I/N", help="Only the I-th of N parts, for `harness merge`.")]
Strict = Annotated[
    bool,
    typer.Option("--strict/--leaderboard", help="Score by what the tests really did, or by the official rule alone."),
]
Out = Annotated[
    Path | None,
    typer.Option(
        metavar="RUN",
        help="The same run there is resumed, and another moved aside. Default: in runs/.",
    ),
]


def shard_numbers(shard: str | None) -> tuple[int, int] | None:
    if shard is None:
        return None
    if not (parts := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", shard)):
        raise InputError("--shard takes I/N, such as 1/4")
    return int(parts[1]), int(parts[2])


def id_list(ids: str | None) -> list[str] | None:
    if ids is None:
        return None
    if not (listed := ids.replace(",", " ").split()):
        raise InputError("--ids names no task")
    return listed


def chosen_set(spec: str, ids: str | None) -> "TaskSet":
    from harness.tasks.sets import load_set

    return load_set(spec, ids=id_list(ids))


def flags_as(name: str | None, make: Callable[..., object]) -> Callable[[Command], Command]:
    """A decorator for under `@app.command()`. It shows the keyword-only parameter `name` as the flags of `make`."""
    flags = inspect.signature(make).parameters

    def decorate(command: Command) -> Command:
        own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != name]
        parameters = [*own, *flags.values()]

        @wraps(command)
        def with_flags(**given: Any) -> None:
            made = make(**{flag: given.pop(flag) for flag in flags})
            command(**given, **({name: made} if name else {}))

        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_flags

    return decorate


# JOINED The flags of every command that runs tests.

_FLAGS = {
    "memory_mb": "memory",
    "disk_mb": "disk",
    "output_mb": "max-output",
    "test_seconds": "timeout",
    "install_seconds": "install-timeout",
}


def _grading_settings(
    *,
    strict: Strict = True,
    network: Annotated[
        str,
        typer.Option(
            metavar="WHEN",
            help="auto (only the hosts that a task names), never, or always (the engine's whole network).",
        ),
    ] = "auto",
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="For the tests. Default: 1800.")] = None,
    install_timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For the install. Default: 1800.")
    ] = None,
    cpus: Annotated[float | None, typer.Option(metavar="N", help="For each container. Default: 4.")] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="For each container. Default: 16GiB.")] = None,
    processes: Annotated[int | None, typer.Option(metavar="N", help="For each container. Default: 4096.")] = None,
    disk: Annotated[str | None, typer.Option(metavar="SIZE", help="Written by each container. Default: 20GiB.")] = None,
    max_output: Annotated[str | None, typer.Option(metavar="SIZE", help="Kept of a log. Default: 64MiB.")] = None,
    warm: Annotated[bool, typer.Option(help="Keep each image's bytecode in a layer of its own.")] = True,
) -> "GradingSettings":
    from pydantic import ValidationError

    from harness.grading.settings import GradingSettings

    limits = {
        "test_seconds": timeout,
        "install_seconds": install_timeout,
        "cpus": cpus,
        "memory_mb": _mebibytes("--memory", memory),
        "processes": processes,
        "disk_mb": _mebibytes("--disk", disk),
        "output_mb": _mebibytes("--max-output", max_output),
    }
    given = {name: value for name, value in limits.items() if value is not None}
    try:
        return GradingSettings.model_validate(
            {"limits": given, "network": network.lower(), "strict": strict, "warm": warm}
        )
    except ValidationError as error:
        field, _, problem = first_problem(error).removeprefix("limits.").partition(": ")
        raise InputError(f"--{_FLAGS.get(field, field)}: {problem}") from error


def _mebibytes(flag: str, size: str | None) -> int | None:
    from pydantic import ByteSize, TypeAdapter, ValidationError

    if size is None:
        return None
    try:
        if mebibytes := round(TypeAdapter(ByteSize).validate_python(size) / 2**20):
            return mebibytes
    except ValidationError:
        pass
    raise InputError(f"{flag}: give a size with its unit, such as 512MiB or 8GiB")


grading_options = flags_as("grading", _grading_settings)


# JOINED The flags of every command that needs images.


def _flag(name: str, metavar: str, meaning: str) -> Any:
    variable = "HARNESS_" + name.removeprefix("--").replace("-", "_").upper()
    return typer.Option(name, metavar=metavar, help=meaning, envvar=variable)


def _image_settings(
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


image_options = flags_as("images", _image_settings)
