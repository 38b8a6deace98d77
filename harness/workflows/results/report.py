"""`harness report`: a stored run, in the format asked for."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import quote
from typing import Literal

from pydantic import BaseModel

from harness.analysis.breakdown import asked_groups
from harness.certificate.record import Certificate
from harness.certificate.vouching import vouched_for
from harness.documents import validating
from harness.errors import InputError
from harness.files import read_text, write_atomic
from harness.reports.briefing.stored_gate import GATE_FILE
from harness.reports.briefing.summary import brief
from harness.reports.run.exports import as_csv, as_junit
from harness.reports.run.figures import Report, Subsets, summarize
from harness.reports.run.page import as_html
from harness.reports.run.text import markdown_report, terminal_report
from harness.runs.formats import harbor
from harness.runs.formats.registry import has_results, load_results
from harness.runs.store.folder import RUN_FILES
from harness.runs.store.rows import TrialRow, trial_rows
from harness.runs.store.run import Run, iteration_number, iterations, load_run
from harness.tasks.task import TaskSet

MAX_ITERATIONS = 20
PAGE_FILE = "report.html"
SUFFIXES = {"terminal": ".txt", "json": ".json", "markdown": ".md", "junit": ".xml", "csv": ".csv", "html": ".html"}
_OF_A_RUN = (*RUN_FILES, "validation.json", "benchmark.json", "bench.json", "standing.json", GATE_FILE)
_OF_A_HARBOR_JOB = ("result.json", "config.json", "lock.json")


@dataclass(frozen=True)
class RunReport:
    """A run with its figures, ready to be rendered in any format."""

    run: Run
    rows: list[TrialRow]
    figures: Report
    whole: Run
    """With every arm, as the gate judged it."""

    def render(self, form: str) -> str:
        return {
            "terminal": lambda: terminal_report(self.figures),
            "json": lambda: json.dumps(self.figures.model_dump(mode="json"), indent=2) + "\n",
            "markdown": lambda: markdown_report(self.figures),
            "junit": lambda: as_junit(self.figures, self.rows),
            "csv": lambda: as_csv(self.rows),
            "html": lambda: as_html(self.figures, self.run, self.rows, brief(self.whole, _runs_near(self.whole))),
        }[form]()

    def write(self, form: str, path: Path) -> None:
        write_output(path, lambda: self.render(form), example="report.html")


class StoredValidation(BaseModel):
    """What a report needs of validation.json."""

    format_version: Literal[1]
    valid_ids: frozenset[str]
    certificates: dict[str, Certificate] | None = None


def write_output(path: Path, render: Callable[[], str | bytes], example: str) -> None:
    """Writes a file that `--out` names, unless that would replace one of a run's own."""
    if _belongs_to_a_run(path.resolve()):
        raise InputError(f"{path} belongs to a run; give the report another name")
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file, such as {path / example}")
    content = render()
    if path.exists() and not path.is_file():  # /dev/stdout or a pipe, which a rename would replace
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    else:
        write_atomic(path.resolve(), content)


def write_page(folder: Path) -> Path:
    """Write report.html into a run's folder, and return its path."""
    page = folder / PAGE_FILE
    write_atomic(page, build_report(folder).render("html"))
    return page


def build_report(
    folder: Path,
    validated: Path | None = None,
    trend: Sequence[Path] = (),
    arms: Sequence[str] = (),
    by: Sequence[str] = (),
    tasks: TaskSet | None = None,
) -> RunReport:
    """Loads a run and its figures. `tasks` is its set, for a column of `by` or a statement that it did not keep."""
    whole = _load(folder)
    run = _only(whole, arms)
    validation = load_validation(validated, run) if validated else None
    named = [_load(path) for path in trend if path.resolve() != folder.resolve()]
    earlier, warnings = (named, []) if trend else _earlier_iterations(folder.resolve())
    rows = trial_rows(run)
    groups = asked_groups(run.info.set, by, tasks)
    subsets = Subsets(valid=validation.valid_ids if validation else ())
    if validation and validation.certificates is not None:
        vouched = vouched_for(run.info, validation.certificates, tasks)
        subsets = subsets._replace(certified=vouched.ids)
        warnings += vouched.warnings
    return RunReport(run, rows, summarize(run, rows, subsets, earlier, warnings, by=groups, whole=whole), whole)


def load_validation(path: Path, run: Run) -> StoredValidation:
    file = path / "validation.json" if path.is_dir() else path
    with validating(file):
        validation = StoredValidation.model_validate_json(read_text(file))
    if validation.valid_ids.isdisjoint(task.instance_id for task in run.info.set.tasks):
        raise InputError(f"{file}: none of its valid tasks is in this run of {run.info.set.name}")
    return validation


def chosen_format(name: str | None, out: Path | None = None) -> str:
    """The format that is named, or else the one that the file's suffix implies."""
    if name is None and out is None:
        return "terminal"
    suffix_given = out.suffix if out else ""
    wanted = (name or suffix_given).lower().lstrip(".")
    if name and wanted == "text":  # as `compare` and `gate` call it
        return "terminal"
    for form, suffix in SUFFIXES.items():
        if wanted in (form, suffix[1:]):
            return form
    problem = f"no format is called {name!r}" if name else f"{out}: its suffix names no format"
    raise InputError(f"{problem}. --format takes {', '.join(SUFFIXES)}")


def _belongs_to_a_run(file: Path) -> bool:
    if file.name in _OF_A_HARBOR_JOB:
        return harbor.recognises(file.parent)
    return file.name in _OF_A_RUN and has_results(file.parent)


def _runs_near(run: Run) -> list[Path]:
    """Where its gate's reference may lie."""
    return list(run.path.resolve().parent.glob("*/"))


def _load(folder: Path) -> Run:
    if not (folder / "run.json").exists():
        if harbor.recognises(folder):
            return require_a_plan(load_results(folder))
        name = quote(str(folder))
        if has_results(folder):
            raise InputError(
                f"{folder} is another tool's iteration, with no run.json. "
                f"`harness aggregate {name}` writes its report, and `harness view {name}` shows it"
            )
        if nights := iterations(folder):
            raise InputError(
                f"{folder} is a workspace, with no run.json. "
                f"Give one night, such as {nights[max(nights)]}, or run `harness view {name}`"
            )
    return require_a_plan(load_run(folder))


def require_a_plan(run: Run) -> Run:
    """The run, unless no score can be made of it."""
    ids, arms = [task.instance_id for task in run.info.set.tasks], [arm.name for arm in run.info.arms]
    if not ids or not arms or len(set(ids)) < len(ids) or len(set(arms)) < len(arms):
        raise InputError(f"{run.path / 'run.json'}: a run needs at least one task and one arm, each listed once")
    return run


def _only(run: Run, names: Sequence[str]) -> Run:
    known = [arm.name for arm in run.info.arms]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"{run.path} has no arm called {unknown[0]!r}. It has: {', '.join(known)}")
    if not names:
        return run
    info = run.info.model_copy(update={"arms": [arm for arm in run.info.arms if arm.name in names]})
    return replace(run, info=info, trials=[trial for trial in run.trials if trial.arm in names])


def _earlier_iterations(folder: Path) -> tuple[list[Run], list[str]]:
    """The runs before this one in its workspace, and a warning for each that cannot be read."""
    own = iteration_number(folder)
    if own is None:
        return [], []
    earlier = (path for number, path in iterations(folder.parent).items() if number < own)
    paths = [path for path in earlier if (path / "run.json").exists()]
    runs, warnings = [], []
    for path in paths[1 - MAX_ITERATIONS :]:
        try:
            runs.append(_load(path))
        except InputError as error:
            warnings.append(f"{path.name} is left out of the trend: {error}")
    return runs, warnings
