"""`harness doctor`."""

import typer

from harness.errors import Exit
from harness.files import printable

app = typer.Typer()


@app.command()
def doctor() -> None:
    """Check the engine, disk, CPUs and architecture, and say how to mend each."""
    from harness.workflows.doctor import examine

    failed = False
    for check in examine():
        typer.echo(printable(f"{check.level:8} {check.topic:13} {check.found}"))
        if check.mend:
            typer.echo(f"{'':22} To mend it: {check.mend}")
        failed |= check.level == "failed"
    raise typer.Exit(Exit.INCOMPLETE if failed else Exit.DONE)
