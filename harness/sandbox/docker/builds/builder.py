"""The steps of a build on Docker or Podman, and the names of built images."""

from pathlib import Path
from typing import IO

from harness.errors import InfraError
from harness.logs import Logger
from harness.sandbox.docker.builds.commit import BUILT_LABEL, build_layer
from harness.sandbox.docker.builds.dockerfile import build_dockerfile, dockerfile_image_name
from harness.sandbox.docker.calls import engine_call, request
from harness.sandbox.docker.engine import Engine
from harness.sandbox.host.locks import machine_locks
from harness.sandbox.recipes.builder import RecipeBuilder, recipe_of
from harness.sandbox.recipes.layer import AddInputs, Layer, environment_layer, task_layer
from harness.sandbox.settings import BuildSettings
from harness.tasks.task import Task

_log = Logger(__name__)


def built_image_name(task: Task) -> str:
    """The name of the task's image: a hash of all that goes into it. Builds and fetches nothing."""
    recipe = recipe_of(task)
    if recipe.dockerfile:
        return dockerfile_image_name(recipe.dockerfile)
    if recipe.source:
        return task_layer(task, recipe).name
    return environment_layer(recipe.environment).name


class DockerBuilder(RecipeBuilder):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.cancellation)
        self._engine = engine

    def lock_folder(self) -> Path:
        return machine_locks()

    def has(self, name: str) -> bool:
        return bool(self._engine.image_id(name))

    def pull_if_missing(self, name: str) -> str:
        return self._engine.pull_if_missing(name)

    def import_root(self, archive: IO[bytes], name: str, settings: BuildSettings) -> None:
        query, timeout = {"fromSrc": "-", "repo": name, "changes": f"LABEL {BUILT_LABEL}=1"}, settings.timeout_seconds
        with engine_call(f"save {name}"):
            reply = request(self._engine.api, "POST", "images/create", params=query, data=archive, timeout=timeout)
        if not self.has(name):
            raise InfraError(f"the engine could not save {name}: {reply.text.strip()}")

    def build_layer(self, layer: Layer, parent: str, settings: BuildSettings, add_inputs: AddInputs) -> None:
        build_layer(self._engine, layer, parent, settings, add_inputs)

    def build_dockerfile(self, task: Task, dockerfile: Path, settings: BuildSettings) -> str:
        name = dockerfile_image_name(dockerfile)

        def build() -> None:
            _log.info(f"Building {task.instance_id} from its Dockerfile")
            build_dockerfile(self._engine, dockerfile, name, settings)

        return self.once(name, build)
