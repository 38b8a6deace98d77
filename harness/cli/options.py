"""Flags that several commands share."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harness.errors import InputError

if TYPE_CHECKING:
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


def flags_as(name: str, make: Callable[..., object]) -> Callable[[Command], Command]:
    """A decorator for under `@app.command()`. It shows the keyword-only parameter `name` as the flags of `make`."""
    flags = inspect.signature(make).parameters

    def decorate(command: Command) -> Command:
        own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != name]
        parameters = [*own, *flags.values()]

        @wraps(command)
        def with_flags(**given: Any) -> None:
            made = make(**{flag: given.pop(flag) for flag in flags})
            command(**given, **{name: made})

        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_flags

    return decorate
