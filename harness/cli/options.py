"""The flags that commands share, and what makes a command of a function."""

import inspect
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer import Argument, Option

from harness.cli.process import show_record
from harness.errors import Exit, InputError, first_problem
from harness.logs import sending_to

if TYPE_CHECKING:
    from harness.grading.settings import GradingSettings
    from harness.images.settings import ImageSettings
    from harness.tasks.task import TaskSet

T = TypeVar("T")
Set = Annotated[
    str,
    Option(
        "--set",
        metavar="SET",
        help="demo, verified, lite, full, multilingual, pro, smith, gym, rebench, rebench-v2, live, a hub id, a file "
        "or a folder.",
    ),
]
Ids = Annotated[str | None, Option(metavar="ID,...", help="Only these tasks.")]
Workers = Annotated[
    int | None, Option(metavar="N", min=1, max=1024, help="Trials at once on a machine. Default: by cores and memory.")
]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster.")]
Shard = Annotated[str | None, Option(metavar="I/N", help="Only the I-th of N parts, for `harness merge`.")]
Cache = Annotated[bool, Option(help="Take the verdicts of patches that other runs have graded.")]
Strict = Annotated[
    bool, Option("--strict/--leaderboard", help="Score by what the tests really did, or by the official rule alone.")
]
StoredRun = Annotated[Path, Argument(metavar="RUN", help="A run folder, or a night of `harness bench`.")]
Results = Annotated[Path, Argument(metavar="RUN", help="A run folder, a night, or an iteration of skill-forge's.")]
NewRun = Annotated[Path, Option(metavar="RUN", help="The run folder to write.")]
ResumedRun = Annotated[
    Path | None,
    Option(metavar="RUN", help="The run folder. The same run is resumed, and another moved aside. Default: in runs/."),
]
ConfigFile = Annotated[
    Path | None, Option(metavar="FILE", help="JSON, YAML or TOML, with the thresholds. Default: a night's own.")
]
_Verbose = Annotated[bool, Option("--verbose", "-v", help="Print each step as it happens, as run.log has it.")]

_FLAG_OF_SETTING = {
    "memory_mb": "memory",
    "disk_mb": "disk",
    "output_mb": "max-output",
    "test_seconds": "timeout",
    "install_seconds": "install-timeout",
    "mirror": "registry-mirror",
    "template": "image-template",
}


def as_command(function: Callable[..., int]) -> Callable[..., None]:
    """Adapts a function for typer: spells out its flag groups, adds -v, and exits with the status that it returns.

    A parameter that is annotated with a function is a group: it stands for that function's flags, and gets its result.
    """
    groups: dict[str, Callable[..., object]] = {}
    flags: list[inspect.Parameter] = []
    for parameter in inspect.signature(function).parameters.values():
        marker = parameter.annotation.__metadata__[0]
        if inspect.isfunction(marker):
            groups[parameter.name] = marker
            flags += inspect.signature(marker).parameters.values()
        else:
            flags.append(parameter)
    flags.append(inspect.Parameter("verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_Verbose))

    @wraps(function)
    def command(*, verbose: bool, **given: Any) -> None:
        with sending_to(partial(show_record, verbose=verbose)):
            for name, make in groups.items():
                given[name] = make(**{flag: given.pop(flag) for flag in inspect.signature(make).parameters})
            raise typer.Exit(function(**given))

    command.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    command.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return command


def exit_status(*, incomplete: object) -> Exit:
    return Exit.INCOMPLETE if incomplete else Exit.DONE


def shard_numbers(shard: str | None) -> tuple[int, int] | None:
    if shard is None:
        return None
    parts = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", shard)
    if not parts:
        raise InputError("--shard takes I/N, such as 1/4")
    return int(parts[1]), int(parts[2])


def id_list(ids: str | None) -> list[str] | None:
    if ids is None:
        return None
    listed = ids.replace(",", " ").split()
    if not listed:
        raise InputError("--ids names no task")
    return listed


def chosen_set(spec: str, ids: str | None) -> "TaskSet":
    from harness.tasks.sets import load_set

    return load_set(spec, ids=id_list(ids))


def _grading_settings(
    *,
    strict: Strict = True,
    network: Annotated[
        str,
        Option(metavar="WHEN", help="auto (only the hosts that a task names), never, or always (the engine's own)."),
    ] = "auto",
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="For the tests. Default: 1800.")] = None,
    install_timeout: Annotated[float | None, Option(metavar="SECONDS", help="For the install. Default: 1800.")] = None,
    cpus: Annotated[float | None, Option(metavar="N", help="For each container. Default: 4.")] = None,
    memory: Annotated[str | None, Option(metavar="SIZE", help="For each container. Default: 16GiB.")] = None,
    processes: Annotated[int | None, Option(metavar="N", help="For each container. Default: 4096.")] = None,
    disk: Annotated[str | None, Option(metavar="SIZE", help="Written by each container. Default: 20GiB.")] = None,
    max_output: Annotated[str | None, Option(metavar="SIZE", help="Kept of a log. Default: 64MiB.")] = None,
    warm: Annotated[
        bool | None,
        Option(help="Keep each image's bytecode in a layer of its own. By default, where that will pay back."),
    ] = None,
    pass_env: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Hand this variable to the Harbor tasks that ask for it. May be repeated."),
    ] = None,
) -> "GradingSettings":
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
    names = sorted({name for listed in pass_env or () for name in listed.replace(",", " ").split()})
    if any("=" in name for name in names):
        raise InputError("--pass-env takes a variable's name, and no value")
    return _settings(GradingSettings, limits=given, network=network.lower(), strict=strict, warm=warm, pass_env=names)


def _flag(name: str, metavar: str, meaning: str) -> Any:
    """A flag that a HARNESS_ variable of the same name can also set."""
    variable = "HARNESS_" + name.removeprefix("--").replace("-", "_").upper()
    return Option(name, metavar=metavar, help=meaning, envvar=variable)


def _image_settings(
    *,
    registry_mirror: Annotated[
        str | None, _flag("--registry-mirror", "HOST[/PATH]", "Pull Docker Hub's images from here.")
    ] = None,
    image_template: Annotated[
        str | None, _flag("--image-template", "NAME", "Name each task's image, with {id} or {instance_id}; or epoch.")
    ] = None,
    image_lock: Annotated[
        Path | None, _flag("--image-lock", "FILE", "Use the digests that `harness images lock` wrote.")
    ] = None,
    disk_budget: Annotated[
        str | None, _flag("--disk-budget", "SIZE", "Keep images and warm layers within this size, such as 60GB.")
    ] = None,
    pull_workers: Annotated[int, _flag("--pull-workers", "N", "Images pulled or built at once.")] = 3,
    pull_attempts: Annotated[int, _flag("--pull-attempts", "N", "Tries when a registry is busy.")] = 8,
    build_proxy: Annotated[str | None, _flag("--build-proxy", "URL", "For builds. Default: the host's.")] = None,
    build_network: Annotated[str | None, _flag("--build-network", "NAME", "For builds. Default: bridge.")] = None,
    ca_bundle: Annotated[Path | None, _flag("--ca-bundle", "FILE", "For builds. Default: the host's.")] = None,
) -> "ImageSettings":
    from harness.images.settings import ImageSettings

    build = {"proxy": build_proxy, "network": build_network, "ca_bundle": ca_bundle and ca_bundle.absolute()}
    return _settings(
        ImageSettings,
        mirror=registry_mirror,
        template=image_template,
        lock=image_lock and image_lock.absolute(),
        disk_budget=disk_budget,
        pull_workers=pull_workers,
        pull_attempts=pull_attempts,
        build={name: value for name, value in build.items() if value},
    )


def images_from_environment() -> "ImageSettings":
    """For a program that has none of the image flags: what their variables say."""
    given = {name: os.environ.get(f"HARNESS_{name.upper()}") for name in inspect.signature(_image_settings).parameters}
    paths = {name: Path(value) for name, value in given.items() if value and name in ("image_lock", "ca_bundle")}
    flags: dict[str, Any] = {name: value for name, value in given.items() if value} | paths
    return _image_settings(**flags)


Grading = Annotated["GradingSettings", _grading_settings]
Images = Annotated["ImageSettings", _image_settings]


def _settings(model: Callable[..., T], **fields: object) -> T:
    """Makes the settings, and reports a bad value by the name of its flag."""
    from pydantic import ValidationError

    try:
        return model(**fields)
    except ValidationError as error:
        field, _, problem = first_problem(error).removeprefix("limits.").partition(": ")
        flag = _FLAG_OF_SETTING.get(field, field.replace("_", "-"))
        raise InputError(f"--{flag}: {problem}") from error


def _mebibytes(flag: str, size: str | None) -> int | None:
    from pydantic import ByteSize, TypeAdapter, ValidationError

    if size is None:
        return None
    with suppress(ValidationError):
        if mebibytes := round(TypeAdapter(ByteSize).validate_python(size) / 2**20):
            return mebibytes
    raise InputError(f"{flag}: give a size with its unit, such as 512MiB or 8GiB")
