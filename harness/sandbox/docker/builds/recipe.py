"""Builds a task's image from its recipe: base, environment and task, each only if it is missing."""

import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from harness.errors import InfraError, InputError
from harness.files import digest
from harness.sandbox.docker.builds.debian import debian_image
from harness.sandbox.docker.builds.dockerfile import build_dockerfile, dockerfile_image_name
from harness.sandbox.docker.builds.layer import Layer, build_layer
from harness.sandbox.docker.engine import Engine
from harness.sandbox.protocol import BuildFailed
from harness.sandbox.settings import BuildSettings
from harness.tasks.recipe import Environment, Recipe
from harness.tasks.task import Task

_log = logging.getLogger(__name__)

_ATTEMPTS = 2


def built_image_name(task: Task) -> str:
    """The name of the task's image: a hash of all that goes into it. Builds and fetches nothing."""
    recipe = _recipe(task)
    if recipe.dockerfile:
        return dockerfile_image_name(recipe.dockerfile)
    if recipe.source:
        return _task_layer(task, recipe).name
    return _environment_layer(recipe.environment).name


def build_image(engine: Engine, task: Task, settings: BuildSettings) -> str:
    """The name of the task's image, built if it is missing."""
    recipe, name = _recipe(task), built_image_name(task)
    if not (recipe.dockerfile or recipe.source):
        return build_environment(engine, recipe.environment, settings)

    def build() -> None:
        if recipe.dockerfile:
            _log.info(f"Building {task.instance_id} from its Dockerfile")
            build_dockerfile(engine, recipe.dockerfile, name, settings)
            return
        # GitPython is slow to import, and most runs build nothing.
        from harness.sandbox.docker.builds.history import export_history

        parent = build_environment(engine, recipe.environment, settings)
        _log.info(f"Building {task.instance_id}")
        history = partial(export_history, recipe.source, task.base_commit)
        build_layer(engine, _task_layer(task, recipe), parent, settings, history)

    return _build_once(engine, name, build)


def build_environment(engine: Engine, environment: Environment, settings: BuildSettings) -> str:
    """The name of the image that tasks of this environment start from, built if it is missing."""
    base, layer = Layer("base"), _environment_layer(environment)

    def build_base() -> None:
        parent = debian_image(engine, settings)
        _log.info("Building the base image")
        build_layer(engine, base, parent, settings)

    def build() -> None:
        parent = _build_once(engine, base.name, build_base)
        _log.info("Building the environment" + (f" (Python {environment.python})" if environment.python else ""))
        build_layer(engine, layer, parent, settings)

    return _build_once(engine, layer.name, build)


def _recipe(task: Task) -> Recipe:
    if not task.recipe:
        raise InputError(f"{task.instance_id}: no recipe to build from (`environment` or `dockerfile`)")
    return task.recipe


def _environment_layer(environment: Environment) -> Layer:
    files = {
        "system-packages.txt": _lines(sorted(set(environment.system_packages))),
        "python-version.txt": environment.python or "",
        "requirements.txt": _lines(sorted(set(environment.pip_packages))),
        "setup.sh": _script(environment.setup),
    }
    return Layer("environment", Layer("base"), files, environment.variables)


def _task_layer(task: Task, recipe: Recipe) -> Layer:
    # A full hash names the same history wherever it is fetched from.
    is_hash = re.fullmatch(r"[0-9a-f]{40}", task.base_commit)
    return Layer(
        "task",
        _environment_layer(recipe.environment),
        {"install.sh": _script(recipe.environment.install)},
        workdir=task.workdir,
        revision=task.base_commit if is_hash else f"{task.base_commit} {recipe.source}",
    )


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _script(commands: Iterable[str]) -> str:
    """A script that stops at the first failed command. `set -e` alone lets a failure on the left of `&&` pass."""
    return _lines(f"{command}\n(exit $?)" for command in commands)


def _build_once(engine: Engine, name: str, build: Callable[[], None]) -> str:
    """Builds the image if it is missing, under a lock that threads and processes share. Gives its name."""
    if engine.image_id(name):
        return name
    # Not in the cache folder: runs with caches of their own still share the engine.
    lock = FileLock(Path(tempfile.gettempdir(), f"swe-harness-{os.getuid()}", f"{digest(name)[:20]}.lock"))
    while not engine.cancellation.closed.is_set():
        with suppress(Timeout), lock.acquire(timeout=1):
            if not engine.image_id(name):
                _attempt(build, engine.build_failures[name])
            return name
    raise InfraError("the run is stopping")


def _attempt(build: Callable[[], None], failures: list[str]) -> None:
    """Builds, unless that has failed too often: a download may fail once, but a broken recipe does for every task."""
    if len(failures) >= _ATTEMPTS:
        raise BuildFailed(failures[-1])
    try:
        build()
    except BuildFailed as error:
        failures.append(str(error))
        raise
