"""Grades predictions into a run folder, taking up where an earlier run of the same command stopped."""

import logging
import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from harness.errors import InputError
from harness.runs.driver import ProgressListener, resume, run_trials
from harness.runs.identity import Difference, describe_run, differences, fingerprint
from harness.runs.plan import longest_first, plan_arms, plan_trials, record_durations
from harness.runs.pools.pool import open_pool
from harness.runs.settings import RunSettings
from harness.runs.shards import take_shard
from harness.runs.store.folder import open_run
from harness.runs.store.records import RunInfo
from harness.runs.store.run import Run, load_run
from harness.runs.trial import Trial
from harness.tasks.predictions import Submission
from harness.tasks.task import TaskSet

_log = logging.getLogger(__name__)

MAX_TRIALS = 2_000_000


def evaluate(
    tasks: TaskSet, submissions: Sequence[Submission], settings: RunSettings, watcher: ProgressListener | None = None
) -> Run:
    watcher = watcher or ProgressListener()
    if len(tasks.tasks) * len(submissions) * settings.repeat > MAX_TRIALS:
        raise InputError(f"a run holds at most {MAX_TRIALS:,} trials")
    arms = plan_arms(tasks, submissions, settings.repeat)
    whole = describe_run("eval", tasks, arms, settings)
    tasks, info = take_shard(tasks, whole, settings.shard)
    trials = plan_trials(longest_first(tasks.tasks), submissions, info, settings)
    _tell_of_the_plan(tasks, submissions, settings)
    return run_plan(tasks, info, trials, settings, watcher)


def run_plan(
    tasks: TaskSet, info: RunInfo, trials: Sequence[Trial], settings: RunSettings, watcher: ProgressListener
) -> Run:
    out = settings.out or _default_folder(info, settings)
    with open_pool(settings) as pool:
        info.environment.limits = pool.limits
        images = pool.images(tasks.tasks) if (out / "run.json").exists() else {}
        with open_run(out, info, differing=partial(_differences, info, images)) as folder:
            try:
                run_trials(folder, resume(folder, trials, images, watcher), pool, watcher)
            finally:
                record_durations(folder.run.trials)
    return folder.run


def _differences(info: RunInfo, images: Mapping[str, set[str]], earlier: RunInfo) -> list[Difference]:
    """On a cluster, an image may have an id for each engine, and any of them will do."""
    used = earlier.environment.images
    info.environment.images = {name: min(ids) for name, ids in images.items() if used.get(name) not in ids}
    return differences(earlier, info)


def _tell_of_the_plan(tasks: TaskSet, submissions: Sequence[Submission], settings: RunSettings) -> None:
    for file in submissions:
        if file.outside:
            _log.info(f"{file.source}: {len(file.outside)} prediction(s) for ids outside the set: {_few(file.outside)}")
    needy = [task.instance_id for task in tasks.tasks if task.hosts]
    network = settings.grading.network
    if network == "always":
        _log.info("Every task gets the engine's whole network")
    elif needy:
        given = "only the hosts that they name" if network == "auto" else "none"
        _log.info(f"{len(needy)} task(s) need a network and get {given}: {_few(needy)}")


def _few(ids: Sequence[str]) -> str:
    return ", ".join(ids[:3]) + (", ..." if len(ids) > 3 else "")


def _default_folder(info: RunInfo, settings: RunSettings) -> Path:
    """The same for the same work, so that it resumes. A finished run is not what --no-cache or --repeat asks for."""
    names = "-".join([Path(info.set.name).stem, *(arm.name for arm in info.arms)])
    stem = f"{re.sub(r'[^A-Za-z0-9]+', '-', names)[:60].strip('-')}-{fingerprint(info)[:8]}"
    for number in count(1):
        path = Path("runs") / (stem if number == 1 else f"{stem}-{number}")
        if (settings.cache and settings.repeat == 1) or not (path / "run.json").exists() or load_run(path).unfinished:
            return path
    raise AssertionError
