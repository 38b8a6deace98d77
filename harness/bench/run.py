"""Runs one night, from its config to its gate."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from harness.analysis.comparison import Comparison
from harness.analysis.gate import Gate
from harness.analysis.scores import ArmScores
from harness.analysis.statistics.paired import RERUNS
from harness.bench import confirm
from harness.bench.gate import EarlyStop, find_reference, forget_gate, judge, save_gate
from harness.bench.night import Night
from harness.bench.plan import NightPlan, draw, make_plan
from harness.bench.resume import agents_would_differ, choose_night, drawn_before
from harness.bench.workspace import add_pins, claim, drop_old_logs, read_pins
from harness.errors import Exit, InputError
from harness.grading.integrity.gold_copies import gold_copy_warning
from harness.logs import Logger
from harness.runs.batch import ProgressListener, resume, run_trials
from harness.runs.config import Config
from harness.runs.formats.skill_forge import write_eval
from harness.runs.identity import differences
from harness.runs.pools.pool import Pool, open_pool
from harness.runs.settings import RunSettings
from harness.runs.store.folder import locked, open_run
from harness.runs.store.known_sets import remember_set
from harness.runs.store.records import RunInfo
from harness.runs.store.run import Run
from harness.runs.store.work import stored_work
from harness.runs.trial import StepResult, Trial
from harness.runs.versions import AgentVersion
from harness.workflows.results.aggregate import Aggregate, aggregate, check_previous
from harness.workflows.results.compare import USUAL_ARMS
from harness.workflows.results.report import write_page

_log = Logger(__name__)


@dataclass(frozen=True)
class Iteration:
    """How a night ended."""

    run: Run
    aggregate: Aggregate | None
    """None if the reports could not be written."""
    gate: Gate
    spent: float


def bench(file: Path, config: Config, workspace: Path, settings: RunSettings, listener: ProgressListener) -> Iteration:
    """Runs the next night in the workspace, or goes on with the last. `file` is where the config came from."""
    plan = make_plan(config, settings)
    check_previous(config)
    plan.log_left_out()
    _warn_of_idle_workers(config, settings)
    if any(workspace.resolve().is_relative_to(tools.resolve()) for tools in plan.tools_folders):
        raise InputError(f"{workspace} lies in the agent's tools, which go into its box. Give another --workspace")
    with locked(workspace):
        plan = _as_on_earlier_nights(plan, workspace)
        config, info = plan.config, plan.describe()
        path, night = choose_night(workspace, plan, info, insist=settings.resume)
        planned = ArmScores(Run(path, info, [], plan.tasks.evals), info.arms[0])
        reference = find_reference(planned, config)
        reference.compare(planned)  # a pinned reference that cannot serve is refused before anything is spent
        had_run, had_spent = night.verdict is not None, night.has_spent(config.max_cost)
        claim(workspace, file)
        remember_set(info.set.name, config.eval_set_path or "")
        night = _begin(path, night, plan)

        budget = _Budget(night, path, config.max_cost)
        with (
            _watching_the_agents_files(plan, info, night, path),
            open_pool(plan.settings, threads=config.parallel) as pool,
        ):
            stop = EarlyStop(config, reference, night.looked_early) if settings.stop_early else None
            runs = [_run_agents(path, plan, info, pool, budget, listener, stop)]
            candidate, baseline = USUAL_ARMS.of(path, config)
            comparison = reference.compare(candidate) if settings.confirm else None
            if comparison and confirm.suspects(comparison):
                runs.append(_rerun_suspects(comparison, plan, pool, budget, listener))
            # A try counts only if it had a machine, and was not the one that used up the budget.
            was_last_try = had_run and bool(pool.nodes) and budget.is_spent == had_spent

        gate = judge(candidate, baseline, config, reference, night)
        gate = replace(gate, only_measures=not gate.checks)
        _record_ending(budget, gate, has_gaps=any(run.unfinished for run in runs), was_last_try=was_last_try)
        if config.keep_logs:
            drop_old_logs(workspace, config.keep_logs)
        return Iteration(runs[0], _write_reports(path, config, gate), gate, night.spent)


@dataclass
class _Budget:
    """Keeps the night's spending on disk, and admits no agent once `max_cost` is reached."""

    night: Night
    folder: Path
    limit: float | None

    def charge(self, cost: float) -> None:
        if cost:
            self.night.spent += cost
            self.night.save(self.folder)

    @property
    def is_spent(self) -> bool:
        return self.night.has_spent(self.limit)

    def admits(self, trial: Trial) -> bool:
        return not self.is_spent or trial.is_paid_for  # a judge's calls are few beside an agent's


def _run_agents(
    path: Path,
    plan: NightPlan,
    info: RunInfo,
    pool: Pool,
    budget: _Budget,
    listener: ProgressListener,
    stop: EarlyStop | None = None,
) -> Run:
    """Runs the plan's trials into the folder `path`, going on from what that holds."""
    trials = plan.trials(info, seed=path.name)
    info.environment.limits, info.environment.unenforced = pool.limits, pool.unenforced
    images = pool.images(plan.tasks.tasks) if (path / "run.json").exists() else {}
    with open_run(path, info, differing=lambda old: agents_would_differ(differences(old, info))) as folder:
        folder.earlier = None  # the work of another agent is of no use to this one
        remaining = resume(folder, trials, images, listener)
        by_task = {trial.task.instance_id: trial for trial in trials}
        for trial in by_task.values():
            write_eval(path, trial.entry)
        left = Counter(trial.task.instance_id for trial in remaining)

        def is_decided() -> bool:
            if stop and left.total() and not info.stopped_early:
                info.stopped_early = stop.is_decided(folder.run, list(by_task), [not left[name] for name in by_task])
            return info.stopped_early

        def is_enough(step: StepResult) -> bool:
            budget.charge(step.cost)
            if step.pins:
                add_pins(budget.folder.parent, step.pins)
            if not step.result or step.is_our_fault:
                return False
            left[step.result.row.instance_id] -= 1
            return not left[step.result.row.instance_id] and is_decided()

        if not is_decided():
            run_trials(folder, remaining, pool, listener, admit=budget.admits, is_enough=is_enough)
        _warn_of_copies(folder.run, plan)
    return folder.run


def _warn_of_idle_workers(config: Config, settings: RunSettings) -> None:
    if settings.workers and settings.workers > config.parallel:
        _log.warning(
            f"--workers {settings.workers} is more than can be used: it is for tests, and the config's `parallel` "
            f"lets only {config.parallel} trial(s) be under way on a machine. Raise `parallel` to run more at once"
        )


def _warn_of_copies(run: Run, plan: NightPlan) -> None:
    for arm in run.info.arms:
        if plan.versions[arm.name].agent.sees_gold:
            continue
        rows = (row for row in run.trials if row.arm == arm.name and row.trial == 1 and row.folder)
        works = {row.instance_id: stored_work(run.path / str(row.folder), with_outputs=False) for row in rows}
        warning = gold_copy_warning(plan.tasks.by_id, {name: work.patch for name, work in works.items() if work})
        arm.warnings = [warning] if warning else []


def _record_ending(budget: _Budget, gate: Gate, *, has_gaps: bool, was_last_try: bool) -> None:
    """Stores the night's verdict, and whether the next run goes on with it."""
    night, path = budget.night, budget.folder
    night.verdict, night.reference = gate.verdict, list(gate.level_nights)
    if night.finished or gate.exit_status is not Exit.INCOMPLETE or not has_gaps:
        night.finished = True
    elif was_last_try:
        # Otherwise one stuck trial would keep every later night from measuring anything.
        _log.info(f"{path} still has gaps, so the next run starts a new night. --resume tries this one again")
        night.finished = True
    elif budget.is_spent:
        _log.info(f"max_cost is reached: ${night.spent:.2f} spent. Raise it to finish this iteration")
    night.save(path)


def _write_reports(path: Path, config: Config, gate: Gate) -> Aggregate | None:
    """Writes the reports if it can. The night is stored and decided by now, and a full disk changes neither."""
    try:
        save_gate(gate, path)
        summed = aggregate(path, config, gate=gate)
        write_page(path)
    except OSError as error:
        _log.warning(f"not every report was written ({error}). `gate`, `aggregate` and `report` make them")
        return None
    return summed


def _as_on_earlier_nights(plan: NightPlan, workspace: Path) -> NightPlan:
    """The plan with the sample and the images of the earlier nights."""
    sample, settings = plan.config.sample, plan.settings
    tasks = draw(plan.tasks, sample, drawn_before(workspace, sample)) if sample else plan.tasks
    images = settings.images.model_copy(update={"pins": read_pins(workspace)})
    return replace(plan, tasks=tasks, settings=settings.model_copy(update={"images": images}))


def _begin(path: Path, earlier: Night, plan: NightPlan) -> Night:
    """Stores what the night runs and checks. `earlier` is the same night as an earlier run left it."""
    config, settings = plan.config, plan.settings
    checks = {
        "skill_name": config.skill_name,
        "thresholds": config.thresholds.model_dump(exclude_unset=True),
        "fail_on_regression": config.fail_on_regression,
        "reference": [os.path.relpath(pinned.resolve(), path.resolve()) for pinned in config.reference],
    }
    night = Night(
        checks=checks,
        confirm=settings.confirm,
        is_subset=settings.is_subset,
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


def _rerun_suspects(
    comparison: Comparison, plan: NightPlan, pool: Pool, budget: _Budget, listener: ProgressListener
) -> Run:
    ids, old = confirm.suspects(comparison), confirm.old_version(comparison)
    versions = {confirm.REFERENCE: old} if old else {}
    versions[confirm.CANDIDATE] = next(iter(plan.versions.values()))
    _log.info(f"Running {len(ids)} suspect(s) again, {RERUNS} times on {'each' if old else 'this'} version")
    uncached = plan.settings.model_copy(update={"cache": False})
    again = replace(plan, tasks=plan.tasks.only(ids), versions=versions, trials_per_task=RERUNS, settings=uncached)
    return _run_agents(budget.folder / confirm.FOLDER, again, again.describe(), pool, budget, listener)


@contextmanager
def _watching_the_agents_files(plan: NightPlan, info: RunInfo, night: Night, path: Path) -> Iterator[None]:
    """Closes a night in which the agent's files changed, however the block ends: each trial reads them anew."""
    try:
        yield
    finally:
        changed = {name for arm in info.arms for name in _changed(arm.inputs, plan.versions[arm.name])}
        if changed or night.changed_meanwhile:
            night.changed_meanwhile = night.changed_meanwhile or ", ".join(sorted(changed))
            night.finished = True
            night.save(path)


def _changed(inputs: dict[str, str], version: AgentVersion) -> list[str]:
    """The names of the inputs that differ by now."""
    try:
        now = version.inputs()
    except (InputError, OSError):
        return ["files"]
    return [name for name, value in inputs.items() if now.get(name) != value]
