"""Builds an image from its recipe: Debian, base, environment and task, each only if it is missing."""

import os
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

from harness.errors import InfraError, InputError
from harness.files import digest
from harness.logs import Logger
from harness.sandbox.cancellation import Cancellation
from harness.sandbox.host.locks import making
from harness.sandbox.protocol import BuildFailed
from harness.sandbox.recipes.layer import BASE, AddInputs, Layer, environment_layer, last_lines, task_layer
from harness.sandbox.recipes.network import host_proxy_variables
from harness.sandbox.settings import BuildSettings
from harness.tasks.recipe import Environment, Recipe
from harness.tasks.task import Task

_log = Logger(__name__)

_ATTEMPTS = 2
_BOOTSTRAP_OPTIONS = [
    "--variant=apt",
    "--include=git,patch,ca-certificates",
    "--dpkgopt=force-unsafe-io",
    *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "info", "locale", "man")),
    "--dpkgopt=path-include=/usr/share/doc/*/copyright",
    '--aptopt=Acquire::Languages "none"',
    # mmdebstrap copies these two from the host.
    '--customize-hook=rm -f "$1/etc/resolv.conf" "$1/etc/hostname"',
    "bookworm",
]
_OFFICIAL_DEBIAN = "docker.io/library/debian:bookworm-slim"
_OWN_DEBIAN = f"swe-harness/debian:{digest(_BOOTSTRAP_OPTIONS)[:20]}"


class RecipeBuilder(ABC):
    """The order of a build, for one connection. A back end supplies the steps."""

    def __init__(self, cancellation: Cancellation) -> None:
        self._cancellation = cancellation
        self._failures: defaultdict[str, list[str]] = defaultdict(list)
        """By image name, the message of each build that has failed."""

    @abstractmethod
    def lock_folder(self) -> Path: ...

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def pull_if_missing(self, name: str) -> str:
        """Gives the name back."""

    @abstractmethod
    def import_root(self, archive: IO[bytes], name: str, settings: BuildSettings) -> None:
        """Makes an image of the tar archive of a whole file system."""

    @abstractmethod
    def build_layer(self, layer: Layer, parent: str, settings: BuildSettings, add_inputs: AddInputs) -> None:
        """Makes the image `layer.name` on the image `parent`."""

    @abstractmethod
    def build_dockerfile(self, task: Task, dockerfile: Path, settings: BuildSettings) -> str:
        """As `ImageStore.build`, for a task with a Dockerfile of its own."""

    def build(self, task: Task, settings: BuildSettings) -> str:
        """As `ImageStore.build`."""
        recipe = recipe_of(task)
        if recipe.dockerfile:
            return self.build_dockerfile(task, recipe.dockerfile, settings)
        if not recipe.source:
            return self.build_environment(recipe.environment, settings)
        layer = task_layer(task, recipe)

        def build() -> None:
            # GitPython is slow to import, and most runs build nothing.
            from harness.sandbox.recipes.history import export_history

            parent = self.build_environment(recipe.environment, settings)
            _log.info(f"Building {task.instance_id}")
            self.build_layer(layer, parent, settings, partial(export_history, recipe.source, task.base_commit))

        return self.once(layer.name, build)

    def build_environment(self, environment: Environment, settings: BuildSettings) -> str:
        """The name of the image that tasks of this environment start from, built if it is missing."""
        layer = environment_layer(environment)

        def build_base() -> None:
            parent = self._debian_image(settings)
            _log.info("Building the base image")
            self.build_layer(BASE, parent, settings, lambda _: None)

        def build() -> None:
            parent = self.once(BASE.name, build_base)
            _log.info("Building the environment" + (f" (Python {environment.python})" if environment.python else ""))
            self.build_layer(layer, parent, settings, lambda _: None)

        return self.once(layer.name, build)

    def once(self, name: str, build: Callable[[], None]) -> str:
        """Builds the image if it is missing, under a lock that threads and processes share. Gives its name."""
        if self.has(name):
            return name
        with making(self.lock_folder(), name, self._cancellation.raise_if_closed):
            if not self.has(name):
                _attempt(build, self._failures[name])
        return name

    def _debian_image(self, settings: BuildSettings) -> str:
        """The Debian that the base image starts from. Bootstrapping comes before pulling: it meets no rate limit."""
        if settings.debian_image:
            return self.pull_if_missing(settings.debian_image)
        if present := next(filter(self.has, (_OWN_DEBIAN, _OFFICIAL_DEBIAN)), None):
            return present
        try:
            return self._bootstrap_debian(settings)
        except InfraError as error:
            self._cancellation.raise_if_closed()
            if settings.bootstrap_only:
                raise
            try:
                return self.pull_if_missing(_OFFICIAL_DEBIAN)
            except InfraError as second:
                raise InfraError(f"no Debian to build the base image on: {error}\nand {second}") from second

    def _bootstrap_debian(self, settings: BuildSettings) -> str:
        if not shutil.which("mmdebstrap"):
            raise InfraError("mmdebstrap, which makes one without a registry, is not installed")
        _log.info("Bootstrapping Debian with mmdebstrap")
        # Unlike a kill, `timeout` lets mmdebstrap remove its mounts.
        command = ["timeout", f"{settings.timeout_seconds:f}", "mmdebstrap", "--format=tar", *_BOOTSTRAP_OPTIONS, "-"]
        variables = os.environ | host_proxy_variables(settings)
        with tempfile.TemporaryFile() as root:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=root, stderr=subprocess.PIPE, env=variables, cwd="/"
            )
            try:
                with self._cancellation.on_closing(process.terminate):
                    log = process.communicate()[1]
            finally:
                process.terminate()
            if process.returncode:
                raise InfraError(f"mmdebstrap failed:\n{last_lines(log.decode(errors='replace'))}")
            root.seek(0)
            self.import_root(root, _OWN_DEBIAN, settings)
        return _OWN_DEBIAN


def recipe_of(task: Task) -> Recipe:
    if not task.recipe:
        raise InputError(f"{task.instance_id}: no recipe to build from (`environment` or `dockerfile`)")
    return task.recipe


def _attempt(build: Callable[[], None], failures: list[str]) -> None:
    """Builds, unless that has failed too often: a download may fail once, but a broken recipe does for every task."""
    if len(failures) >= _ATTEMPTS:
        raise BuildFailed(failures[-1])
    try:
        build()
    except BuildFailed as error:
        failures.append(str(error))
        raise
