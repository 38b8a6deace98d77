"""Checks that each task of a set can be resolved, and is not resolved already."""

from collections.abc import Collection
from dataclasses import replace

from harness.files import write_json
from harness.runs.durations import longest_first
from harness.runs.folder import trial_folder
from harness.runs.records import Arm
from harness.runs.run import Run
from harness.runs.shards import share
from harness.runs.validity import GOLD, NO_PATCH, Checking, Validation, validation_of
from harness.runs.worker import Keys
from harness.tasks.predictions import Prediction
from harness.tasks.task import TaskSet
from harness.workflows.evaluate import EvalSettings, carry_out, describe
from harness.workflows.watcher import Watcher


def validate(
    tasks: TaskSet, settings: EvalSettings, watcher: Watcher | None = None, *, find_network: bool = False
) -> tuple[Run, Validation]:
    """With `find_network`, broken tasks that had no network are tried again with one."""
    watcher = watcher or Watcher()
    run = _run(tasks, settings, watcher)
    found, needy = validation_of(run), []
    offline = [name for name in found.broken if not settings.worker.grading.gives_network(tasks.by_id[name])]
    if find_network and offline:
        watcher.say(f"Trying {len(offline)} broken task(s) with a network")
        trying = settings.model_copy(update={"out": run.path / "with-network", "shard": None})
        needy = validation_of(_run(_online(tasks.only(offline), offline), trying, watcher)).valid_ids
    if needy:
        run = _run(_online(tasks, needy), settings.model_copy(update={"out": run.path}), watcher)
    return run, save_validation(run, needy)


def save_validation(run: Run, need_network: Collection[str] = ()) -> Validation:
    found = validation_of(run)
    found.need_network = sorted(set(need_network).intersection(found.valid_ids))
    write_json(run.path / "validation.json", found.model_dump())
    return found


def _run(tasks: TaskSet, settings: EvalSettings, watcher: Watcher) -> Run:
    arms = [Arm(name=name, trials=settings.repeat, gold=name == GOLD) for name in (GOLD, NO_PATCH)]
    tasks, info = share(tasks, describe("validate", tasks, arms, settings.worker.grading), settings.shard)
    keys, jobs = Keys(settings.worker), []
    for task in longest_first(tasks.tasks):
        for arm, patch in ((GOLD, task.gold), (NO_PATCH, b"")):
            first = Checking(task, arm, 1, Prediction(patch), "", keys.of(task, patch), may_be_cached=False)
            for trial in range(1, settings.repeat + 1):
                jobs.append(replace(first, trial=trial, folder=trial_folder(arm, task.instance_id, trial)))
    return carry_out(info, jobs, settings.model_copy(update={"cache": False}), watcher)


def _online(tasks: TaskSet, ids: Collection[str]) -> TaskSet:
    given = {name: tasks.by_id[name].model_copy(update={"needs_network": True}) for name in ids}
    return TaskSet(tasks.name, tuple((tasks.by_id | given).values()))
