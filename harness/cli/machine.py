"""`harness images`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.options import Ids, Set, chosen_set, image_options
from harness.errors import Exit, InputError
from harness.files import printable

if TYPE_CHECKING:
    from harness.images.settings import ImageSettings
    from harness.workflows.images import Fetched

# JOINED `harness doctor`.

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


commands = typer.Typer(help="Build, pull, pin and remove images.", no_args_is_help=True)
app.add_typer(commands, name="images")


@commands.command()
@image_options
def build(spec: Set, ids: Ids = None, *, images: "ImageSettings") -> None:
    """Build the images of the tasks that have a recipe."""
    from harness.workflows.images import build_images

    _report(build_images(chosen_set(spec, ids).tasks, images))


@commands.command()
@image_options
def pull(spec: Set, ids: Ids = None, *, images: "ImageSettings") -> None:
    """Pull the images that are missing."""
    from harness.workflows.images import pull_images

    _report(pull_images(chosen_set(spec, ids).tasks, images))


@commands.command()
@image_options
def lock(
    spec: Set,
    ids: Ids = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Its other entries are kept.")] = Path("images.lock.json"),
    *,
    images: "ImageSettings",
) -> None:
    """Pin each image to its digest, for --image-lock."""
    from harness.workflows.images import lock_images

    count = lock_images(chosen_set(spec, ids).tasks, images, out)
    _print(f"Images pinned: {count}. Use them with --image-lock {out}")


@commands.command()
@image_options
def prune(
    spec: Annotated[str | None, typer.Option("--set", metavar="SET", help="Only this set's images.")] = None,
    ids: Ids = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List them, and remove nothing.")] = False,
    *,
    images: "ImageSettings",
) -> None:
    """Remove the images that this tool pulled, built or warmed, and no other."""
    from harness.workflows.images import prune_images

    if spec is None and ids is not None:
        raise InputError("--ids needs --set")
    removed, kept = prune_images(None if spec is None else chosen_set(spec, ids).tasks, images, _print, dry_run=dry_run)
    _print(f"Images {'to remove' if dry_run else 'removed'}: {removed}" + (f". Kept: {kept}" if kept else ""))


def _report(fetched: "Fetched") -> None:
    for failure in fetched.failures.values():
        _say(f"error: {failure}")
    rest = f". Left for the run, as the disk budget is full: {fetched.beyond_budget}" if fetched.beyond_budget else ""
    _print(f"Images here: {fetched.here} of {fetched.asked}{rest}")
    raise typer.Exit(max((failure.exit_status for failure in fetched.failures.values()), default=0))


def _print(text: str) -> None:
    typer.echo(printable(text))


def _say(text: str) -> None:
    typer.echo(printable(text), err=True)
