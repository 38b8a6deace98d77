"""`harness eval` and `harness regrade`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from harness.cli.options import (
    Ids,
    Out,
    Ray,
    Set,
    Shard,
    Strict,
    Workers,
    chosen_set,
    grading_options,
    id_list,
    image_options,
    shard_numbers,
)
from harness.errors import Exit, InputError
from harness.files import printable

if TYPE_CHECKING:
    from harness.grading.settings import GradingSettings
    from harness.images.settings import ImageSettings
    from harness.runs.store.run import Run
    from harness.workflows.validate import Validation

app = typer.Typer()


@app.command("eval")
@image_options
@grading_options
def eval_(
    spec: Set,
    predictions: Annotated[
        list[str],
        typer.Option(metavar="FILE|gold", help="A predictions file, or a folder of patches. May be repeated."),
    ],
    ids: Ids = None,
    repeat: Annotated[int, typer.Option(metavar="N", min=1, help="Grade each patch this many times.")] = 1,
    workers: Workers = None,
    ray: Ray = None,
    fail_fast: Annotated[
        bool, typer.Option("--fail-fast", help="Stop a trial at its first graded failure. Its credit is then unknown.")
    ] = False,
    cache: Annotated[bool, typer.Option(help="Take the verdicts of patches that other runs have graded.")] = True,
    shard: Shard = None,
    out: Out = None,
    *,
    grading: "GradingSettings",
    images: "ImageSettings",
) -> None:
    """Grade patches, each in a fresh container."""
    from harness.cli.progress import progress
    from harness.runs.settings import RunSettings
    from harness.tasks.predictions import load_predictions
    from harness.tasks.sets import load_set
    from harness.workflows.evaluate import evaluate

    grading = grading.model_copy(update={"fail_fast": fail_fast})
    with progress() as watcher:
        whole = load_set(spec)
        submissions = load_predictions(predictions, whole)
        settings = RunSettings(
            grading=grading,
            images=images,
            workers=workers,
            repeat=repeat,
            cache=cache,
            ray=ray,
            shard=shard_numbers(shard),
            out=out,
        )
        run = evaluate(whole.only(id_list(ids)), submissions, settings, watcher)
    close(run)


@app.command()
def regrade(
    source: Annotated[
        Path, typer.Argument(metavar="RUN_OR_LOG_FOLDER", help="A run folder, or logs of the official harness.")
    ],
    spec: Set,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder to write.")],
    ids: Ids = None,
    strict: Strict = True,
) -> None:
    """Grade stored logs again with no container, and list the verdicts that change."""
    from harness.workflows import regrade as workflow

    regraded = workflow.regrade(source, chosen_set(spec, ids), out, strict=strict)
    if regraded.outside:
        print(f"{regraded.outside} stored trial(s) are for ids outside the set")
    which = " by the leaderboard's rule, the one that both runs have verdicts of" if regraded.by_leaderboard else ""
    print(f"{len(regraded.changes)} verdict(s) changed{which}")
    for change in regraded.changes:
        now = change.now
        why = now.note or ", ".join(now.failed_tests[:3])
        line = f"  {now.arm} {now.instance_id} trial {now.trial}: {change.before} -> {now.status}"
        print(printable(line + (f" ({why})" if why else "")).replace("\n", " "))
    close(regraded.run)


def close(run: "Run") -> NoReturn:
    from harness.reports.closing import closing_lines

    print(*closing_lines(run), printable(f"Run folder: {run.path}"), sep="\n")
    raise typer.Exit(Exit.INCOMPLETE if run.ungraded else Exit.DONE)


# JOINED `harness validate` and `harness merge`.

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
    from harness.runs.settings import RunSettings
    from harness.tasks.sets import record_network_needs
    from harness.workflows import validate as workflow

    if find_network and grading.network == "never":
        raise InputError("--find-network cannot go with --network never")
    settings = RunSettings(
        grading=grading, images=images, workers=workers, repeat=repeat, ray=ray, shard=shard_numbers(shard), out=out
    )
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
    from harness.runs import shards
    from harness.workflows.validate import save_validation

    run = shards.merge(parts, out)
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
