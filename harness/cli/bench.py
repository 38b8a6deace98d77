"""The commands for nightly runs and their workspaces: `bench`, `accept` and `aggregate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from harness.cli import options
from harness.cli.options import exit_status
from harness.cli.process import say
from harness.errors import Exit

if TYPE_CHECKING:
    from harness.runs.config import Config
    from harness.runs.settings import RunSettings


def bench(
    file: Annotated[Path, Argument(metavar="CONFIG", help="JSON, YAML or TOML; or demo, for a scripted agent.")],
    workspace: Annotated[
        Path | None, Option(metavar="DIR", help="Holds the nights. Default: in runs/, named after the skill or config.")
    ] = None,
    ids: options.Ids = None,
    check: Annotated[
        bool, Option("--check", help="Only try the config, key and agent on one task, for two model calls.")
    ] = False,
    confirm: Annotated[
        bool, Option("--confirm", help="Rerun suspected regressions on both versions before blocking.")
    ] = False,
    stop_early: Annotated[bool, Option("--stop-early", help="End the run once its gate is decided.")] = False,
    resume: Annotated[bool, Option("--resume", help="Go on with the latest night, even if it was closed.")] = False,
    cache: options.Cache = True,
    workers: options.Workers = None,
    ray: options.Ray = None,
    *,
    grading: options.Grading,
    images: options.Images,
) -> int:
    """Run an agent on every task, grade it, compare and gate.

    Each such run is a night, stored as WORKSPACE/iteration-N. An unfinished night is resumed.
    """
    from harness.bench import run as workflow
    from harness.bench.config import load_bench_config
    from harness.bench.workspace import default_workspace
    from harness.cli.progress import progress
    from harness.reports.blocks import as_text
    from harness.reports.closing import closing_lines
    from harness.reports.gate import gate_blocks
    from harness.reports.skill_forge.benchmark_md import overview_blocks
    from harness.runs.settings import RunSettings

    only = options.id_list(ids) or []
    config = load_bench_config(file, ids=only, confirm=confirm)
    settings = RunSettings(
        grading=grading,
        images=images,
        workers=workers,
        ray=ray,
        cache=cache,
        confirm=confirm,
        stop_early=stop_early,
        resume=resume,
        is_subset=bool(only),
    )
    if check:
        return _check(config, settings)
    workspace = workspace or default_workspace(file, config, only)
    with progress() as listener:
        done = workflow.bench(file, config, workspace, settings, listener)
    if config.agent and config.agent.type == "scripted":
        say("This is a scripted demo agent with no model. Its scores measure nothing.", "")
    summed = done.aggregate
    overview = overview_blocks(summed.benchmark, summed.checks, with_score=False) if summed else []
    say(*closing_lines(done.run), "", as_text([*overview, *gate_blocks(done.gate, with_score=False)]))
    if done.spent:
        cost = f"${done.spent:,.2f}" if round(done.spent, 2) else "under a cent"
        say(f"This night has cost {cost}, with any judging, reruns and interrupted attempts")
    if summed:
        say(f"benchmark.md, report.html and gate.json are in {done.run.path}")
    return done.gate.exit_status


def _check(config: "Config", settings: "RunSettings") -> int:
    from harness.bench.check import check

    results = check(config, settings)
    for result in results:
        verdict = "ok" if result.status is Exit.DONE else "FAILED"
        say(f"{verdict}: {result.arm} ({result.agent}) on {result.task}: {result.found}")
    say("Nothing was graded, and no night was stored")
    return max(result.status for result in results)


def accept(
    night: Annotated[Path, Argument(metavar="NIGHT", help="An iteration, or a workspace for its latest.")],
) -> int:
    """Make a night the reference of those to come. It may be lower than the last, or have failed."""
    from harness.bench import workspace

    say(f"{workspace.accept(night)} is now the reference of its workspace")
    return Exit.DONE


def aggregate(
    iteration: options.Results,
    skill_name: Annotated[
        str | None, Option(metavar="NAME", help="The skill under test. Default: the config's.")
    ] = None,
    config: options.ConfigFile = None,
    previous: Annotated[
        Path | None,
        Option("--previous", "-p", metavar="PATH", help="A benchmark.json or an iteration. Default: iteration N-1."),
    ] = None,
    arm: Annotated[str | None, Option(metavar="NAME", help="The arm to report as with_skill.")] = None,
    baseline_arm: Annotated[str | None, Option(metavar="NAME", help="The arm to report as the baseline.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print benchmark.json.")] = False,
) -> int:
    """Write an iteration's benchmark.json and benchmark.md. They compare it with the iteration before."""
    from harness.bench.aggregate import aggregate_iteration
    from harness.reports.blocks import as_text
    from harness.reports.skill_forge.benchmark_md import overview_blocks
    from harness.runs.config import load_config
    from harness.workflows.results.compare import Arms

    settings, arms = load_config(config) if config else None, Arms(arm, baseline_arm)
    benchmark, checks, incomplete = aggregate_iteration(
        iteration, settings, arms, skill_name=skill_name, previous=previous
    )
    if as_json:
        say(json.dumps(benchmark, indent=2))
    else:
        written = f"Wrote benchmark.json and benchmark.md in {iteration}"
        say(as_text([*overview_blocks(benchmark, checks), written]).rstrip())
    return exit_status(incomplete=incomplete)
