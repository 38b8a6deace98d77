"""One of Harbor's task folders as a Task."""

import codecs
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from harness.documents import read_fields
from harness.errors import InputError, first_problem
from harness.files import read_text
from harness.tasks.formats.harbor.config import CONFIG_FILE, MAIN, EnvironmentTable, HealthCheckTable, TaskConfig
from harness.tasks.recipe import Recipe
from harness.tasks.records import checked_id
from harness.tasks.task import Task
from harness.tasks.verification.folder import TaskFolder
from harness.tasks.verification.reward import (
    Artifact,
    ByReward,
    HealthCheck,
    Hook,
    MachineSpec,
    Phase,
    SeparateVerifier,
)

INSTRUCTION_FILE = "instruction.md"
_TEST, _SOLVE, _DOCKERFILE, _COMPOSE = "tests/test.sh", "solution/solve.sh", "Dockerfile", "docker-compose.yaml"
_READ_ON_THE_HOST = (
    CONFIG_FILE, INSTRUCTION_FILE, _TEST, _SOLVE, "tests", "solution", "environment",
    *(f"{folder}/{name}" for folder in ("environment", "tests") for name in (_DOCKERFILE, _COMPOSE, ".dockerignore")),
)  # fmt: skip
_MAX_TEXT_BYTES = 2**24
# It marks the benchmark's text, so that it can be kept out of training data.
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->[ \t]*|#.*canary.*)(?:\n|\Z))*(?:[ \t]*\n)*", re.IGNORECASE)


def read_task(folder: Path, name: str) -> Task:
    """An InputError names the cause, but not the task."""
    folder = folder.resolve()
    if link := next((file for file in _READ_ON_THE_HOST if not _stays_inside(folder / file, folder)), None):
        raise InputError(f"{link} is a link out of the task, which could bring in any file of this machine")
    try:
        checked_id(name)
        config = TaskConfig.model_validate(read_fields(folder / CONFIG_FILE, 2**20))
    except ValidationError as error:
        raise InputError(f"{CONFIG_FILE}: {first_problem(error)}") from error
    except ValueError as error:
        raise InputError(str(error)) from error
    if needs := list(dict.fromkeys([*config.unsupported(), *_in_compose_files(folder, config)])):
        raise InputError(f"it needs {', '.join(needs)}, which swe-harness cannot give")
    image, dockerfile = config.environment.docker_image, folder / "environment" / _DOCKERFILE
    if not (image or dockerfile.is_file()):
        raise InputError("no environment/Dockerfile, and no docker_image")
    verification = _verification(folder, config)
    statement = read_text(folder / INSTRUCTION_FILE, _MAX_TEXT_BYTES).replace("\r\n", "\n")
    columns = dict(config.metadata)
    difficulty = columns.pop("difficulty", None)
    return Task(
        instance_id=name,
        base_commit="",
        problem_statement=_CANARY.sub("", statement),
        difficulty=difficulty if isinstance(difficulty, str) else None,
        verification=verification,
        patch=_solution_as_text(folder, verification),
        image=image,
        recipe=None if image else Recipe(dockerfile=dockerfile),
        needs_network=bool(verification.hosts),
        network_hosts=verification.hosts,
        columns=columns,
    )


def _stays_inside(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(folder)


def _in_compose_files(folder: Path, config: TaskConfig) -> Iterator[str]:
    for place in ("environment", "tests") if config.verifier.is_separate else ("environment",):
        if (folder / place / _COMPOSE).is_file():
            services = read_fields(folder / place / _COMPOSE, 2**20).get("services")
            is_alone = isinstance(services, dict) and services.keys() <= {MAIN}
            yield f"the settings in {place}/{_COMPOSE}" if is_alone else f"several containers ({place}/{_COMPOSE})"


def _verification(folder: Path, config: TaskConfig) -> ByReward:
    verifier, machine = config.verifier, _machine(config.environment, folder / "environment")
    separate = _separate_verifier(folder, config)
    if not (separate and separate.holds_the_tests) and not _script(folder, _TEST):
        raise InputError(f"no {_TEST}")
    verifier_hosts = verifier.hosts_or((separate.machine if separate else machine).hosts)
    return ByReward(
        machine=machine,
        agent=Phase(
            seconds=config.agent.timeout_sec, user=config.agent.user, hosts=config.agent.hosts_or(machine.hosts)
        ),
        verifier=Phase(seconds=verifier.timeout_sec, user=verifier.user, env=verifier.env, hosts=verifier_hosts),
        tests=TaskFolder.of(folder / "tests") if (folder / "tests").is_dir() else None,
        solution=TaskFolder.of(folder / "solution") if _script(folder, _SOLVE) else None,
        solution_env=config.solution.env,
        collect=tuple(Hook(command=one.command, seconds=one.timeout_sec, user=one.user) for one in verifier.collect),
        artifacts=tuple(Artifact(path=one.source, exclude=one.exclude) for one in config.artifacts),
        separate=separate,
    )


def _machine(table: EnvironmentTable, folder: Path) -> MachineSpec:
    has_loose_files = folder.is_dir() and any(folder.iterdir()) and not (folder / _DOCKERFILE).exists()
    return MachineSpec(
        workdir=table.workdir,
        env=table.env,
        hosts=table.hosts,
        cpus=table.cpus,
        memory_mb=table.memory_mb,
        disk_mb=table.storage_mb,
        files=TaskFolder.of(folder) if has_loose_files else None,
        health_check=_health_check(table.healthcheck) if table.healthcheck else None,
    )


def _health_check(table: HealthCheckTable) -> HealthCheck:
    return HealthCheck(
        command=table.command,
        seconds=table.timeout_sec,
        interval_seconds=table.interval_sec,
        grace_seconds=table.start_period_sec,
        retries=table.retries,
    )


def _separate_verifier(folder: Path, config: TaskConfig) -> SeparateVerifier | None:
    """Its image is its own `docker_image`, else that of tests/Dockerfile, else the agent's."""
    if not config.verifier.is_separate:
        return None
    own, dockerfile = config.verifier.environment, folder / "tests" / _DOCKERFILE
    table = own or config.environment
    if own and own.docker_image:
        return SeparateVerifier(machine=_machine(table, folder / "tests"), image=own.docker_image)
    if dockerfile.is_file():
        return SeparateVerifier(machine=_machine(table, folder / "tests"), recipe=Recipe(dockerfile=dockerfile))
    return SeparateVerifier(machine=_machine(table, folder / "environment"))


def _script(folder: Path, name: str) -> bytes:
    """Empty if there is none."""
    if not (folder / name).is_file():
        return b""
    with (folder / name).open("rb") as file:
        start = file.read(_MAX_TEXT_BYTES)
    if start.partition(b"\n")[0].endswith(b"\r"):
        raise InputError(f"{name} has CRLF line ends, which bash cannot run. Check out with core.autocrlf=false")
    return start.removeprefix(codecs.BOM_UTF8).strip()


def _solution_as_text(folder: Path, verification: ByReward) -> str:
    """What stands for the gold patch. The hash keeps an answer from calling up a solution that it has never seen."""
    if not verification.solution:
        return ""
    return f"# {_SOLVE}, of {verification.solution.content}\n{_script(folder, _SOLVE).decode(errors='replace')}\n"
