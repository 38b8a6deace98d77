"""`harness bench`, `harness accept` and `harness export`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.options import Ids, Ray, Set, Workers, chosen_set, grading_options, image_options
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
    from harness.reports.benchmark_markdown import overview_blocks
    from harness.reports.blocks import as_text
    from harness.reports.closing import closing_lines
    from harness.reports.gate import gate_blocks
    from harness.runs.config import load_config
    from harness.runs.settings import RunSettings

    config = load_config(bundled("images") / "demo" / "nightly.json" if str(file) == DEMO else file)
    workspace = workspace or default_workspace(file, config)
    settings = RunSettings(
        grading=grading,
        images=images,
        workers=workers,
        ray=ray,
        cache=cache,
        confirm=confirm,
        stop_early=stop_early,
        resume=resume,
    )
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


# JOINED `harness audit`.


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
    from harness.images.supply import ImageSupply
    from harness.sandbox.registry import connect
    from harness.workflows import audit as workflow

    tasks = chosen_set(spec, ids)
    text = err if as_json else out
    with connect() as backend, ImageSupply(backend, images) as supply:
        result = workflow.audit(tasks, supply, workers, lambda task: text.print("\n".join(task.lines())))
    text.print("\n".join(["", *result.summary()]))
    if as_json:
        print(json.dumps(result.model_dump(), indent=2))
    raise typer.Exit(result.exit_status)
