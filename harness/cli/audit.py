"""`harness audit`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.image_options import image_options
from harness.cli.options import Ids, Set, chosen_set

if TYPE_CHECKING:
    from harness.images.settings import ImageSettings

app = typer.Typer()


@app.command()
@image_options
def audit(
    spec: Set,
    ids: Ids = None,
    workers: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Tasks checked at once.")] = 4,
    as_json: Annotated[bool, typer.Option("--json", help="Print every finding as JSON.")] = False,
    *,
    images: "ImageSettings",
) -> None:
    """Check that an agent's box does not hold the answer. Exits 1 if a prepared box leaks."""
    from harness.cli.console import err, out
    from harness.images.supply import Supply
    from harness.sandbox.connect import connect
    from harness.workflows import audit as workflow

    tasks = chosen_set(spec, ids)
    text = err if as_json else out
    with connect() as engine, Supply(engine, images, err.print) as supply:
        result = workflow.audit(tasks, supply, workers, lambda task: text.print("\n".join(task.lines())))
    text.print("\n".join(["", *result.summary()]))
    if as_json:
        print(json.dumps(result.model_dump(), indent=2))
    raise typer.Exit(result.exit_status)
