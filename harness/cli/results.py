"""`harness report`."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import Ids, Set, id_list
from harness.errors import Exit, InputError
from harness.files import printable

# JOINED harness compare

app = typer.Typer()
MARKDOWN_ROWS = 50


class CompareFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


@app.command()
def compare(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="OLD_RUN... NEW_RUN", help="Several old runs are pooled. One run: two of its arms."),
    ],
    arm: Annotated[str | None, typer.Option(help="The new run's arm, if it has several.")] = None,
    old_arm: Annotated[str | None, typer.Option(help="The old runs' arm, if it has another name.")] = None,
    shared_tasks: Annotated[bool, typer.Option("--shared-tasks", help="Use the tasks that the runs share.")] = False,
    form: Annotated[CompareFormat, typer.Option("--format", case_sensitive=False)] = CompareFormat.TEXT,
    as_json: Annotated[bool, typer.Option("--json", help="Short for --format json.")] = False,
) -> None:
    """Say whether a run is worse than another, on which tasks, and whether it is noise."""
    from harness.reports.blocks import as_markdown, as_text
    from harness.reports.comparison import comparison_blocks, comparison_json
    from harness.workflows.compare import compare_runs

    comparison = compare_runs(runs[:-1], runs[-1], arm, old_arm, shared_tasks)
    if as_json or form is CompareFormat.JSON:
        typer.echo(json.dumps(comparison_json(comparison), indent=2))
    elif form is CompareFormat.MARKDOWN:
        typer.echo(as_markdown(comparison_blocks(comparison, MARKDOWN_ROWS)), nl=False)
    else:
        typer.echo(as_text(comparison_blocks(comparison)), nl=False)
    raise typer.Exit(Exit.INCOMPLETE if comparison.ungraded else Exit.DONE)


# JOINED harness gate


class GateFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    JUNIT = "junit"


@app.command()
def gate(
    run: Annotated[Path, typer.Argument(help="A run folder, or a workspace's iteration.")],
    config: Annotated[
        Path | None, typer.Option(help="JSON, YAML or TOML, with the thresholds. Default: a night's own.")
    ] = None,
    against: Annotated[
        list[Path] | None, typer.Option(help="Fail on a significant regression against this run. Repeat it to pool.")
    ] = None,
    arm: Annotated[str | None, typer.Option(help="The arm to judge, if the run has several.")] = None,
    baseline_arm: Annotated[str | None, typer.Option(help="The arm that the improvement ratio is against.")] = None,
    against_arm: Annotated[str | None, typer.Option(help="The reference's arm, if it has another name.")] = None,
    shared_tasks: Annotated[bool, typer.Option("--shared-tasks", help="Use the tasks that the runs share.")] = False,
    form: Annotated[GateFormat, typer.Option("--format", case_sensitive=False)] = GateFormat.TEXT,
    as_json: Annotated[bool, typer.Option("--json", help="Short for --format json.")] = False,
    out: Annotated[Path | None, typer.Option(help="The folder for gate.json and gate.md. [default: RUN]")] = None,
) -> None:
    """Pass or fail a run on its thresholds, and on regression. Exits 0, 1 for a failure, or 3 if incomplete."""
    from harness.bench.gate import SUMMARY_ROWS, gate_run, save_gate
    from harness.reports.blocks import as_markdown, as_text
    from harness.reports.gate import gate_blocks, gate_json, gate_junit
    from harness.runs.config import load_config
    from harness.workflows.compare import Arms

    settings = load_config(config) if config else None
    decision = gate_run(run, settings, against or (), Arms(arm, baseline_arm, against_arm), shared_tasks)
    shown = {
        GateFormat.TEXT: lambda: as_text(gate_blocks(decision)),
        GateFormat.JSON: lambda: json.dumps(gate_json(decision), indent=2) + "\n",
        GateFormat.MARKDOWN: lambda: as_markdown(gate_blocks(decision, SUMMARY_ROWS)),
        GateFormat.JUNIT: lambda: gate_junit(decision),
    }
    try:
        save_gate(decision, out or run)
    except OSError as error:  # a read-only run can still be judged
        typer.echo(printable(f"warning: gate.json was not written ({error}); give --out another folder"), err=True)
    typer.echo(shown[GateFormat.JSON if as_json else form](), nl=False)
    raise typer.Exit(decision.exit_status)


# JOINED harness aggregate


@app.command()
def aggregate(
    iteration: Annotated[Path, typer.Argument(help="WORKSPACE/iteration-N, or any run folder.")],
    skill_name: Annotated[str | None, typer.Option(help="The skill under test. [default: the config's]")] = None,
    config: Annotated[Path | None, typer.Option(help="JSON, YAML or TOML, with the thresholds.")] = None,
    previous: Annotated[
        Path | None,
        typer.Option("--previous", "-p", help="A benchmark.json or an iteration. [default: iteration N-1]"),
    ] = None,
    arm: Annotated[str | None, typer.Option(help="The arm to report as with_skill.")] = None,
    baseline_arm: Annotated[str | None, typer.Option(help="The arm to report as the baseline.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print benchmark.json.")] = False,
) -> None:
    """Write an iteration's benchmark.json and benchmark.md, compared with the previous iteration."""
    from harness.bench.night import load_night
    from harness.reports.benchmark_markdown import overview_blocks
    from harness.reports.blocks import as_text
    from harness.runs.config import Config, load_config
    from harness.workflows import aggregate as workflow
    from harness.workflows.compare import Arms

    flags = {"skill_name": skill_name, "previous_benchmark": previous}
    night = load_night(iteration)
    own = night.config(iteration) if night else Config()
    given = {name: value for name, value in flags.items() if value}
    settings = (load_config(config) if config else own).model_copy(update=given)
    benchmark, checks, incomplete = workflow.aggregate(iteration, settings, Arms(arm, baseline_arm))
    written = f"Wrote benchmark.json and benchmark.md in {iteration}"
    text = as_text([*overview_blocks(benchmark, checks), written])
    typer.echo(json.dumps(benchmark, indent=2) if as_json else text.rstrip())
    raise typer.Exit(Exit.INCOMPLETE if incomplete else Exit.DONE)


# JOINED `harness import`.


@app.command("import")
def import_(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Official summaries, leaderboard results or verdicts by task. Each is one trial."
        ),
    ],
    spec: Set,
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    system: Annotated[
        list[str] | None, typer.Option(help="Of a file with many systems, take this one. May be repeated.")
    ] = None,
    ids: Ids = None,
    name: Annotated[str | None, typer.Option(help="The arm's name. By default, the system's or the file's.")] = None,
    model: Annotated[str | None, typer.Option(help="The model that wrote the patches.")] = None,
    agent: Annotated[str | None, typer.Option(help="The agent that ran it.")] = None,
    published: Annotated[float | None, typer.Option(help="The published score, in percent.")] = None,
) -> None:
    """Make a run from verdicts that were reached elsewhere."""
    from harness.workflows.importing import Labels, describe_import, import_run

    if published is not None and not 0 <= published <= 100:
        raise InputError("--published is a percentage, from 0 to 100")
    labels = Labels(name, model, agent, published)
    run = import_run(files, spec, out, labels, system or (), id_list(ids) or ())
    print(describe_import(run))
    raise typer.Exit(Exit.INCOMPLETE if run.ungraded else Exit.DONE)


@app.command()
def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    form: Annotated[
        str | None, typer.Option("--format", help="terminal (the default), json, markdown, junit, csv or html.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Short for --format json.")] = False,
    out: Annotated[
        list[Path] | None, typer.Option(help="Write this file, in the format of its suffix. May be repeated.")
    ] = None,
    validated: Annotated[
        Path | None, typer.Option(help="A folder from `harness validate`: also score its valid tasks alone.")
    ] = None,
    trend: Annotated[
        list[Path] | None, typer.Option(help="An earlier run for the trend, oldest first. May be repeated.")
    ] = None,
    arm: Annotated[list[str] | None, typer.Option(help="Show only this arm. May be repeated.")] = None,
) -> None:
    """Show a run's scores, their noise, and where its trials ended."""
    from harness.workflows.report import build_report, chosen_format

    if as_json and form and chosen_format(form) != "json":
        raise InputError(f"--json and --format {form} ask for different formats")
    form = "json" if as_json else form
    files = {path: chosen_format(form, path) for path in out or ()}
    shown = chosen_format(form)
    built = build_report(run, validated, trend or (), arm or ())
    for path, kind in files.items():
        built.write(kind, path)
        print(f"Wrote {printable(str(path))}", file=sys.stderr)
    if not files:
        sys.stdout.buffer.write(built.render(shown).encode(errors="backslashreplace"))
    raise typer.Exit(Exit.DONE if built.figures.complete else Exit.INCOMPLETE)
