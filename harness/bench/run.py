"""One night, from its config to its gate."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from harness.agents.settings import CommandSettings
from harness.analysis.comparison import Comparison
from harness.analysis.gate import Gate
from harness.analysis.scores import ArmScores
from harness.analysis.statistics.suspects import RERUNS
from harness.bench import confirm
from harness.bench.agents import Budget, run_agents
from harness.bench.early_stop import EarlyStop
from harness.bench.gate import forget_gate, judge, save_gate, watch_of
from harness.bench.night import Night
from harness.bench.plan import Plan, draw, make_plan
from harness.bench.resume import choose_night, drawn_before
from harness.bench.workspace import claim, drop_old_logs, read_pins
from harness.errors import Exit, InputError
from harness.runs.config import Config
from harness.runs.folder import locked
from harness.runs.pools.pool import Pool, open_pool
from harness.runs.records import RunInfo
from harness.runs.run import Run
from harness.runs.versions import Version
from harness.runs.watcher import Watcher
from harness.runs.worker import WorkerSettings
from harness.runs.workspace import Results
from harness.workflows.aggregate import Aggregate, aggregate, check_previous
from harness.workflows.arms import USUAL_ARMS
from harness.workflows.report import write_page


@dataclass(frozen=True)
class BenchSettings:
    worker: WorkerSettings = field(default_factory=WorkerSettings)
    ray: str | None = None
    cache: bool = True
    confirm: bool = False
    stop_early: bool = False
    resume: bool = False
    """Go on with the latest night, even if it was closed."""


@dataclass(frozen=True)
class Iteration:
    run: Run
    aggregate: Aggregate | None
    """None if the reports could not be written."""
    gate: Gate
    spent: float


def bench(file: Path, config: Config, workspace: Path, settings: BenchSettings, watcher: Watcher) -> Iteration:
    """`file` is where the config came from."""
    if settings.confirm:
        config = config.model_copy(update={"fail_on_regression": True})
    plan = make_plan(config, settings.worker, cache=settings.cache, agents_run_here=not settings.ray)
    check_previous(config)
    for line in plan.left_out():
        watcher.say(line)
    for agent in (version.agent for version in plan.versions.values()):
        if (
            isinstance(agent, CommandSettings)
            and agent.tools
            and workspace.resolve().is_relative_to(agent.tools.resolve())
        ):
            raise InputError(f"{workspace} lies in the agent's tools, which go into its box. Give another --workspace")
    with locked(workspace):
        plan = _as_the_workspace_has_it(plan, workspace)
        config, info = plan.config, plan.describe()
        path, night = choose_night(workspace, plan, info, watcher.say, insist=settings.resume)
        planned = ArmScores(Results(Run(path, info, [])), info.arms[0])
        watch = watch_of(planned, config)
        watch.compare(planned)  # a pinned reference that cannot serve is refused before anything is spent
        had_run, had_spent = night.verdict is not None, night.has_spent(config.max_cost)
        claim(workspace, file)
        night = _begin(path, night, plan, settings)

        budget = Budget(night, path, config.max_cost)
        with (
            _watching_the_agents_files(plan, info, night, path),
            open_pool(plan.worker, watcher.say, ray=settings.ray, threads=config.parallel) as pool,
        ):
            stop = EarlyStop(config, watch, night.looked_early) if settings.stop_early else None
            runs = [run_agents(path, plan, info, pool, budget, watcher, stop)]
            candidate, baseline = USUAL_ARMS.of(path, config)
            comparison = watch.compare(candidate) if settings.confirm else None
            if comparison and confirm.suspects(comparison):
                runs.append(_rerun_suspects(comparison, plan, pool, budget, watcher))
            was_last_try = had_run and bool(pool.nodes) and budget.is_spent == had_spent

        gate = judge(candidate, baseline, config, watch, night)
        gate = replace(gate, only_measures=not gate.checks)
        night.verdict, night.reference = gate.verdict, list(gate.level_nights)
        night.finished |= gate.exit_status is not Exit.INCOMPLETE or not any(run.unfinished for run in runs)
        if was_last_try and not night.finished:
            # Otherwise one stuck trial would keep every later night from measuring anything.
            watcher.say(f"{path} still has gaps, so the next run starts a new night. --resume tries this one again")
            night.finished = True
        elif budget.is_spent and not night.finished:
            watcher.say(f"max_cost is reached: ${night.spent:.2f} spent. Raise it to finish this iteration")
        night.save(path)
        if config.keep_logs:
            drop_old_logs(workspace, config.keep_logs)
        return Iteration(runs[0], _write_reports(path, config, gate, watcher), gate, night.spent)


def _write_reports(path: Path, config: Config, gate: Gate, watcher: Watcher) -> Aggregate | None:
    """The night is stored and decided by now, and a full disk changes neither."""
    try:
        save_gate(gate, path)
        summed = aggregate(path, config, gate=gate)
        write_page(path)
    except OSError as error:
        watcher.say(f"warning: not every report was written ({error}). `gate`, `aggregate` and `report` make them")
        return None
    return summed


def _as_the_workspace_has_it(plan: Plan, workspace: Path) -> Plan:
    """With the sample and the images of the earlier nights."""
    sample, worker = plan.config.sample, plan.worker
    tasks = draw(plan.tasks, sample, drawn_before(workspace, sample)) if sample else plan.tasks
    images = worker.images.model_copy(update={"pins": read_pins(workspace)})
    return replace(plan, tasks=tasks, worker=worker.model_copy(update={"images": images}))


def _begin(path: Path, earlier: Night, plan: Plan, settings: BenchSettings) -> Night:
    config = plan.config
    night = Night(
        checks=_checks(config, path),
        confirm=settings.confirm,
        looked_early=settings.stop_early and not settings.confirm,
        sample_seed=config.sample.seed if config.sample else None,
        spent=earlier.spent,
        changed_meanwhile=earlier.changed_meanwhile,
    )
    forget_gate(path)
    for arm, version in plan.versions.items():
        version.save(path / "versions" / arm)
    night.save(path)
    return night


def _checks(config: Config, path: Path) -> dict[str, Any]:
    return {
        "skill_name": config.skill_name,
        "thresholds": config.thresholds.model_dump(exclude_unset=True),
        "fail_on_regression": config.fail_on_regression,
        "reference": [os.path.relpath(pinned.resolve(), path.resolve()) for pinned in config.reference],
    }


def _rerun_suspects(comparison: Comparison, plan: Plan, pool: Pool, budget: Budget, watcher: Watcher) -> Run:
    ids, old = confirm.suspects(comparison), confirm.old_version(comparison)
    versions = {confirm.REFERENCE: old} if old else {}
    versions[confirm.CANDIDATE] = next(iter(plan.versions.values()))
    watcher.say(f"Running {len(ids)} suspect(s) again, {RERUNS} times on {'each' if old else 'this'} version")
    again = replace(plan, tasks=plan.tasks.only(ids), versions=versions, trials_per_task=RERUNS, cache=False)
    return run_agents(budget.folder / confirm.FOLDER, again, again.describe(), pool, budget, watcher)


@contextmanager
def _watching_the_agents_files(plan: Plan, info: RunInfo, night: Night, path: Path) -> Iterator[None]:
    """Each trial reads them anew. A night in which they changed is closed, however the block ends."""
    try:
        yield
    finally:
        changed = {name for arm in info.arms for name in _changed(arm.inputs, plan.versions[arm.name])}
        if changed or night.changed_meanwhile:
            night.changed_meanwhile, night.finished = night.changed_meanwhile or ", ".join(sorted(changed)), True
            night.save(path)


def _changed(inputs: dict[str, str], version: Version) -> list[str]:
    try:
        now = version.inputs()
    except (InputError, OSError):
        return ["files"]
    return [name for name, value in inputs.items() if now.get(name) != value]
