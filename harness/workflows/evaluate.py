"""Grades predictions into a run folder, taking up where an earlier run of the same command stopped."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from harness.errors import InfraError, InputError
from harness.files import digest
from harness.grading.settings import GradingSettings
from harness.grading.verdict import RULE_VERSION
from harness.runs.durations import longest_first, record_durations
from harness.runs.folder import RunFolder, open_run
from harness.runs.jobs import Pool
from harness.runs.plan import Grading, plan_arms, plan_jobs
from harness.runs.pool import open_pool
from harness.runs.records import Arm, Environment, Kind, Rule, RunInfo, SetInfo
from harness.runs.result import TrialResult
from harness.runs.run import Run, load_run
from harness.runs.shards import share
from harness.runs.worker import Keys, WorkerSettings
from harness.tasks.predictions import Submission
from harness.tasks.task import TaskSet
from harness.workflows.watcher import Watcher

MAX_TRIALS = 2_000_000


class EvalSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    worker: WorkerSettings = Field(default_factory=WorkerSettings)
    repeat: int = Field(1, ge=1)
    cache: bool = True
    ray: str | None = None
    shard: tuple[int, int] | None = None
    """(I, N): only the I-th of N parts, counted from 1."""
    out: Path | None = None
    """By default a folder under runs/, named after all that is graded."""


def evaluate(
    tasks: TaskSet, submissions: Sequence[Submission], settings: EvalSettings, watcher: Watcher | None = None
) -> Run:
    watcher, grading = watcher or Watcher(), settings.worker.grading
    if len(tasks.tasks) * len(submissions) * settings.repeat > MAX_TRIALS:
        raise InputError(f"a run holds at most {MAX_TRIALS:,} trials")
    arms = plan_arms(tasks, submissions, settings.repeat)
    tasks, info = share(tasks, describe("eval", tasks, arms, grading), settings.shard)
    keys = Keys(settings.worker)
    jobs = plan_jobs(longest_first(tasks.tasks), submissions, keys, repeat=settings.repeat, cache=settings.cache)
    _tell_of_the_plan(tasks, submissions, settings, watcher)
    return carry_out(info, jobs, settings, watcher)


def describe(kind: Kind, tasks: TaskSet, arms: list[Arm], grading: GradingSettings) -> RunInfo:
    return RunInfo(
        kind=kind,
        set=SetInfo.of(tasks.name, tasks.tasks),
        arms=arms,
        environment=Environment(limits=grading.limits, network=grading.network),
        rule=Rule(name=grading.rule, version=RULE_VERSION),
    )


def carry_out(info: RunInfo, jobs: Sequence[Grading], settings: EvalSettings, watcher: Watcher) -> Run:
    out = settings.out or _default_folder(info, jobs, settings)
    with open_run(out, info) as folder, open_pool(settings.worker, watcher.say, ray=settings.ray) as pool:
        info.environment.limits = pool.limits()
        try:
            _grade(_resume(folder, jobs, pool, watcher), folder, pool, watcher)
        finally:
            record_durations(folder.run.trials)
    return folder.run


def _resume(folder: RunFolder, jobs: Sequence[Grading], pool: Pool, watcher: Watcher) -> list[Grading]:
    """Keeps what is finished, and returns the rest."""
    tasks = {job.task.instance_id: job.task for job in jobs}

    @cache
    def images(instance_id: str) -> set[str]:
        with suppress(InfraError):
            return pool.images(tasks[instance_id])
        return set()

    kept, remaining = [], []
    for job in jobs:
        stored = folder.stored(job.folder) if job.prediction else None
        if row := job.reuse(stored, images(job.task.instance_id) if stored and stored.image else set()):
            kept.append(row)
        else:
            remaining.append(job)
    folder.begin(kept)
    if kept:
        watcher.say(f"Resuming {folder.run.path}: {len(kept)} of {len(jobs)} trials are already graded")
    watcher.begin(len(jobs), kept)
    return remaining


def _grade(jobs: list[Grading], folder: RunFolder, pool: Pool, watcher: Watcher) -> None:
    def store(result: TrialResult) -> None:
        folder.add(result)
        watcher.advance(result.row)

    in_containers = []
    for job in jobs:
        if result := job.at_once():
            store(result)
        else:
            in_containers.append(job)
    for result in pool.run(in_containers):
        store(result)


def _tell_of_the_plan(
    tasks: TaskSet, submissions: Sequence[Submission], settings: EvalSettings, watcher: Watcher
) -> None:
    for file in submissions:
        if file.outside:
            watcher.say(
                f"{file.source}: {len(file.outside)} prediction(s) for ids outside the set: {_few(file.outside)}"
            )
    needy = [task.instance_id for task in tasks.tasks if task.needs_network]
    network = settings.worker.grading.network
    if network == "always":
        watcher.say("Every task gets a network")
    elif needy:
        watcher.say(
            f"{len(needy)} task(s) need a network and get {'one' if network == 'auto' else 'none'}: {_few(needy)}"
        )


def _few(ids: Sequence[str]) -> str:
    return ", ".join(ids[:3]) + (", ..." if len(ids) > 3 else "")


def _default_folder(info: RunInfo, jobs: Sequence[Grading], settings: EvalSettings) -> Path:
    """The same for the same work, so that it resumes. A finished run is not what --no-cache or --repeat asks for."""
    names = "-".join([Path(info.set.name).stem, *(arm.name for arm in info.arms)])
    content = digest(info.set.hash, sorted(f"{job.folder} {job.key}" for job in jobs))
    stem = f"{re.sub(r'[^A-Za-z0-9]+', '-', names)[:60].strip('-')}-{content[:8]}"
    for number in count(1):
        path = Path("runs") / (stem if number == 1 else f"{stem}-{number}")
        if (settings.cache and settings.repeat == 1) or not (path / "run.json").exists() or load_run(path).unfinished:
            return path
    raise AssertionError
