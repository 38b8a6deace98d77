"""The Python API: load a set, grade patches, compare runs. See docs/api.md."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from harness.analysis.comparison import Comparison
from harness.documents import validating
from harness.errors import HarnessError, InfraError, InputError
from harness.grading.settings import GradingSettings
from harness.grading.status import Status
from harness.grading.verdict import Verdict
from harness.grading.verifiers.protocol import Answer
from harness.grading.verifiers.tests import without_container
from harness.runs.settings import RunSettings
from harness.runs.store import run as stored
from harness.runs.store.run import Run
from harness.runs.worker import open_worker
from harness.sandbox.settings import Limits
from harness.tasks.predictions import load_predictions
from harness.tasks.sets import load_set
from harness.tasks.task import Task, TaskSet
from harness.workflows import evaluate as workflow
from harness.workflows.compare import compare_runs

__all__ = [
    "Comparison", "GradingSettings", "HarnessError", "InfraError", "InputError", "Limits", "Run", "Status", "Task",
    "TaskSet", "Verdict", "compare", "evaluate", "grade", "load_run", "load_set",
]  # fmt: skip

PathName = str | PathLike[str]
DEFAULTS = GradingSettings()


def grade(task: Task, patch: str | bytes, settings: GradingSettings = DEFAULTS) -> Verdict:
    """Grades one patch in a fresh container, with no cache.

    Raises InfraError if there is no engine. A later fault gives the status `infra_error`.
    """
    data = patch.encode(errors="surrogateescape") if isinstance(patch, str) else patch
    if settled := without_container(data):
        return settled.verdict
    with open_worker(RunSettings(grading=settings)) as worker:
        return worker.grade(task, Answer(data)).verdict


def evaluate(
    tasks: TaskSet,
    predictions: PathName | Sequence[PathName],
    *,
    out: PathName | None = None,
    settings: GradingSettings = DEFAULTS,
    workers: int | None = None,
    repeat: int = 1,
    cache: bool = True,
) -> Run:
    """Grades predictions into a run folder, as `harness eval` does."""
    sources = [predictions] if isinstance(predictions, str | PathLike) else predictions
    if not sources:
        raise InputError("predictions: give at least one")
    with validating("evaluate"):
        plan = RunSettings(
            grading=settings, workers=workers, repeat=repeat, cache=cache, out=Path(out) if out else None
        )
    return workflow.evaluate(tasks, load_predictions(list(map(str, sources)), tasks), plan)


def load_run(path: PathName) -> Run:
    """Opens a stored run folder."""
    return stored.load_run(Path(path))


def compare(
    old: Run | PathName, new: Run | PathName, *, arm: str | None = None, shared_tasks: bool = False
) -> Comparison:
    """Pairs two runs by task and tests whether the new one is worse, as `harness compare` does."""
    before, after = (run.path if isinstance(run, Run) else Path(run) for run in (old, new))
    return compare_runs([before], after, arm, shared_tasks=shared_tasks)
