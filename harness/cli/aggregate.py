"""harness aggregate"""

import json
from pathlib import Path
from typing import Annotated

import typer

from harness.errors import Exit

app = typer.Typer()


@app.command()
def aggregate(
    iteration: Annotated[Path, typer.Argument(help="WORKSPACE/iteration-N, or any run folder.")],
    skill_name: Annotated[str | None, typer.Option(help="The skill under test. [default: the config's]")] = None,
    config: Annotated[Path | None, typer.Option(help="JSON, YAML or TOML, with the thresholds.")] = None,
    previous: Annotated[
        Path | None,
        typer.Option("--previous", "-p", help="A benchmark.json or an iteration. [default: iteration N-1]"),
    ] = None,
    arm: Annotated[str | None, typer.Option(help="The arm to report as with_skill.")] = None,
    baseline_arm: Annotated[str | None, typer.Option(help="The arm to report as the baseline.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print benchmark.json.")] = False,
) -> None:
    """Write an iteration's benchmark.json and benchmark.md, compared with the previous iteration."""
    from harness.bench.night import load_night
    from harness.reports.benchmark_view import overview_blocks
    from harness.reports.blocks import as_text
    from harness.runs.config import Config, load_config
    from harness.workflows import aggregate as workflow
    from harness.workflows.arms import Arms

    flags = {"skill_name": skill_name, "previous_benchmark": previous}
    night = load_night(iteration)
    own = night.config(iteration) if night else Config()
    given = {name: value for name, value in flags.items() if value}
    settings = (load_config(config) if config else own).model_copy(update=given)
    benchmark, checks, incomplete = workflow.aggregate(iteration, settings, Arms(arm, baseline_arm))
    written = f"Wrote benchmark.json and benchmark.md in {iteration}"
    text = as_text([*overview_blocks(benchmark, checks), written])
    typer.echo(json.dumps(benchmark, indent=2) if as_json else text.rstrip())
    raise typer.Exit(Exit.INCOMPLETE if incomplete else Exit.DONE)
