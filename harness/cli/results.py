"""The commands that read stored results: `report`, `compare`, `rank`, `gate`, `import` and `export`."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from harness.cli import options
from harness.cli.options import exit_status, id_list
from harness.cli.process import say, say_aside
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.tasks.task import TaskSet

_MARKDOWN_ROWS = 50
_FORMAT = Option("--format", case_sensitive=False, help="How to print the result.")
_Json = Annotated[bool, Option("--json", help="Short for --format json.")]
_SharedTasks = Annotated[bool, Option("--shared-tasks", help="Use the tasks that the runs share.")]
_By = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Break the scores down by year, or a column of the set. May be repeated."),
]
_SetOfColumns = Annotated[
    str | None, Option("--set", metavar="SET", help="The set, for a column or statement that the run did not keep.")
]
_Validated = Annotated[
    Path | None,
    Option(metavar="RUN", help="A folder from `harness validate`: also score its valid and its certified tasks alone."),
]
CompareFormat = StrEnum("CompareFormat", ["text", "json", "markdown"])
GateFormat = StrEnum("GateFormat", ["text", "json", "markdown", "junit"])


def report(
    run: options.StoredRun,
    form: Annotated[
        str | None,
        Option("--format", metavar="NAME", help="text or terminal (the default), json, markdown, junit, csv or html."),
    ] = None,
    as_json: _Json = False,
    out: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Write this file, in the format of its suffix. May be repeated.")
    ] = None,
    validated: _Validated = None,
    trend: Annotated[
        list[Path] | None, Option(metavar="RUN", help="An earlier run for the trend, oldest first. May be repeated.")
    ] = None,
    arm: Annotated[list[str] | None, Option(metavar="NAME", help="Show only this arm. May be repeated.")] = None,
    by: _By = None,
    spec: _SetOfColumns = None,
) -> int:
    """Show a run's scores, their noise, and where its trials ended."""
    from harness.workflows.results.report import build_report, chosen_format

    if as_json:
        if form and chosen_format(form) != "json":
            raise InputError(f"--json and --format {form} ask for different formats")
        form = "json"
    files = {path: chosen_format(form, path) for path in out or ()}
    shown = chosen_format(form)
    built = build_report(run, validated, trend or (), arm or (), by or (), _set_of_columns(spec))
    for path, kind in files.items():
        built.write(kind, path)
        say_aside(f"Wrote {path}")
    if not files:  # the bytes of the file, whatever the terminal's encoding
        sys.stdout.buffer.write(built.render(shown).encode(errors="backslashreplace"))
    return exit_status(incomplete=not built.figures.complete)


def _set_of_columns(spec: str | None) -> "TaskSet | None":
    from harness.tasks.sets import load_any_set

    return load_any_set(spec) if spec else None


def compare(
    runs: Annotated[
        list[Path], Argument(metavar="RUN", help="The old runs, pooled, then the new one. One alone: two of its arms.")
    ],
    arm: Annotated[str | None, Option(metavar="NAME", help="The new run's arm, if it has several.")] = None,
    old_arm: Annotated[str | None, Option(metavar="NAME", help="The old runs' arm, if it has another name.")] = None,
    shared_tasks: _SharedTasks = False,
    same_system: Annotated[
        bool, Option("--same-system", help="The runs are of one system, though their arms' names differ.")
    ] = False,
    form: Annotated[CompareFormat, _FORMAT] = CompareFormat.text,
    as_json: _Json = False,
) -> int:
    """Say whether a run is worse than another, beyond noise. Names the tasks that were lost and gained."""
    from harness.reports.blocks import as_markdown, as_text
    from harness.reports.comparison import comparison_blocks, comparison_json
    from harness.workflows.results.compare import compare_runs

    comparison = compare_runs(runs[:-1], runs[-1], arm, old_arm, shared_tasks)
    if as_json or form is CompareFormat.json:
        text = json.dumps(comparison_json(comparison, same_system=same_system), indent=2)
    elif form is CompareFormat.markdown:
        text = as_markdown(comparison_blocks(comparison, _MARKDOWN_ROWS, same_system=same_system))
    else:
        text = as_text(comparison_blocks(comparison, same_system=same_system))
    say(text.rstrip())
    return exit_status(incomplete=comparison.ungraded)


def rank(
    runs: Annotated[list[Path], Argument(metavar="RUN", help="Runs or imports. Each of their arms is a system.")],
    out: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Also write a .txt, .csv, .md, .tex, .json, .svg, .pdf or .png. May be repeated."),
    ] = None,
    figure: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="For a picture: ranking, cost or pass-at-k. Default: all that the data allows."),
    ] = None,
    by: _By = None,
    spec: _SetOfColumns = None,
    validated: _Validated = None,
    arm: Annotated[list[str] | None, Option(metavar="NAME", help="Rank only this arm. May be repeated.")] = None,
    shared_tasks: _SharedTasks = False,
    strict: options.Strict = True,
    as_json: Annotated[bool, Option("--json", help="Print JSON, which has every pair's test.")] = False,
) -> int:
    """Sort systems by their scores. Says which of them can be told apart."""
    from harness.workflows.results.rank import check_outputs, rank_runs, render, write_ranking

    check_outputs(out or (), figure or ())
    tasks = _set_of_columns(spec)
    ranking = rank_runs(
        runs, arms=arm or (), by=by or (), tasks=tasks, shared_tasks=shared_tasks, strict=strict, validated=validated
    )
    for path in out or ():
        write_ranking(ranking, path, figure or ())
        say_aside(f"Wrote {path}")
    say(str(render(ranking, "json" if as_json else "txt")).rstrip())
    return exit_status(incomplete=not ranking.complete)


def gate(
    run: options.Results,
    config: options.ConfigFile = None,
    against: Annotated[
        list[Path] | None, Option(metavar="RUN", help="Fail on a significant regression against it. Repeat it to pool.")
    ] = None,
    arm: Annotated[str | None, Option(metavar="NAME", help="The arm to judge, if the run has several.")] = None,
    baseline_arm: Annotated[str | None, Option(metavar="NAME", help="The improvement ratio is against it.")] = None,
    against_arm: Annotated[str | None, Option(metavar="NAME", help="The reference's arm, if named otherwise.")] = None,
    shared_tasks: _SharedTasks = False,
    form: Annotated[GateFormat, _FORMAT] = GateFormat.text,
    as_json: _Json = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="For gate.json and gate.md. Default: RUN.")] = None,
) -> int:
    """Pass or fail a run on its thresholds, and on regression. Exits 0, 1 for a failure, or 3 if incomplete."""
    from harness.bench.gate import SUMMARY_ROWS, gate_run, save_gate
    from harness.reports.blocks import as_markdown, as_text
    from harness.reports.gate import gate_blocks, gate_json, gate_junit
    from harness.runs.config import load_config
    from harness.workflows.results.compare import Arms

    settings = load_config(config) if config else None
    decision = gate_run(run, settings, against or (), Arms(arm, baseline_arm, against_arm), shared_tasks)
    try:
        save_gate(decision, out or run)
    except OSError as error:  # a read-only run can still be judged
        say_aside(f"warning: gate.json was not written ({error}); give --out another folder")
    if as_json or form is GateFormat.json:
        text = json.dumps(gate_json(decision), indent=2)
    elif form is GateFormat.markdown:
        text = as_markdown(gate_blocks(decision, SUMMARY_ROWS))
    elif form is GateFormat.junit:
        text = gate_junit(decision)
    else:
        text = as_text(gate_blocks(decision))
    say(text.rstrip())
    return decision.exit_status


def import_(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE", help="Official summaries or logs, other verdicts, iterations, or Harbor jobs."),
    ],
    out: options.NewRun,
    spec: Annotated[
        str | None, Option("--set", metavar="SET", help="The tasks that were asked for. A Harbor job needs none.")
    ] = None,
    system: Annotated[
        list[str] | None, Option(metavar="NAME", help="Of a file with many systems, take this one. May be repeated.")
    ] = None,
    ids: options.Ids = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The arm's name. Default: the system's or the file's.")
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="The model that wrote the patches.")] = None,
    agent: Annotated[str | None, Option(metavar="NAME", help="The agent that ran it.")] = None,
    published: Annotated[float | None, Option(metavar="PERCENT", help="The published score.")] = None,
) -> int:
    """Make a run from verdicts that were reached elsewhere."""
    from harness.reports.imported import describe_import
    from harness.workflows.results.importing import Labels, import_run

    run = import_run(files, spec, out, Labels(name, model, agent, published), system or (), id_list(ids) or ())
    say(describe_import(run))
    return exit_status(incomplete=run.ungraded)


def export(
    run: options.StoredRun,
    out: Annotated[Path, Option(metavar="FILE", help="The .jsonl file to write.")],
    arm: Annotated[str | None, Option(metavar="NAME", help="The arm to export. Default: the first.")] = None,
    trial: Annotated[int, Option(metavar="N", min=1, help="Which of each task's trials.")] = 1,
) -> int:
    """Write an arm's patches as a predictions file. The official harness reads it."""
    from harness.workflows.results import export as workflow

    rows, gaps = workflow.export(run, out, arm, trial)
    say(f"Wrote {rows} prediction(s) to {out}")
    if gaps:
        say("Incomplete: whoever grades this file will score a missing row as a failure. It lacks:")
        say(*(f"  {' '.join(gap.split())}" for gap in gaps))
    return exit_status(incomplete=gaps)
