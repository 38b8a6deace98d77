"""`harness eval`: grades predictions into a run folder, taking up where an earlier run of the same command stopped.

This plans the trials and hands them to the driver. What each then does is in runs/trial.py.
"""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from harness.analysis.wording import first_few
from harness.errors import InputError
from harness.files import cache_dir, digest, write_json
from harness.grading.integrity.gold_copies import gold_copy_warning
from harness.logs import Logger, keeping_for_run_log
from harness.runs.batch import NO_LISTENER, ProgressListener, resume, run_trials
from harness.runs.identity import Difference, conditions, content_hash, describe_run, differences, fingerprint
from harness.runs.pools.pool import open_pool
from harness.runs.settings import RunSettings
from harness.runs.shards import take_shard
from harness.runs.store.folder import arm_folders, open_run, trial_folder
from harness.runs.store.known_sets import remember_set
from harness.runs.store.records import MAX_TRIALS, Arm, RunInfo, TrialRecord
from harness.runs.store.run import Run, load_run
from harness.runs.trial import PatchTrial, Trial
from harness.runs.twins import without_twins
from harness.tasks.hosts import ANY
from harness.tasks.predictions import Prediction, Submission
from harness.tasks.task import Task, TaskSet

_log = Logger(__name__)

_DURATIONS_FILE = "durations-v1.json"

Patches = Mapping[str, Sequence[Mapping[str, Prediction]]]
"""By arm, each attempt's predictions by instance id."""


def evaluate(
    tasks: TaskSet, submissions: Sequence[Submission], settings: RunSettings, listener: ProgressListener = NO_LISTENER
) -> Run:
    if len(tasks.tasks) * len(submissions) * settings.repeat > MAX_TRIALS:
        raise InputError(f"a run holds at most {MAX_TRIALS:,} trials")
    by_arm: dict[str, list[Submission]] = {}
    for submission in submissions:
        by_arm.setdefault(submission.arm, []).append(submission)
    arms = [_arm(tasks, name, files, settings.repeat) for name, files in by_arm.items()]
    whole = describe_run("eval", tasks, arms, settings)
    tasks, info = take_shard(tasks, whole, settings.shard)
    patches = {arm: [file.predictions for file in files] for arm, files in by_arm.items()}
    with keeping_for_run_log():
        _log_plan(tasks, submissions, settings)
        trials = planned_trials(tasks, info, patches, settings, PatchTrial)
        return run_in_folder(tasks, info, trials, settings, listener)


def run_in_folder(
    tasks: TaskSet, info: RunInfo, trials: Sequence[Trial], settings: RunSettings, listener: ProgressListener
) -> Run:
    """Runs those of the trials that the run's folder still lacks."""
    out = settings.out or _default_folder(info, settings)
    remember_set(info.set.name, tasks.name)
    with open_pool(settings) as pool:
        info.environment.limits, info.environment.unenforced = pool.limits, pool.unenforced
        images = pool.images(tasks.tasks) if (out / "run.json").exists() else {}

        def differences_from(earlier: RunInfo) -> list[Difference]:
            # On a cluster an image may have an id for each engine, and any of them will do.
            used = earlier.environment.images
            info.environment.images = {name: min(ids) for name, ids in images.items() if used.get(name) not in ids}
            return differences(earlier, info)

        with open_run(out, info, differing=differences_from) as folder:
            try:
                remaining = resume(folder, trials, images, listener)
                remaining, twins = without_twins(folder, trials, remaining, listener)
                run_trials(folder, remaining, pool, listener, twins=twins)
            finally:
                _record_durations(folder.run.trials)
    return folder.run


def _arm(tasks: TaskSet, name: str, files: Sequence[Submission], repeat: int) -> Arm:
    # One file named several times is one attempt too.
    is_one_attempt = len({(os.path.realpath(file.source), file.sample) for file in files}) == 1
    models = ", ".join(dict.fromkeys(file.model for file in files if file.model))
    warnings = (_copy_warning(tasks, file) for file in files)
    return Arm(
        name=name,
        model=None if files[0].gold else models or files[0].chosen_from or name,
        agent=files[0].agent,
        trials=len(files) * repeat,
        repeat=len(files) * repeat if is_one_attempt else repeat,
        inputs={"predictions": content_hash(*(_digest(tasks, file) for file in files))},
        chosen_from=files[0].chosen_from,
        chosen_by=files[0].chosen_by,
        gold=all(file.gold for file in files),
        warnings=list(dict.fromkeys(filter(None, warnings))),
    )


def planned_trials(
    tasks: TaskSet, info: RunInfo, patches: Patches, settings: RunSettings, kind: type[PatchTrial]
) -> list[PatchTrial]:
    """Every trial of the run. A task's trials stay together, so that its image is needed only once."""
    graded_under, folders, trials = conditions(info), arm_folders(patches), []
    repeat, cache = settings.repeat, settings.cache and settings.repeat == 1
    gold = {arm.name for arm in info.arms if arm.gold}
    solution = "solution/solve.sh" if tasks.is_by_reward else "gold patch"
    for task in _longest_first(tasks.tasks):
        name = task.instance_id
        for arm, files in patches.items():
            for number in range(1, len(files) * repeat + 1):
                prediction = files[(number - 1) // repeat].get(name)
                if arm in gold and not task.gold.strip():
                    prediction = Prediction(b"", outage=f"the task has no {solution}")
                folder = trial_folder(folders[arm], name, number)
                trials.append(kind(task, arm, number, folder, graded_under[name], cache, prediction))
    return trials


def _longest_first(tasks: Sequence[Task]) -> list[Task]:
    """Sorts by how long each took before, so that the end of a run does not wait on a long one.

    A task never seen may be the longest, the more so the more tests it has. Tasks that share an image stay together.
    """
    known = _known_durations()
    groups: dict[str, list[Task]] = {}

    def length(task: Task) -> tuple[float, int]:
        return known.get(task.instance_id, math.inf), len(task.fail_to_pass) + len(task.pass_to_pass)

    for task in sorted(tasks, key=length, reverse=True):
        groups.setdefault(task.image or task.instance_id, []).append(task)
    return [task for group in groups.values() for task in group]


def _record_durations(trials: Iterable[TrialRecord]) -> None:
    measured: dict[str, float] = {}
    for row in trials:
        if "test" in row.seconds:
            taken = round(row.grading_seconds or 0, 1)
            measured[row.instance_id] = max(taken, measured.get(row.instance_id, 0))
    if measured:
        with suppress(OSError):
            write_json(cache_dir() / _DURATIONS_FILE, _known_durations() | measured)


def _digest(tasks: TaskSet, file: Submission) -> str:
    asked = {name: file.predictions[name] for name in sorted(file.predictions.keys() & tasks.by_id.keys())}
    return digest(*(part for name, given in asked.items() for part in (name, given.patch, bool(given.outage))))


def _copy_warning(tasks: TaskSet, file: Submission) -> str | None:
    patches = {name: prediction.patch for name, prediction in file.predictions.items()}
    return None if file.gold else gold_copy_warning(tasks.by_id, patches)


def _known_durations() -> dict[str, float]:
    with suppress(OSError, ValidationError):
        return TypeAdapter(dict[str, float]).validate_json((cache_dir() / _DURATIONS_FILE).read_bytes())
    return {}


def _log_plan(tasks: TaskSet, submissions: Sequence[Submission], settings: RunSettings) -> None:
    for file in submissions:
        if file.outside:
            ids = first_few(file.outside, 3)
            _log.info(f"{file.source}: {len(file.outside)} prediction(s) for ids outside the set: {ids}")
    if settings.grading.network == "always":
        _log.info("Every task gets the engine's whole network")
        return
    online: dict[str, list[str]] = {}
    for task in tasks.tasks:
        if task.hosts:
            online.setdefault(_network_given(settings.grading.relayed_hosts(task)), []).append(task.instance_id)
    for given, names in online.items():
        _log.info(f"{len(names)} task(s) need a network and get {given}: {first_few(names, 3)}")


def _network_given(hosts: Sequence[str]) -> str:
    if any(host.partition(":")[0] == ANY for host in hosts):
        return "every public host"
    return "only the hosts that they name" if hosts else "none"


def _default_folder(info: RunInfo, settings: RunSettings) -> Path:
    """A folder under runs/ that is named after the work, so that the same command resumes it."""
    names = "-".join([Path(info.set.name).stem, *(arm.name for arm in info.arms)])
    stem = f"{re.sub(r'[^A-Za-z0-9]+', '-', names)[:60].strip('-')}-{fingerprint(info)[:8]}"
    path, number = Path("runs", stem), 1
    # A finished run is not what --no-cache or --repeat asks for.
    wants_fresh_verdicts = not settings.cache or settings.repeat > 1
    while wants_fresh_verdicts and (path / "run.json").exists() and not load_run(path).unfinished:
        number += 1
        path = Path("runs", f"{stem}-{number}")
    return path
