"""`harness bench`, `harness accept` and `harness export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.grading_options import grading_options
from harness.cli.image_options import image_options
from harness.cli.options import Ray, Workers
from harness.errors import Exit
from harness.files import bundled, printable

if TYPE_CHECKING:
    from harness.grading.settings import GradingSettings
    from harness.images.settings import ImageSettings

app = typer.Typer()


@app.command()
@image_options
@grading_options
def bench(
    file: Annotated[Path, typer.Argument(metavar="CONFIG", help="JSON, YAML or TOML; or demo, for a scripted agent.")],
    workspace: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Holds the iterations. Default: in runs/, named after the skill.")
    ] = None,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Rerun suspected regressions on both versions before blocking.")
    ] = False,
    stop_early: Annotated[bool, typer.Option("--stop-early", help="End the run once its gate is decided.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the latest night, even if it was closed.")
    ] = False,
    cache: Annotated[bool, typer.Option(help="Take the verdicts of patches that other runs have graded.")] = True,
    workers: Workers = None,
    ray: Ray = None,
    *,
    grading: "GradingSettings",
    images: "ImageSettings",
) -> None:
    """Run an agent on every task, grade it, compare and gate. Resumes an unfinished iteration."""
    from harness.bench import run as workflow
    from harness.bench.workspace import DEMO, default_workspace
    from harness.cli.progress import progress
    from harness.reports.benchmark_view import overview_blocks
    from harness.reports.blocks import as_text
    from harness.reports.closing import closing_lines
    from harness.reports.gate import gate_blocks
    from harness.runs.config import load_config
    from harness.runs.worker import WorkerSettings

    config = load_config(bundled("images") / "demo" / "nightly.json" if str(file) == DEMO else file)
    workspace = workspace or default_workspace(file, config)
    worker = WorkerSettings(grading=grading, images=images, workers=workers)
    settings = workflow.BenchSettings(worker, ray, cache, confirm, stop_early, resume)
    with progress() as watcher:
        done = workflow.bench(file, config, workspace, settings, watcher)
    if config.agent and config.agent.type == "scripted":
        print("This is a scripted demo agent with no model. Its scores measure nothing.\n")
    print(*closing_lines(done.run), "", sep="\n")
    summed = done.aggregate
    overview = overview_blocks(summed.benchmark, summed.checks, with_score=False) if summed else []
    print(as_text([*overview, *gate_blocks(done.gate, with_score=False)]))
    if done.spent:
        print(f"This night has cost ${done.spent:,.2f}, with any reruns and interrupted attempts")
    if done.aggregate:
        print(printable(f"benchmark.md, report.html and gate.json are in {done.run.path}"))
    raise typer.Exit(done.gate.exit_status)


@app.command()
def accept(
    night: Annotated[Path, typer.Argument(metavar="NIGHT", help="An iteration, or a workspace for its latest.")],
) -> None:
    """Make a night the reference of those to come, even if it is lower or failed."""
    from harness.bench import workspace

    print(printable(f"{workspace.accept(night)} is now the reference of its workspace"))


@app.command()
def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, or an iteration.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .jsonl file to write.")],
    arm: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the first.")] = None,
    trial: Annotated[int, typer.Option(metavar="N", min=1)] = 1,
) -> None:
    """Write an arm's patches as a predictions file that the official harness reads."""
    from harness.workflows import export as workflow

    exported = workflow.export(run, out, arm, trial)
    print(*map(printable, exported.lines), sep="\n")
    raise typer.Exit(Exit.INCOMPLETE if exported.gaps else Exit.DONE)
