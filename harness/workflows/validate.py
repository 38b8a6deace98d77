"""Checks that each task of a set can be resolved, and is not resolved already."""

from collections.abc import Collection

from harness.files import write_json
from harness.runs.durations import longest_first
from harness.runs.folder import trial_folder
from harness.runs.identity import conditions, describe_run
from harness.runs.records import Arm
from harness.runs.run import Run
from harness.runs.shards import share
from harness.runs.validity import GOLD, NO_PATCH, Validation, ValidationTrial, validation_of
from harness.runs.watcher import Watcher
from harness.tasks.predictions import Prediction
from harness.tasks.task import TaskSet
from harness.workflows.evaluate import EvalSettings, carry_out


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
    repeat = settings.repeat
    arms = [Arm(name=name, trials=repeat, repeat=repeat, gold=name == GOLD) for name in (GOLD, NO_PATCH)]
    whole = describe_run("validate", tasks, arms, settings.worker.grading, settings.worker.images)
    tasks, info = share(tasks, whole, settings.shard)
    graded_under, trials = conditions(info), []
    for task in longest_first(tasks.tasks):
        name = task.instance_id
        for arm, patch in ((GOLD, Prediction(task.gold)), (NO_PATCH, Prediction(b""))):
            for number in range(1, repeat + 1):
                folder = trial_folder(arm, name, number)
                trials.append(ValidationTrial(task, arm, number, folder, graded_under[name], False, patch))
    return carry_out(tasks, info, trials, settings.model_copy(update={"cache": False}), watcher)


def _online(tasks: TaskSet, ids: Collection[str]) -> TaskSet:
    given = {name: tasks.by_id[name].model_copy(update={"needs_network": True}) for name in ids}
    return TaskSet(tasks.name, tuple((tasks.by_id | given).values()))
