"""`harness eval` and `harness regrade`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from harness.cli.grading_options import grading_options
from harness.cli.image_options import image_options
from harness.cli.options import Ids, Out, Ray, Set, Shard, Strict, Workers, chosen_set, id_list, shard_numbers
from harness.errors import Exit
from harness.files import printable

if TYPE_CHECKING:
    from harness.grading.settings import GradingSettings
    from harness.images.settings import ImageSettings
    from harness.runs.run import Run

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
    from harness.runs.worker import WorkerSettings
    from harness.tasks.predictions import load_predictions
    from harness.tasks.sets import load_set
    from harness.workflows.evaluate import EvalSettings, evaluate

    worker = WorkerSettings(grading=grading.model_copy(update={"fail_fast": fail_fast}), images=images, workers=workers)
    with progress() as watcher:
        whole = load_set(spec)
        submissions = load_predictions(predictions, whole)
        settings = EvalSettings(worker=worker, repeat=repeat, cache=cache, ray=ray, shard=shard_numbers(shard), out=out)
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
