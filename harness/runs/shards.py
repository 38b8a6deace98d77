"""Splits a run by task, so that separate jobs can each grade a part, and joins the parts again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from harness.errors import InputError
from harness.files import digest
from harness.logs import Logger
from harness.runs.identity import conditions, describe_differences, differences, is_built
from harness.runs.store.folder import copy_trial, open_run
from harness.runs.store.records import RunInfo, SetInfo
from harness.runs.store.run import Run, load_run, trial_path
from harness.tasks.task import TaskSet

_log = Logger(__name__)


def take_shard(tasks: TaskSet, info: RunInfo, shard: tuple[int, int] | None) -> tuple[TaskSet, RunInfo]:
    """One part of a run. Tasks are dealt out in turn, so each part gets some of every repository."""
    if not shard:
        return tasks, info
    index, count = shard
    if not 1 <= index <= count <= len(tasks.tasks):
        raise InputError(f"--shard I/N needs 1 <= I <= N, and N at most the {len(tasks.tasks)} tasks")
    part = TaskSet(tasks.name, tasks.tasks[index - 1 :: count])
    own = {
        "set": SetInfo.from_infos(part.name, info.set.tasks[index - 1 :: count]),
        "shard": shard,
        "whole_set": info.set.hash,
        "whole_conditions": digest(conditions(info)),
    }
    return part, info.model_copy(update=own)


def merge(paths: Sequence[Path], out: Path) -> Run:
    """Joins the parts into one run. Refuses gaps, overlaps, and parts of different runs."""
    parts = _in_order([load_run(path) for path in paths])
    if out.resolve() in [path.resolve() for path in paths]:
        raise InputError("--out must not be one of the parts")
    lists = [part.info.set.tasks for part in parts]
    tasks = [task for dealt in zip_longest(*lists) for task in dealt if task]
    if len({task.instance_id for task in tasks}) < len(tasks):
        raise InputError("the parts overlap: their sets were in different orders")
    whole = SetInfo.from_infos(parts[0].info.set.name, tasks)
    # A regrade may have corrected the tasks since the set was split.
    if whole.hash != parts[0].info.whole_set and parts[0].info.kind != "regrade":
        raise InputError("the parts' tasks do not add up to the set that was split")
    info = parts[0].info.model_copy(update={"set": whole, "shard": None, "whole_set": None, "whole_conditions": None})
    for part in parts:
        info.environment.add_trials_of(part.info.environment)
    sources = {name: source for part in parts for name, source in _trial_folders(part)}
    with open_run(out, info) as folder:
        _log.debug("merging %s", ", ".join(part.shown for part in parts))
        for name, source in sources.items():
            copy_trial(source, out / name)
        folder.begin(row for part in parts for row in part.trials)
    return folder.run


def _in_order(runs: list[Run]) -> list[Run]:
    for run in runs:
        if not run.info.shard:
            raise InputError(f"{run.path} was not made with --shard")
        if found := [one for one in differences(runs[0].info, run.info) if one.name not in ("shard", "tasks")]:
            raise InputError(
                f"{runs[0].path} and {run.path} are of different runs. They differ in: {describe_differences(found)}"
            )
        if missing := run.planned - len(run.trials):
            raise InputError(f"{run.path} has a gap: {missing} trial(s) never ran. Run that part again")
    shards = [run.info.shard or (0, 0) for run in runs]
    given, count = Counter(index for index, _ in shards), shards[0][1]
    if any(parts != count for _, parts in shards):
        raise InputError("the parts are of different runs: they differ in the number of parts")
    if twice := [index for index, times in given.items() if times > 1]:
        raise InputError(f"the parts overlap: {twice[0]}/{count} is given twice")
    if len(given) < count:
        absent = next(index for index in range(1, count + 1) if index not in given)
        raise InputError(f"there is a gap: part {absent}/{count} is missing")
    _require_one_image_a_name(runs)
    return sorted(runs, key=lambda run: run.info.shard or (0, 0))


def _require_one_image_a_name(runs: list[Run]) -> None:
    first: dict[str, tuple[str, Path]] = {}
    for run in runs:
        for task in run.info.set.tasks:
            image = run.info.environment.images.get(task.instance_id)
            if image and task.image and not is_built(task):
                known, part = first.setdefault(task.image, (image, run.path))
                if known != image and part != run.path:
                    raise InputError(f"{part} and {run.path} are of different runs: {task.image} was another image")


def _trial_folders(part: Run) -> Iterator[tuple[str, Path]]:
    """Each as its row names it, and where that is. The name must stay inside the merged run as well."""
    for folder in filter(None, (row.folder for row in part.trials)):
        if Path(folder).is_absolute() or ".." in Path(folder).parts:
            raise InputError(f"{part.path}: the trial folder {folder} lies outside the run")
        yield folder, trial_path(part, folder)
