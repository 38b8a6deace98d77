"""What it takes to open a stored trial again: its task, its work and the conditions that it was graded under."""

from pathlib import Path

from harness.bench.workspace import read_pins
from harness.errors import InputError
from harness.grading.settings import LEADERBOARD, GradingSettings
from harness.grading.verifiers.protocol import Answer
from harness.images.settings import ImageSettings
from harness.reopening.origin import task_of
from harness.runs.settings import RunSettings
from harness.runs.store.records import BASELINE, REWARD, TrialRecord
from harness.runs.store.result import PATCH_FILE
from harness.runs.store.run import Run, iteration_number, iterations, load_run, read_stored, trial_path
from harness.runs.store.work import stored_work
from harness.sandbox.settings import Limits
from harness.tasks.task import Task, require_known
from harness.workflows.shell import Subject


def load_night_or_run(path: Path) -> Run:
    """A run or, for a workspace, its latest night."""
    nights = [] if (path / "run.json").exists() else [p for p in iterations(path).values() if (p / "run.json").exists()]
    return load_run(nights[-1] if nights else path)


def settings_of(run: Run, images: ImageSettings) -> RunSettings:
    environment = run.info.environment
    stored = environment.limits or Limits()
    # Only those that were set hold in place of a Harbor task's own.
    were_set = stored.model_dump(exclude_defaults=True) | stored.model_dump(include=set(environment.set_to_default))
    grading = GradingSettings(
        limits=Limits(**were_set),
        network=environment.network or "auto",
        strict=run.info.rule.name != LEADERBOARD,
    )
    if iteration_number(run.path) is not None:
        images = images.model_copy(update={"pins": read_pins(run.path.resolve().parent)})
    return RunSettings(grading=grading, images=images)


def trial_subject(run: Run, instance_id: str, arm: str | None, trial: int | None, spec: str | None) -> Subject:
    row = _chosen(run, instance_id, arm, trial)
    task = task_of(run.path, run.info, instance_id, spec)
    is_kept = not (run.info.rule.name == REWARD and run.info.kind != "eval")  # the state of a machine is not
    answer = _answer(task, trial_path(run, row.folder)) if row.folder and is_kept else None
    if not answer:
        raise InputError(
            f"{run.path} holds no work of {row.arm} on {instance_id} ({row.status}). "
            "--bare, in place of --arm and --trial, opens the task"
        )
    notes = ["A secret is masked in the stored work, so it is not quite what was graded."] if row.patch_masked else []
    return Subject(task, answer, f"trial {row.trial} of {row.arm} ({row.status})", row.image, notes)


def _chosen(run: Run, instance_id: str, arm: str | None, trial: int | None) -> TrialRecord:
    """Of the trials that fit, the first that failed, and the baseline's last."""
    by_task = run.by_task()
    require_known([instance_id], list(by_task), str(run.path))
    rows = [row for row in by_task[instance_id] if arm in (None, row.arm) and trial in (None, row.trial)]
    if not rows:
        has = ", ".join(f"{row.arm} {row.trial}" for row in by_task[instance_id][:20]) or "none yet"
        raise InputError(f"{run.path} has no such trial of {instance_id}. It has: {has}")
    return min(rows, key=lambda row: (row.arm == BASELINE, row.resolved is not False, not row.folder, row.trial))


def _answer(task: Task, folder: Path) -> Answer | None:
    if task.inputs is None:
        patch = read_stored(folder / PATCH_FILE)
        return None if patch is None else Answer(patch)
    work = stored_work(folder)
    return Answer(b"", work.record.text, outputs=work.outputs) if work and work.outputs else None
