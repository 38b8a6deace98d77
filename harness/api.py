"""The Python API: load a set, grade patches, give rewards, and compare, rank and report runs. See docs/api.md."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path

from harness.analysis.comparison import Comparison
from harness.analysis.ranking import Ranking
from harness.documents import validating
from harness.errors import HarnessError, InfraError, InputError
from harness.grading.settings import GradingSettings
from harness.grading.status import Status
from harness.grading.verdict import Verdict
from harness.grading.verifiers.protocol import Answer
from harness.grading.verifiers.tests import without_container
from harness.images.settings import ImageSettings
from harness.reports.run.figures import Report
from harness.runs.settings import RunSettings
from harness.runs.store import run as stored
from harness.runs.store.run import Run
from harness.runs.worker import open_worker
from harness.sandbox.settings import Limits
from harness.tasks.predictions import load_predictions
from harness.tasks.sets import load_set
from harness.tasks.task import Task, TaskSet, require_set
from harness.training.environment import CommandResult, TaskEnvironment
from harness.training.grade import Grade
from harness.training.grader import DEFAULTS, Grader, patch_argument
from harness.workflows import evaluate as workflow
from harness.workflows.regrading.regrade import regrade as regrade_logs
from harness.workflows.results.compare import compare_runs
from harness.workflows.results.importing import Labels, import_run
from harness.workflows.results.rank import check_outputs, rank_runs, write_ranking
from harness.workflows.results.report import build_report, chosen_format

__all__ = [
    "CommandResult", "Comparison", "Grade", "Grader", "GradingSettings", "HarnessError", "ImageSettings", "InfraError",
    "InputError", "Limits", "Ranking", "Report", "Run", "Status", "Task", "TaskEnvironment", "TaskSet", "Verdict",
    "compare", "evaluate", "grade", "import_results", "load_run", "load_set", "rank", "regrade", "report",
]  # fmt: skip

PathName = str | PathLike[str]


def grade(task: Task, patch: str | bytes, settings: GradingSettings = DEFAULTS) -> Verdict:
    """Grades one patch in a fresh container, with no cache.

    Raises InfraError if there is no engine. A later fault gives the status `infra_error`.
    """
    if not isinstance(task, Task):
        raise InputError(f"task: give one of a set's `tasks`, not a {type(task).__name__}")
    task.require_gradable()
    data = patch_argument(task, patch)
    settled = without_container(data)
    if settled and task.verification.sees_only_the_patch:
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
    name: str | Sequence[str] = (),
    choose_by: str | Sequence[str] = (),
) -> Run:
    """Grades predictions into a run folder, as `harness eval` does."""
    require_set(tasks)
    sources = _several(predictions)
    if not sources:
        raise InputError("predictions: give at least one")
    with validating("evaluate"):
        plan = RunSettings(
            grading=settings, workers=workers, repeat=repeat, cache=cache, out=Path(out) if out else None
        )
    return workflow.evaluate(tasks, load_predictions(sources, tasks, _several(name), _several(choose_by)), plan)


def load_run(path: PathName) -> Run:
    """Opens a stored run folder."""
    return stored.load_run(Path(path))


def compare(
    old: Run | PathName, new: Run | PathName, *, arm: str | None = None, shared_tasks: bool = False
) -> Comparison:
    """Pairs two runs by task and tests whether the new one is worse, as `harness compare` does."""
    return compare_runs([_folder(old)], _folder(new), arm, shared_tasks=shared_tasks)


def import_results(
    tasks: TaskSet,
    files: PathName | Sequence[PathName],
    *,
    out: PathName,
    system: str | Sequence[str] = (),
    name: str | None = None,
    published: float | None = None,
) -> Run:
    """Makes a run from verdicts that were reached elsewhere, as `harness import` does. `published` is a percentage."""
    labels = Labels(name, published_percent=published)
    return import_run(list(map(Path, _several(files))), tasks, Path(out), labels, _several(system))


def regrade(tasks: TaskSet, source: Run | PathName, *, out: PathName, strict: bool = True) -> Run:
    """Grades the logs of a run or of the official harness again, with no container, as `harness regrade` does."""
    require_set(tasks)
    return regrade_logs(_folder(source), tasks, Path(out), strict=strict).run


def rank(
    runs: Run | PathName | Sequence[Run | PathName],
    *,
    out: PathName | Sequence[PathName] = (),
    figure: str | Sequence[str] = (),
    by: str | Sequence[str] = (),
    tasks: TaskSet | None = None,
    arm: str | Sequence[str] = (),
    shared_tasks: bool = False,
    strict: bool = True,
) -> Ranking:
    """Sorts the runs' arms by their scores and tests every pair, as `harness rank` does."""
    folders = [_folder(run) for run in ([runs] if isinstance(runs, Run | str | PathLike) else runs)]
    files, figures = list(map(Path, _several(out))), _several(figure)
    check_outputs(files, figures)
    ranking = rank_runs(
        folders, arms=_several(arm), by=_several(by), tasks=tasks, shared_tasks=shared_tasks, strict=strict
    )
    for file in files:
        write_ranking(ranking, file, figures)
    return ranking


def report(
    run: Run | PathName,
    *,
    out: PathName | Sequence[PathName] = (),
    by: str | Sequence[str] = (),
    tasks: TaskSet | None = None,
    arm: str | Sequence[str] = (),
) -> Report:
    """Works out a run's figures, and writes each file in the format of its suffix, as `harness report` does."""
    files = {file: chosen_format(None, file) for file in map(Path, _several(out))}
    built = build_report(_folder(run), arms=_several(arm), by=_several(by), tasks=tasks)
    for file, form in files.items():
        built.write(form, file)
    return built.figures


def _folder(run: Run | PathName) -> Path:
    return run.path if isinstance(run, Run) else Path(run)


def _several(given: PathName | Sequence[PathName]) -> list[str]:
    return [fspath(one) for one in ([given] if isinstance(given, str | PathLike) else given)]
