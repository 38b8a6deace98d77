"""Runs a plan's agents into a folder, within the night's budget."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness.bench.early_stop import EarlyStop
from harness.bench.night import Night
from harness.bench.plan import Plan
from harness.bench.resume import agents_would_differ
from harness.bench.workspace import add_pins
from harness.grading.integrity.gold_copies import gold_copy_warning
from harness.runs.batch import resume, run_trials
from harness.runs.folder import open_run
from harness.runs.identity import differences
from harness.runs.pools.pool import Pool
from harness.runs.records import RunInfo
from harness.runs.run import Run
from harness.runs.trial import PlannedTrial, Progress
from harness.runs.watcher import Watcher
from harness.runs.work import stored_work
from harness.runs.workspace import write_eval


@dataclass
class Budget:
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

    def admits(self, trial: PlannedTrial) -> bool:
        """Grading what was already paid for is free."""
        return not self.is_spent or trial.is_paid_for


def run_agents(
    path: Path, plan: Plan, info: RunInfo, pool: Pool, budget: Budget, watcher: Watcher, stop: EarlyStop | None = None
) -> Run:
    trials = plan.trials(info, seed=path.name)
    info.environment.limits = pool.limits
    images = pool.images(plan.tasks.tasks) if (path / "run.json").exists() else {}
    with open_run(path, info, watcher.say, differing=lambda old: agents_would_differ(differences(old, info))) as folder:
        folder.earlier = None  # the work of another agent is of no use to this one
        remaining = resume(folder, trials, images, watcher)
        by_task = {trial.task.instance_id: trial for trial in trials}
        for trial in by_task.values():
            write_eval(path, trial.entry)
        left = Counter(trial.task.instance_id for trial in remaining)

        def is_decided() -> bool:
            if stop and left.total() and not info.stopped_early:
                info.stopped_early = stop.is_decided(folder.run, list(by_task), [not left[name] for name in by_task])
            return info.stopped_early

        def is_enough(progress: Progress) -> bool:
            budget.charge(progress.cost)
            if progress.pins:
                add_pins(budget.folder.parent, progress.pins)
            if not progress.result or progress.is_our_fault:
                return False
            left[progress.result.row.instance_id] -= 1
            return not left[progress.result.row.instance_id] and is_decided()

        if not is_decided():
            run_trials(folder, remaining, pool, watcher, admit=budget.admits, is_enough=is_enough)
        _warn_of_copies(folder.run, plan)
    return folder.run


def _warn_of_copies(run: Run, plan: Plan) -> None:
    for arm in run.info.arms:
        if plan.versions[arm.name].agent.type not in ("gold", "scripted"):
            rows = (row for row in run.trials if row.arm == arm.name and row.trial == 1 and row.folder)
            patches = {row.instance_id: work.patch for row in rows if (work := stored_work(run.path / str(row.folder)))}
            arm.warnings = [warning] if (warning := gold_copy_warning(plan.tasks.by_id, patches)) else []
