"""`harness report`: a stored run, in the format asked for."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import BaseModel, ValidationError

from harness.errors import InputError, first_problem
from harness.files import read_text, write_atomic
from harness.reports.run.exports import as_csv, as_junit
from harness.reports.run.figures import Report
from harness.reports.run.page import as_html
from harness.reports.run.summarize import ended_table, summarize
from harness.reports.run.text import as_markdown, as_terminal
from harness.runs.store.run import Run, load_run

MAX_ITERATIONS = 20
SUFFIXES = {"terminal": ".txt", "json": ".json", "markdown": ".md", "junit": ".xml", "csv": ".csv", "html": ".html"}
_RUN_FILES = ("run.json", "trials.jsonl", "summary.json", "validation.json", "benchmark.json")
_ITERATION = re.compile(r"iteration-(\d+)")


@dataclass(frozen=True)
class RunReport:
    run: Run
    table: pd.DataFrame
    figures: Report

    def render(self, form: str) -> str:
        return {
            "terminal": lambda: as_terminal(self.figures),
            "json": lambda: json.dumps(self.figures.model_dump(mode="json"), indent=2) + "\n",
            "markdown": lambda: as_markdown(self.figures),
            "junit": lambda: as_junit(self.figures, self.table),
            "csv": lambda: as_csv(self.table),
            "html": lambda: as_html(self.figures, self.run, self.table),
        }[form]()

    def write(self, form: str, path: Path) -> None:
        if path.name in _RUN_FILES and (path.parent / "run.json").exists():
            raise InputError(f"{path} belongs to a run; give the report another name")
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file, such as {path / 'report.html'}")
        content = self.render(form)
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe, which a rename would replace
            path.write_text(content, encoding="utf-8", newline="")
        else:
            write_atomic(path.resolve(), content)


class _Validation(BaseModel):
    format_version: Literal[1]
    valid_ids: frozenset[str]


def write_page(folder: Path) -> Path:
    """Write report.html into a run's folder, and return its path."""
    page = folder / "report.html"
    write_atomic(page, build_report(folder).render("html"))
    return page


def build_report(
    folder: Path, validated: Path | None = None, trend: Sequence[Path] = (), arms: Sequence[str] = ()
) -> RunReport:
    run = _only(_load(folder), arms)
    valid_ids = _valid_ids(validated, run) if validated else None
    named = [_load(path) for path in trend if path.resolve() != folder.resolve()]
    earlier, warnings = (named, []) if trend else _earlier_iterations(folder.resolve())
    table = ended_table(run)
    return RunReport(run, table, summarize(run, table, valid_ids, earlier, warnings))


def chosen_format(name: str | None, out: Path | None = None) -> str:
    """The format that is named, or else the one that the file's suffix implies."""
    if name is None and out is None:
        return "terminal"
    wanted = (name or (out.suffix if out else "")).lower().lstrip(".")
    for form, suffix in SUFFIXES.items():
        if wanted in (form, suffix[1:]):
            return form
    problem = f"no format is called {name!r}" if name else f"{out}: its suffix names no format"
    raise InputError(f"{problem}. --format takes {', '.join(SUFFIXES)}")


def _load(folder: Path) -> Run:
    run = load_run(folder)
    ids, arms = [task.instance_id for task in run.info.set.tasks], [arm.name for arm in run.info.arms]
    if not ids or not arms or len(set(ids)) < len(ids) or len(set(arms)) < len(arms):
        raise InputError(f"{folder / 'run.json'}: a run needs at least one task and one arm, each listed once")
    return run


def _only(run: Run, names: Sequence[str]) -> Run:
    known = [arm.name for arm in run.info.arms]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"{run.path} has no arm called {unknown[0]!r}. It has: {', '.join(known)}")
    if not names:
        return run
    info = run.info.model_copy(update={"arms": [arm for arm in run.info.arms if arm.name in names]})
    return replace(run, info=info, trials=[trial for trial in run.trials if trial.arm in names])


def _valid_ids(path: Path, run: Run) -> frozenset[str]:
    file = path / "validation.json" if path.is_dir() else path
    try:
        ids = _Validation.model_validate_json(read_text(file)).valid_ids
    except ValidationError as error:
        raise InputError(f"{file}: {first_problem(error)}") from error
    if ids.isdisjoint(task.instance_id for task in run.info.set.tasks):
        raise InputError(f"{file}: none of its valid tasks is in this run of {run.info.set.name}")
    return ids


def _earlier_iterations(folder: Path) -> tuple[list[Run], list[str]]:
    if not (this := _ITERATION.fullmatch(folder.name)):
        return [], []
    numbered = sorted(
        (int(match[1]), file.parent)
        for file in folder.parent.glob("iteration-*/run.json")
        if (match := _ITERATION.fullmatch(file.parent.name)) and int(match[1]) < int(this[1])
    )
    runs, warnings = [], []
    for _, path in numbered[1 - MAX_ITERATIONS :]:
        try:
            runs.append(_load(path))
        except InputError as error:
            warnings.append(f"{path.name} is left out of the trend: {error}")
    return runs, warnings
