"""`harness validate` on an evals.json: finds the assertions that hold with no work done, and those that waver."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.files import digest, write_json
from harness.grading.status import Status
from harness.grading.verdict import without_tests
from harness.grading.verifiers.protocol import Answer, Graded
from harness.runs.batch import ProgressListener
from harness.runs.config import Config
from harness.runs.identity import conditions, content_hash, describe_run
from harness.runs.settings import RunSettings
from harness.runs.store.folder import arm_folders, trial_folder
from harness.runs.store.records import Arm, TrialRecord
from harness.runs.store.result import TrialResult
from harness.runs.store.run import Run, load_run, trial_path
from harness.runs.store.work import stored_work
from harness.runs.trial import StepResult, Trial
from harness.runs.worker import Worker
from harness.tasks.task import Task, TaskSet
from harness.tasks.verification.kinds import ByAssertions, Eval
from harness.tasks.verification.outputs import Outputs
from harness.workflows.evals import on_configured_image, rule_of_evals
from harness.workflows.evaluate import run_in_folder
from harness.workflows.validation.validate import Validation

NO_WORK = "no_work"
Answers = dict[str, dict[str, Answer]]
"""By arm, and then by eval."""
_NOTHING_DONE = Answer(b"", "", skill_used=False, outputs=Outputs())


@dataclass(frozen=True, slots=True)
class RepeatedGrading(Trial):
    """Grades one answer to an eval once more."""

    answer: Answer | None

    @property
    def patch(self) -> bytes | None:
        return self.answer.patch if self.answer else None

    def result_without_worker(self) -> TrialResult | None:
        return None if self.answer else self.result(Graded(without_tests(Status.NO_PREDICTION)))

    def perform(self, worker: Worker) -> StepResult:
        assert self.answer
        return StepResult(self.result(worker.grade(self.task, self.answer)))

    def extra_fields(self, row: TrialRecord) -> dict[str, Any]:
        return {"leaderboard_resolved": None} if self.answer else {"leaderboard_resolved": None, "folder": None}


def validate_evals(
    tasks: TaskSet, config: Config, stored: Answers, settings: RunSettings, listener: ProgressListener
) -> tuple[Run, Validation]:
    """Grades each eval again and again: with no work done, and on each arm's `stored` answer."""
    if config.judge and not settings.ray:
        config.judge.upstream()
    tasks, settings = on_configured_image(tasks, config), settings.model_copy(update={"judge": config.judge})
    answers = {NO_WORK: dict.fromkeys(tasks.by_id, _NOTHING_DONE)} | stored
    checkable = {task.instance_id: task if config.judge else _without_prose(task) for task in tasks.tasks}

    repeat, folders = settings.repeat, arm_folders(answers)
    arms = [Arm(name=arm, trials=repeat, repeat=repeat, inputs={"work": _hash(own)}) for arm, own in answers.items()]
    info = describe_run("validate", tasks, arms, settings, rule_of_evals(config.judge))
    graded_under = conditions(info)
    trials = [
        RepeatedGrading(
            task=task,
            arm=arm,
            number=number,
            folder=trial_folder(folders[arm], name, number),
            conditions=graded_under[name],
            cache=False,
            answer=answers[arm].get(name) if _entry(task).assertions else None,
        )
        for name, task in checkable.items()
        for arm in answers
        for number in range(1, repeat + 1)
    ]
    run = run_in_folder(tasks, info, trials, settings, listener)
    found = Validation()
    for name, rows in run.by_task().items():
        _classify(found, tasks.evals[name], rows, has_judge=bool(config.judge))
    write_json(run.path / "validation.json", found.model_dump())
    return run, found


def _classify(found: Validation, entry: Eval, rows: Sequence[TrialRecord], *, has_judge: bool) -> None:
    name, wavering = str(entry.eval_id), list(_wavering(rows))
    flaws = list(_unearned(entry, rows))
    flaws += sorted({row.note for row in rows if row.status is Status.ENVIRONMENT_ERROR})
    gaps = sorted({row.note for row in rows if row.status is Status.INFRA_ERROR})
    if not has_judge:
        gaps += [f"{one.name!r} is prose: give a --config with a judge" for one in entry.assertions if not one.command]
    if flaws:
        found.broken[name] = flaws + wavering + gaps
    elif wavering:
        found.flaky[name] = wavering + gaps
    elif gaps:
        found.unchecked[name] = gaps
    else:
        found.valid_ids.append(name)


def _unearned(entry: Eval, rows: Sequence[TrialRecord]) -> Iterator[str]:
    """An assertion with no weight earns nothing, so it may be one that holds from the start."""
    graded = [row for row in rows if row.arm == NO_WORK and row.assertions]
    for assertion in entry.assertions:
        passes = sum(row.assertions.get(assertion.name, False) for row in graded)
        if passes and assertion.weight:
            yield f"{assertion.name!r} passes with no work done ({passes} of {len(graded)} runs)"


def _wavering(rows: Sequence[TrialRecord]) -> Iterator[str]:
    rulings = Counter((row.arm, *ruling) for row in rows for ruling in row.assertions.items())
    judged = {name for row in rows if row.judging for name in row.judging.assertions}
    for (arm, name, passed), passes in rulings.items():
        if passed and (failures := rulings.get((arm, name, False))):
            who = "the judge disagrees with itself" if name in judged else "its command gives different results"
            work = "no work" if arm == NO_WORK else f"the same work of {arm}"
            yield f"{name!r}: {who} on {work} ({passes} of {passes + failures} runs pass)"


def stored_answers(night: Path, tasks: TaskSet) -> Answers:
    """The first of each arm and eval that the night kept whole. Its assertions may have been edited since."""
    run = load_run(night)
    asked = {task.instance_id: task.statement for task in run.info.set.tasks}
    ids: dict[str | None, list[str]] = {}
    for task in tasks.tasks:
        ids.setdefault(digest(task.problem_statement), []).append(task.instance_id)
    answers: Answers = {}
    for row in run.trials:
        same = ids.get(asked[row.instance_id], [])
        name = same[0] if len(same) == 1 else row.instance_id
        if name not in same or name in answers.get(row.arm, ()) or not row.folder:
            continue
        work = stored_work(trial_path(run, row.folder))
        if work and (answer := work.to_grade(only_the_patch=False)):
            answers.setdefault(row.arm, {})[name] = answer
    return answers


def _hash(answers: dict[str, Answer]) -> str:
    parts = ((name, answer.response, (answer.outputs or Outputs()).archive()) for name, answer in answers.items())
    return content_hash([digest(*part) for part in parts])


def _entry(task: Task) -> Eval:
    assert isinstance(task.verification, ByAssertions)
    return task.verification.entry


def _without_prose(task: Task) -> Task:
    commands = [assertion for assertion in _entry(task).assertions if assertion.command]
    entry = _entry(task).model_copy(update={"assertions": commands})
    return task.model_copy(update={"verification": ByAssertions(entry=entry)})
