"""harness gate"""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from harness.files import printable

app = typer.Typer()


class Format(StrEnum):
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
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.TEXT,
    as_json: Annotated[bool, typer.Option("--json", help="Short for --format json.")] = False,
    out: Annotated[Path | None, typer.Option(help="The folder for gate.json and gate.md. [default: RUN]")] = None,
) -> None:
    """Pass or fail a run on its thresholds, and on regression. Exits 0, 1 for a failure, or 3 if incomplete."""
    from harness.bench.gate import SUMMARY_ROWS, gate_run, save_gate
    from harness.reports.blocks import as_markdown, as_text
    from harness.reports.gate import gate_blocks, gate_json, gate_junit
    from harness.runs.config import load_config
    from harness.workflows.arms import Arms

    settings = load_config(config) if config else None
    decision = gate_run(run, settings, against or (), Arms(arm, baseline_arm, against_arm), shared_tasks)
    shown = {
        Format.TEXT: lambda: as_text(gate_blocks(decision)),
        Format.JSON: lambda: json.dumps(gate_json(decision), indent=2) + "\n",
        Format.MARKDOWN: lambda: as_markdown(gate_blocks(decision, SUMMARY_ROWS)),
        Format.JUNIT: lambda: gate_junit(decision),
    }
    try:
        save_gate(decision, out or run)
    except OSError as error:  # a read-only run can still be judged
        typer.echo(printable(f"warning: gate.json was not written ({error}); give --out another folder"), err=True)
    typer.echo(shown[Format.JSON if as_json else form](), nl=False)
    raise typer.Exit(decision.exit_status)
