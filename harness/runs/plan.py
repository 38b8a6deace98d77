"""The grid of tasks, arms and trials that grades a set of predictions, and the order to run it in."""

import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from harness.files import cache_dir, digest, write_json
from harness.grading.integrity.gold_copies import gold_copy_warning
from harness.runs.identity import conditions, content_hash
from harness.runs.settings import RunSettings
from harness.runs.store.folder import arm_folders, trial_folder
from harness.runs.store.records import Arm, RunInfo, TrialRecord
from harness.runs.trial import PatchTrial
from harness.tasks.predictions import Submission
from harness.tasks.task import Task, TaskSet

_DURATIONS_FILE = "durations-v1.json"


def plan_arms(tasks: TaskSet, submissions: Sequence[Submission], repeat: int) -> list[Arm]:
    return [
        Arm(
            name=name,
            model=None if files[0].gold else name,
            agent=files[0].agent,
            trials=len(files) * repeat,
            # One file named several times is one attempt too.
            repeat=repeat if len({os.path.realpath(file.source) for file in files}) > 1 else len(files) * repeat,
            inputs={"predictions": content_hash(*(_digest(tasks, file) for file in files))},
            gold=all(file.gold for file in files),
            warnings=[warning for file in files if (warning := _copy_warning(tasks, file))],
        )
        for name, files in _by_arm(submissions).items()
    ]


def plan_trials(
    tasks: Sequence[Task], submissions: Sequence[Submission], info: RunInfo, settings: RunSettings
) -> list[PatchTrial]:
    """Every trial of the run. A task's trials stay together, so that its image is needed only once."""
    arms, graded_under = _by_arm(submissions), conditions(info)
    folders, trials = arm_folders(arms), []
    repeat, cache = settings.repeat, settings.cache and settings.repeat == 1
    for task in tasks:
        name = task.instance_id
        for arm, files in arms.items():
            for number in range(1, len(files) * repeat + 1):
                prediction = files[(number - 1) // repeat].predictions.get(name)
                folder = trial_folder(folders[arm], name, number)
                trials.append(PatchTrial(task, arm, number, folder, graded_under[name], cache, prediction))
    return trials


def longest_first(tasks: Sequence[Task]) -> list[Task]:
    """Sorts by how long each took before, so that the end of a run does not wait on a long one.

    A task never seen may be the longest. Tasks that share an image stay together.
    """
    known = _known_durations()
    groups: dict[str, list[Task]] = {}
    for task in sorted(tasks, key=lambda task: -known.get(task.instance_id, math.inf)):
        groups.setdefault(task.image or task.instance_id, []).append(task)
    return [task for group in groups.values() for task in group]


def record_durations(trials: Iterable[TrialRecord]) -> None:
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


def _by_arm(submissions: Sequence[Submission]) -> dict[str, list[Submission]]:
    arms: dict[str, list[Submission]] = {}
    for submission in submissions:
        arms.setdefault(submission.arm, []).append(submission)
    return arms


def _known_durations() -> dict[str, float]:
    with suppress(OSError, ValidationError):
        return TypeAdapter(dict[str, float]).validate_json((cache_dir() / _DURATIONS_FILE).read_bytes())
    return {}
