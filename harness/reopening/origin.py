"""Finds the tasks that a stored run was made of. It holds only their hashes."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.bench.workspace import DEMO, load_workspace
from harness.errors import InputError
from harness.runs.config import Config, load_config
from harness.runs.store.known_sets import places_of_set
from harness.runs.store.records import RunInfo, TaskInfo
from harness.runs.store.run import iteration_number
from harness.tasks.sets import load_any_set
from harness.tasks.task import Task, TaskSet, require_known
from harness.workflows.evals import on_configured_image


def task_of(folder: Path, info: RunInfo, instance_id: str, spec: str | None = None, *, download: bool = True) -> Task:
    """The task as the run in `folder` had it, from the set `spec` or else from wherever that set is found.

    Raises InputError if it is not found, or has changed. Without `download`, a hub's set must be in the cache.
    """
    require_known([instance_id], [task.instance_id for task in info.set.tasks], str(folder))
    return _find(folder, info, spec, [instance_id], download=download).tasks[0]


def set_of(folder: Path, info: RunInfo, spec: str | None = None) -> TaskSet:
    """As `task_of`, for the whole set. The run may be of a part of it."""
    return _find(folder, info, spec, None, download=True)


def _find(folder: Path, info: RunInfo, spec: str | None, ids: list[str] | None, *, download: bool) -> TaskSet:
    wanted = [task for task in info.set.tasks if ids is None or task.instance_id in ids]
    config, problem = _config_of(folder), ""
    for place in [spec] if spec else dict.fromkeys(_places(info, config)):
        try:
            tasks = load_any_set(place, ids=ids, download=download)
        except InputError as error:
            problem = problem or str(error)
            continue
        tasks = on_configured_image(tasks, config) if config and tasks.evals else tasks
        changed = next((was for was in wanted if not _is_as_it_was(was, tasks)), None)
        if not changed:
            return tasks
        problem = f"{changed.instance_id}: in {place} it is no longer what the run graded"
    raise InputError(f"{problem}. Give the set that {folder} ran as --set")


def _is_as_it_was(was: TaskInfo, tasks: TaskSet) -> bool:
    task = tasks.by_id.get(was.instance_id)
    return task is not None and was.digest in ("", task.digest)


def _places(info: RunInfo, config: Config | None) -> Iterator[str]:
    if config and config.eval_set_path:
        yield config.eval_set_path
    yield from places_of_set(info.set.name)
    yield info.set.name


def _config_of(folder: Path) -> Config | None:
    """The config of a night's workspace, as it is today."""
    night = folder.resolve()
    if iteration_number(night) is None:
        night = night.parent  # its reruns
    with suppress(InputError):
        name = load_workspace(night.parent).config if iteration_number(night) is not None else None
        if name and name != DEMO:
            return load_config(night.parent / name)
    return None
