"""The flags of every command that runs tests."""

from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.options import Strict, flags_as
from harness.errors import InputError, first_problem

if TYPE_CHECKING:
    from harness.grading.settings import GradingSettings

_FLAGS = {
    "memory_mb": "memory",
    "disk_mb": "disk",
    "output_mb": "max-output",
    "test_seconds": "timeout",
    "install_seconds": "install-timeout",
}


def _settings(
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


grading_options = flags_as("grading", _settings)
