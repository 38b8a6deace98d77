"""The grid of tasks, arms and trials that grades a set of predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.errors import InfraError
from harness.files import digest
from harness.grading.grader import Graded, without_container
from harness.grading.integrity.gold_copies import gold_copy_warning
from harness.runs.folder import arm_folders, trial_folder
from harness.runs.identity import content
from harness.runs.records import Arm, Trial
from harness.runs.result import TrialResult, trial_result
from harness.runs.worker import Keys, Worker, ungraded
from harness.tasks.predictions import Prediction, Submission
from harness.tasks.task import Task, TaskSet


@dataclass(frozen=True, slots=True)
class Grading:
    """The job of grading one prediction once."""

    task: Task
    arm: str
    trial: int
    prediction: Prediction | None
    folder: str
    key: str
    may_be_cached: bool

    @property
    def patch(self) -> bytes | None:
        return self.prediction.patch if self.prediction else None

    def at_once(self) -> TrialResult | None:
        """The result, if it takes no container."""
        settled = without_container(self.patch)
        return self.settle(settled) if settled else None

    def perform(self, worker: Worker) -> TrialResult:
        return self.placed(worker.result(self.task, self.patch, cache_key=self.key if self.may_be_cached else None))

    def after(self, result: TrialResult) -> None:
        return None

    def abandon(self, cause: InfraError) -> TrialResult:
        return self.settle(ungraded(cause))

    def settle(self, graded: Graded) -> TrialResult:
        return self.placed(trial_result(self.task, self.patch, graded, arm=self.arm, trial=self.trial))

    def reuse(self, stored: Trial | None, images: set[str]) -> Trial | None:
        """An image that is no longer here, as after an eviction, is taken to be the one that its name had."""
        if not (stored and stored.key == self.key and stored.status.policy.graded):
            return None
        if (images and stored.image not in images) or (stored.cached and not self.may_be_cached):
            return None
        return stored.model_copy(update=self._own_fields(stored))

    def placed(self, result: TrialResult) -> TrialResult:
        return result.with_row(**self._own_fields(result.row))

    def _own_fields(self, row: Trial) -> dict[str, Any]:
        given = self.prediction or Prediction(b"")
        seconds = {phase: taken for phase, taken in row.seconds.items() if phase != "agent"}
        return {
            "arm": self.arm,
            "trial": self.trial,
            "folder": self.folder if self.prediction else None,
            "key": self.key,
            "tokens": given.tokens,
            "cost": given.cost,
            "steps": given.steps,
            "seconds": seconds if given.seconds is None else {"agent": given.seconds, **seconds},
        }


def plan_arms(tasks: TaskSet, submissions: Sequence[Submission], repeat: int) -> list[Arm]:
    return [
        Arm(
            name=name,
            model=None if files[0].gold else name,
            agent=files[0].agent,
            trials=len(files) * repeat,
            repeat=repeat,
            inputs={"predictions": content(*(_digest(tasks, file) for file in files))},
            gold=all(file.gold for file in files),
            warnings=[warning for file in files if (warning := _copy_warning(tasks, file))],
        )
        for name, files in _by_arm(submissions).items()
    ]


def plan_jobs(
    tasks: Sequence[Task], submissions: Sequence[Submission], keys: Keys, *, repeat: int, cache: bool
) -> list[Grading]:
    """A task's trials stay together, so that its image is needed only once."""
    arms = _by_arm(submissions)
    folders, jobs = arm_folders(arms), []
    for task in tasks:
        for arm, files in arms.items():
            for index, file in enumerate(files):
                prediction = file.predictions.get(task.instance_id)
                key = keys.of(task, prediction.patch) if prediction else ""
                for trial in range(index * repeat + 1, (index + 1) * repeat + 1):
                    folder = trial_folder(folders[arm], task.instance_id, trial)
                    jobs.append(Grading(task, arm, trial, prediction, folder, key, cache and repeat == 1))
    return jobs


def _digest(tasks: TaskSet, file: Submission) -> str:
    asked = sorted(file.predictions.keys() & tasks.by_id.keys())
    return digest(*(part for name in asked for part in (name, file.predictions[name].patch)))


def _copy_warning(tasks: TaskSet, file: Submission) -> str | None:
    patches = {name: prediction.patch for name, prediction in file.predictions.items()}
    return None if file.gold else gold_copy_warning(tasks.by_id, patches)


def _by_arm(submissions: Sequence[Submission]) -> dict[str, list[Submission]]:
    arms: dict[str, list[Submission]] = {}
    for submission in submissions:
        arms.setdefault(submission.arm, []).append(submission)
    return arms
