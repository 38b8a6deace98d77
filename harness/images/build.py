"""Builds a task's image from its recipe: base, environment and task, each only if it is missing."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from filelock import FileLock, Timeout

from harness.errors import InfraError, InputError
from harness.files import digest
from harness.images.build_settings import BuildSettings
from harness.images.debian import debian_image
from harness.images.dockerfile import build_dockerfile, dockerfile_image_name
from harness.images.layer import BuildFailed, Layer, build_layer
from harness.sandbox.engine import Engine
from harness.sandbox.faults import engine_call
from harness.tasks.recipe import Environment, Recipe
from harness.tasks.task import Task

__all__ = ["BuildFailed", "BuildSettings", "build_environment", "build_image", "emulation_warning", "image_name"]

Say = Callable[[str], None]
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i686": "386"}
_ATTEMPTS = 2
_failures: WeakKeyDictionary[Engine, dict[str, list[str]]] = WeakKeyDictionary()


def image_name(task: Task) -> str:
    """A hash of all that goes into the image. Builds and fetches nothing."""
    recipe = _recipe(task)
    if recipe.dockerfile:
        return dockerfile_image_name(recipe.dockerfile)
    return (_task_layer(task, recipe) if recipe.source else _environment_layer(recipe.environment)).name


def build_image(engine: Engine, task: Task, settings: BuildSettings, say: Say = lambda _: None) -> str:
    """The name of the task's image, built if it is missing. Threads and processes wait for one another's layers."""
    recipe, name = _recipe(task), image_name(task)
    if not (recipe.dockerfile or recipe.source):
        return build_environment(engine, recipe.environment, settings, say)

    def build() -> None:
        if recipe.dockerfile:
            say(f"Building {task.instance_id} from its Dockerfile")
            build_dockerfile(engine, recipe.dockerfile, name, settings, say)
            return
        # GitPython is slow to import, and most runs build nothing.
        from harness.images.mirror import export_history

        parent = build_environment(engine, recipe.environment, settings, say)
        say(f"Building {task.instance_id}")
        history = partial(export_history, recipe.source, task.base_commit)
        build_layer(engine, _task_layer(task, recipe), parent, settings, history)

    return _once(engine, name, build)


def build_environment(
    engine: Engine, environment: Environment, settings: BuildSettings, say: Say = lambda _: None
) -> str:
    """The name of the image that tasks of this environment start from, built if it is missing."""
    base, layer = Layer("base"), _environment_layer(environment)

    def build_base() -> None:
        parent = debian_image(engine, settings, say)
        say("Building the base image")
        build_layer(engine, base, parent, settings)

    def build() -> None:
        parent = _once(engine, base.name, build_base)
        say("Building the environment" + (f" (Python {environment.python})" if environment.python else ""))
        build_layer(engine, layer, parent, settings)

    return _once(engine, layer.name, build)


def emulation_warning(engine: Engine, image: str) -> str | None:
    """What to tell the user if an image that is here was made for another processor."""
    with engine_call(f"inspect {image}"):
        made_for = engine.api.inspect_image(image).get("Architecture")
    made_for, host = (_ARCHITECTURES.get(name, name) for name in (made_for, engine.info["Architecture"]))
    if not made_for or made_for == host:
        return None
    return (
        f"{image} is for {made_for} and this engine is {host}, so it runs emulated, if at all: "
        f"tests are slower and may time out. An image built here from a recipe is {host}"
    )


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
    """`set -e` alone lets a failure on the left of `&&` pass."""
    return _lines(f"{command}\n(exit $?)" for command in commands)


def _once(engine: Engine, name: str, build: Callable[[], None]) -> str:
    if engine.image_id(name):
        return name
    # Not in the cache folder: runs with caches of their own still share the engine.
    lock = FileLock(Path(tempfile.gettempdir(), f"swe-harness-{os.getuid()}", f"{digest(name)[:20]}.lock"))
    while not engine.closed.is_set():
        try:
            lock.acquire(timeout=1)
        except Timeout:
            continue
        try:
            if not engine.image_id(name):
                _attempt(engine, name, build)
            return name
        finally:
            lock.release()
    raise InfraError("the run is stopping")


def _attempt(engine: Engine, name: str, build: Callable[[], None]) -> None:
    """A download may fail once. A broken environment is not built again for each of its tasks."""
    failures = _failures.setdefault(engine, {}).setdefault(name, [])
    if len(failures) >= _ATTEMPTS:
        raise BuildFailed(failures[-1])
    try:
        build()
    except BuildFailed as error:
        failures.append(str(error))
        raise
