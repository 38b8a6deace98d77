"""Runs agents on tasks into a run folder, doing only what that folder still lacks."""

import random
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from harness.grading.integrity.gold_copies import gold_copy_warning
from harness.runs.evals import EvalCase
from harness.runs.folder import RunFolder, open_run
from harness.runs.iteration import State, entry_of, store_grading, store_work, stored_work
from harness.runs.jobs import Job, Pool
from harness.runs.records import Rule, RunInfo
from harness.runs.run import Run
from harness.runs.solving import Progress, Solving
from harness.runs.versions import Version
from harness.runs.worker import WorkerSettings
from harness.runs.workspace import ASSERTIONS, write_eval
from harness.tasks.task import TaskSet
from harness.workflows.evaluate import describe
from harness.workflows.watcher import Watcher

Stop = Callable[[Run, list[str], list[bool]], bool]
"""Given the run so far, its tasks in planned order and which of them are finished."""


@dataclass(frozen=True)
class Grid:
    tasks: TaskSet
    cases: Mapping[str, EvalCase]
    """By instance id, where the set is an evals.json."""
    versions: Mapping[str, Version]
    trials: int
    worker: WorkerSettings
    cache: bool = True

    def info(self) -> RunInfo:
        arms = [version.arm(name, self.trials) for name, version in self.versions.items()]
        info = describe("bench", self.tasks, arms, self.worker.grading)
        return info.model_copy(update={"rule": Rule(name=ASSERTIONS, version=1)}) if self.cases else info

    def jobs(self, seed: str) -> list[Solving]:
        """Tasks are shuffled, so that any start of the plan is a fair sample. Arms take turns, and turns to lead."""
        tasks, arms, jobs = list(self.tasks.tasks), list(self.versions), []
        random.Random(seed).shuffle(tasks)
        for place, task in enumerate(tasks):
            case = self.cases.get(task.instance_id)
            for trial in range(1, self.trials + 1):
                for arm in arms[:: 1 if (place + trial) % 2 else -1]:
                    folder = f"eval-{task.instance_id}/{arm}" + (f"_{trial}" if self.trials > 1 else "")
                    jobs.append(Solving(task, case, self.versions[arm], arm, trial, folder, self.cache))
        return jobs


@dataclass
class Purse:
    state: State
    folder: Path
    limit: float | None

    def charge(self, cost: float | None) -> None:
        if cost:
            self.state.spent += cost
            self.state.save(self.folder)

    @property
    def empty(self) -> bool:
        return self.limit is not None and self.state.spent >= self.limit

    def admits(self, job: Job[Progress]) -> bool:
        """Grading what was already paid for is free."""
        return not self.empty or (isinstance(job, Solving) and job.work is not None)


def run_trials(path: Path, grid: Grid, pool: Pool, purse: Purse, watcher: Watcher, stop: Stop | None = None) -> Run:
    info, jobs = grid.info(), grid.jobs(seed=path.name)
    info.environment.limits = pool.limits()
    with open_run(path, info) as folder:
        remaining = _resume(folder, jobs, watcher)
        left = Counter(job.task.instance_id for job in remaining)
        order = list(dict.fromkeys(job.task.instance_id for job in jobs))

        def decided() -> bool:
            return bool(stop and left.total() and stop(folder.run, order, [not left[name] for name in order]))

        info.stopped_early = decided()
        with closing(pool.run([] if info.stopped_early else remaining, purse.admits)) as results:
            for progress in results:
                job, result = progress.job, progress.result
                if progress.work:
                    store_work(path / job.folder, progress.work)
                purse.charge(progress.work.record.cost if progress.work else progress.wasted_cost)
                if result:
                    store_grading(path, job, result)
                    folder.add(result)
                    watcher.advance(result.row)
                    left[job.task.instance_id] -= not result.is_our_fault
                    if not left[job.task.instance_id] and decided():
                        info.stopped_early = True
                        break
        _warn_of_copies(folder.run, grid)
    return folder.run


def _resume(folder: RunFolder, jobs: list[Solving], watcher: Watcher) -> list[Solving]:
    path, kept, remaining = folder.run.path, [], []
    for job in jobs:
        if (row := folder.stored(job.folder)) and row.status.policy.graded:
            kept.append(row)
        else:
            remaining.append(replace(job, work=stored_work(path / job.folder)))
    folder.begin(kept)
    for job in {job.task.instance_id: job for job in remaining}.values():
        write_eval(path, entry_of(job))
    if kept:
        watcher.say(f"Resuming {path}: {len(kept)} of {len(jobs)} trials are already graded")
    watcher.begin(len(jobs), kept)
    return remaining


def _warn_of_copies(run: Run, grid: Grid) -> None:
    for arm in run.info.arms:
        if grid.versions[arm.name].agent.type not in ("gold", "scripted"):
            rows = (row for row in run.trials if row.arm == arm.name and row.trial == 1 and row.folder)
            patches = {row.instance_id: work.patch for row in rows if (work := stored_work(run.path / str(row.folder)))}
            arm.warnings = [warning] if (warning := gold_copy_warning(grid.tasks.by_id, patches)) else []
