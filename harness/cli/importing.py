"""`harness import`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import Ids, Set, id_list
from harness.errors import Exit, InputError

app = typer.Typer()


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
