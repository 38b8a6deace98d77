"""`harness validate` and `harness merge`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from harness.cli.evaluate import close
from harness.cli.grading_options import grading_options
from harness.cli.image_options import image_options
from harness.cli.options import Ids, Out, Ray, Set, Shard, Workers, chosen_set, shard_numbers
from harness.errors import InputError
from harness.files import printable

if TYPE_CHECKING:
    from harness.grading.settings import GradingSettings
    from harness.images.settings import ImageSettings
    from harness.runs.run import Run
    from harness.runs.validity import Validation

app = typer.Typer()
_CAUSES_SHOWN = 3


@app.command()
@image_options
@grading_options
def validate(
    spec: Set,
    ids: Ids = None,
    repeat: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="Runs with and without the fix.")] = 3,
    find_network: Annotated[
        bool, typer.Option("--find-network", help="Try broken tasks with a network, and record the hosts they need.")
    ] = False,
    workers: Workers = None,
    ray: Ray = None,
    shard: Shard = None,
    out: Out = None,
    *,
    grading: "GradingSettings",
    images: "ImageSettings",
) -> None:
    """Check that each gold patch resolves its task and no patch does not. Exits 1 for a broken or flaky task."""
    from harness.cli.progress import progress
    from harness.runs.worker import WorkerSettings
    from harness.tasks.sets import record_network_needs
    from harness.workflows import validate as workflow
    from harness.workflows.evaluate import EvalSettings

    if find_network and grading.network == "never":
        raise InputError("--find-network cannot go with --network never")
    worker = WorkerSettings(grading=grading, images=images, workers=workers)
    settings = EvalSettings(worker=worker, repeat=repeat, ray=ray, shard=shard_numbers(shard), out=out)
    with progress() as watcher:
        run, found = workflow.validate(chosen_set(spec, ids), settings, watcher, find_network=find_network)
    if found.need_network:
        path = record_network_needs(spec, found.hosts)
        print(printable(f"Need a network, now recorded in {path}: {', '.join(found.need_network)}"))
    _close(run, found)


@app.command()
def merge(
    parts: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Every part that --shard made.")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder to write.")],
) -> None:
    """Join the parts of a sharded run. Refuses gaps and overlaps."""
    from harness.cli.console import say
    from harness.runs import shards
    from harness.workflows.validate import save_validation

    run = shards.merge(parts, out, say)
    if run.info.kind == "validate":
        _close(run, save_validation(run))
    close(run)


def _close(run: "Run", found: "Validation") -> NoReturn:
    groups = {"broken": found.broken, "flaky": found.flaky, "unchecked": found.unchecked}
    lines = [
        line
        for kind, tasks in (groups | {"valid, but the rules differ": found.rules_differ}).items()
        for name, causes in tasks.items()
        for line in (f"{name}: {kind}", *(f"  {cause}" for cause in causes))
    ]
    counts = "".join(f", {len(tasks)} {kind}" for kind, tasks in groups.items() if tasks)
    lines += [f"{len(found.valid_ids)} of {len(run.info.set.tasks)} tasks are valid{counts}"]
    if found.no_proof is not None and found.valid_ids:
        lines.append(f"{len(found.valid_ids) - len(found.no_proof)} of the {len(found.valid_ids)} allow proof")
        causes = Counter(found.no_proof.values()).most_common(_CAUSES_SHOWN)
        lines += [f"  {times} do not: {cause}" for cause, times in causes]
    lines.append(f"Run folder: {run.path}")
    print(*(printable(line).replace("\n", " ") for line in lines), sep="\n")
    raise typer.Exit(found.exit_status)
