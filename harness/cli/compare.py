"""harness compare"""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from harness.errors import Exit

app = typer.Typer()
MARKDOWN_ROWS = 50


class Format(StrEnum):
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
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.TEXT,
    as_json: Annotated[bool, typer.Option("--json", help="Short for --format json.")] = False,
) -> None:
    """Say whether a run is worse than another, on which tasks, and whether it is noise."""
    from harness.reports.blocks import as_markdown, as_text
    from harness.reports.comparison_view import comparison_blocks, comparison_json
    from harness.workflows.compare import compare_runs

    comparison = compare_runs(runs[:-1], runs[-1], arm, old_arm, shared_tasks)
    if as_json or form is Format.JSON:
        typer.echo(json.dumps(comparison_json(comparison), indent=2))
    elif form is Format.MARKDOWN:
        typer.echo(as_markdown(comparison_blocks(comparison, MARKDOWN_ROWS)), nl=False)
    else:
        typer.echo(as_text(comparison_blocks(comparison)), nl=False)
    raise typer.Exit(Exit.INCOMPLETE if comparison.ungraded else Exit.DONE)
