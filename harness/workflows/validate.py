"""Checks that each task of a set can be resolved, and is not resolved already."""

from collections.abc import Mapping

from harness.files import write_json
from harness.grading.network.outlet import as_entry
from harness.runs.durations import longest_first
from harness.runs.folder import trial_folder
from harness.runs.identity import conditions, describe_run
from harness.runs.records import Arm
from harness.runs.run import Run
from harness.runs.shards import share
from harness.runs.validity import GOLD, NO_PATCH, Validation, ValidationTrial, validation_of
from harness.runs.watcher import Watcher
from harness.tasks.hosts import ANY, HTTPBIN
from harness.tasks.predictions import Prediction
from harness.tasks.task import TaskSet
from harness.workflows.evaluate import EvalSettings, carry_out


def validate(
    tasks: TaskSet, settings: EvalSettings, watcher: Watcher | None = None, *, find_network: bool = False
) -> tuple[Run, Validation]:
    """With `find_network`, broken tasks that had no network are tried again with any public host in reach."""
    watcher = watcher or Watcher()
    run = _run(tasks, settings, watcher)
    found, needs = validation_of(run), {}
    offline = [name for name in found.broken if not settings.worker.grading.gives_network(tasks.by_id[name])]
    if find_network and offline:
        watcher.say(f"Trying {len(offline)} broken task(s) with a network")
        trying = settings.model_copy(update={"out": run.path / "with-network", "shard": None})
        needs = _hosts_reached(_run(_online(tasks.only(offline), {name: [ANY] for name in offline}), trying, watcher))
    if needs:
        run = _run(_online(tasks, needs), settings.model_copy(update={"out": run.path}), watcher)
    return run, save_validation(run, needs)


def save_validation(run: Run, needs: Mapping[str, list[str]] | None = None) -> Validation:
    found = validation_of(run)
    found.hosts = {name: hosts for name, hosts in sorted((needs or {}).items()) if name in found.valid_ids}
    found.need_network = list(found.hosts)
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


def _hosts_reached(run: Run) -> dict[str, list[str]]:
    """By each valid task's gold patch. One that reached none needed only a name server, or the silent address."""
    reached: dict[str, set[str]] = {name: set() for name in validation_of(run).valid_ids}
    for row in run.trials:
        if row.arm == GOLD and row.instance_id in reached:
            reached[row.instance_id].update(map(as_entry, row.reached))
    return {name: sorted(hosts) or [HTTPBIN] for name, hosts in reached.items()}


def _online(tasks: TaskSet, hosts: Mapping[str, list[str]]) -> TaskSet:
    given = {name: tasks.by_id[name].reaching(named) for name, named in hosts.items()}
    return TaskSet(tasks.name, tuple((tasks.by_id | given).values()))
