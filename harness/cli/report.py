"""`harness report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from harness.errors import Exit, InputError
from harness.files import printable

app = typer.Typer()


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
