"""One iteration of a benchmark: run the agents, grade, aggregate, compare, report and gate."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.agents.make import make_agent
from harness.analysis.comparison import pair_up
from harness.analysis.gate import Gate
from harness.analysis.scores import ArmScores
from harness.analysis.statistics.paired import ALPHA
from harness.analysis.statistics.stopping import FINAL_ALPHA
from harness.analysis.statistics.suspects import RERUNS
from harness.errors import InputError
from harness.files import digest
from harness.runs.config import Config, EvalSet, read_document
from harness.runs.evals import is_evals_file, load_evals
from harness.runs.folder import locked
from harness.runs.iteration import choose_iteration, drop_old_logs
from harness.runs.pool import open_pool
from harness.runs.run import Run
from harness.runs.versions import Version, load_version, versions_of
from harness.runs.worker import Keys, WorkerSettings
from harness.runs.workspace import Results
from harness.tasks.sets import load_set
from harness.tasks.task import TaskSet
from harness.workflows import confirm
from harness.workflows.agent_trials import Grid, Purse, run_trials
from harness.workflows.aggregate import Aggregate, aggregate, check_previous
from harness.workflows.early_stop import EarlyStop
from harness.workflows.gate import gate_run, reference_of, save_gate
from harness.workflows.report import write_page
from harness.workflows.watcher import Watcher


@dataclass(frozen=True)
class BenchSettings:
    worker: WorkerSettings = field(default_factory=WorkerSettings)
    ray: str | None = None
    cache: bool = True
    confirm: bool = False
    stop_early: bool = False


@dataclass(frozen=True)
class Iteration:
    run: Run
    aggregate: Aggregate
    gate: Gate


def bench(config: Config, workspace: Path, settings: BenchSettings, watcher: Watcher | None = None) -> Iteration:
    watcher = watcher or Watcher()
    config = config.model_copy(update={"fail_on_regression": config.fail_on_regression or settings.confirm})
    config, grid = _plan(config, settings)
    with locked(workspace):
        path, state = choose_iteration(workspace, _digest(grid, config), config.max_cost)
        reference = _reference(path, grid, config)
        old = _old_version(reference) if settings.confirm and reference else None
        state.save(path)
        for arm, version in grid.versions.items():
            version.save(path / "versions" / arm)
        purse = Purse(state, path, config.max_cost)
        with open_pool(grid.worker, watcher.say, ray=settings.ray, threads=config.parallel) as pool:
            stop = EarlyStop(config, reference, regression=not old) if settings.stop_early else None
            runs = [run_trials(path, grid, pool, purse, watcher, stop)]
            gate = gate_run(path, config, alpha=FINAL_ALPHA if stop and not old else ALPHA)
            gate = replace(gate, only_measures=not gate.checks)
            if old and _is_whole(runs[0]) and not runs[0].info.stopped_early and (ids := confirm.suspects(gate)):
                watcher.say(f"Running {len(ids)} suspect(s) again, {RERUNS} times on each version")
                both = {confirm.REFERENCE: old, confirm.CANDIDATE: next(iter(grid.versions.values()))}
                again = replace(grid, tasks=grid.tasks.only(ids), versions=both, trials=RERUNS, cache=False)
                runs.append(run_trials(path / "confirm", again, pool, purse, watcher))
                gate = confirm.confirmed(gate, runs[1])
        if purse.empty and not all(map(_is_whole, runs)):
            watcher.say(f"max_cost is reached: ${state.spent:.2f} spent. Raise it to finish this iteration")
        summed = aggregate(path, config, gate=gate)
        save_gate(gate, path)
        write_page(path)
        state.finished = all(map(_is_whole, runs))
        state.save(path)
        if config.keep_logs:
            drop_old_logs(workspace, config.keep_logs)
    return Iteration(runs[0], summed, gate)


def _plan(config: Config, settings: BenchSettings) -> tuple[Config, Grid]:
    """All that can be wrong with the input is found here, before anything is spent."""
    if not (spec := config.eval_set_path):
        raise InputError("the config has no `eval_set_path`")
    cases = {}
    if is_evals_file(spec):
        cases = {case.task.instance_id: case for case in load_evals(Path(spec), config)}
        tasks = TaskSet(Path(spec).name, tuple(case.task for case in cases.values()))
        name = config.skill_name or read_document(Path(spec), EvalSet).skill_name
        config = config.model_copy(update={"skill_name": name})
    else:
        tasks = load_set(spec, ids=config.ids or None)
    if config.skill_name and not config.skill_path:
        raise InputError(f"the skill {config.skill_name} needs its `skill_path` in the config")
    tasks = tasks.only(config.ids)
    if config.sample and config.sample.size < len(tasks.tasks):
        tasks = tasks.only(random.Random(config.sample.seed).sample(sorted(tasks.by_id), config.sample.size))
    strict = settings.worker.grading.model_copy(update={"strict": True})
    worker, versions = settings.worker.model_copy(update={"grading": strict}), versions_of(config)
    keys = Keys(worker)
    for task in () if cases else tasks.tasks:
        keys.of(task, b"")
    if not settings.ray:  # there, the nodes hold the keys
        for version in versions.values():
            make_agent(version.agent, tasks.tasks[0])
        if config.judge:
            config.judge.key()
    check_previous(config)
    return config, Grid(tasks, cases, versions, config.trials_per_eval, worker, settings.cache)


def _digest(grid: Grid, config: Config) -> str:
    return digest(
        sorted((task.digest, task.problem_statement, task.image) for task in grid.tasks.tasks),
        {arm: version.digest for arm, version in grid.versions.items()},
        grid.trials,
        grid.worker.grading.model_dump(exclude={"warm"}),
        config.model_dump(mode="json", include={"judge", "environment"}),
    )


def _reference(path: Path, grid: Grid, config: Config) -> Sequence[ArmScores]:
    info = grid.info()
    candidate = ArmScores(Results(Run(path, info, [])), info.arms[0])
    reference = reference_of(candidate, config)
    if config.reference:
        pair_up(reference, candidate)
    return reference


def _old_version(reference: Sequence[ArmScores]) -> Version:
    folder = reference[-1].results.run.path / "versions" / reference[-1].arm.name
    if not folder.is_dir():
        raise InputError(f"--confirm runs the reference's agent again, and {folder.parent.parent} does not record it")
    return load_version(folder)


def _is_whole(run: Run) -> bool:
    """A broken task would be broken again, and must not hold up every later night."""
    return run.info.stopped_early or not run.unfinished
