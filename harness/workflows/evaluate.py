"""`harness eval`: grades predictions into a run folder, taking up where an earlier run of the same command stopped.

This plans the trials and hands them to the driver. What each then does is in runs/trial.py.
"""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from harness.errors import InputError
from harness.logs import keeping_for_run_log
from harness.runs.driver import NO_LISTENER, ProgressListener, resume, run_trials
from harness.runs.identity import Difference, describe_run, differences, fingerprint
from harness.runs.plan import longest_first, plan_arms, plan_trials, record_durations
from harness.runs.pools.pool import open_pool
from harness.runs.settings import RunSettings
from harness.runs.shards import take_shard
from harness.runs.store.folder import open_run
from harness.runs.store.records import MAX_TRIALS, RunInfo
from harness.runs.store.run import Run, load_run
from harness.runs.trial import Trial
from harness.tasks.predictions import Submission
from harness.tasks.task import TaskSet

_log = logging.getLogger(__name__)


def evaluate(
    tasks: TaskSet, submissions: Sequence[Submission], settings: RunSettings, listener: ProgressListener = NO_LISTENER
) -> Run:
    if len(tasks.tasks) * len(submissions) * settings.repeat > MAX_TRIALS:
        raise InputError(f"a run holds at most {MAX_TRIALS:,} trials")
    arms = plan_arms(tasks, submissions, settings.repeat)
    info = describe_run("eval", tasks, arms, settings)
    tasks, info = take_shard(tasks, info, settings.shard)
    trials = plan_trials(longest_first(tasks.tasks), submissions, info, settings)
    with keeping_for_run_log():
        _log_plan(tasks, submissions, settings)
        return run_plan(tasks, info, trials, settings, listener)


def run_plan(
    tasks: TaskSet, info: RunInfo, trials: Sequence[Trial], settings: RunSettings, listener: ProgressListener
) -> Run:
    """Runs those of the trials that the run's folder still lacks."""
    out = settings.out or _default_folder(info, settings)
    with open_pool(settings) as pool:
        info.environment.limits = pool.limits
        images = pool.images(tasks.tasks) if (out / "run.json").exists() else {}

        def differences_from(earlier: RunInfo) -> list[Difference]:
            # On a cluster an image may have an id for each engine, and any of them will do.
            used = earlier.environment.images
            info.environment.images = {name: min(ids) for name, ids in images.items() if used.get(name) not in ids}
            return differences(earlier, info)

        with open_run(out, info, differing=differences_from) as folder:
            try:
                remaining = resume(folder, trials, images, listener)
                run_trials(folder, remaining, pool, listener)
            finally:
                record_durations(folder.run.trials)
    return folder.run


def _log_plan(tasks: TaskSet, submissions: Sequence[Submission], settings: RunSettings) -> None:
    for file in submissions:
        if file.outside:
            _log.info(f"{file.source}: {len(file.outside)} prediction(s) for ids outside the set: {_few(file.outside)}")
    online = [task.instance_id for task in tasks.tasks if task.hosts]
    network = settings.grading.network
    if network == "always":
        _log.info("Every task gets the engine's whole network")
    elif online:
        given = "only the hosts that they name" if network == "auto" else "none"
        _log.info(f"{len(online)} task(s) need a network and get {given}: {_few(online)}")


def _few(ids: Sequence[str]) -> str:
    return ", ".join(ids[:3]) + (", ..." if len(ids) > 3 else "")


def _default_folder(info: RunInfo, settings: RunSettings) -> Path:
    """A folder under runs/ that is named after the work, so that the same command resumes it."""
    names = "-".join([Path(info.set.name).stem, *(arm.name for arm in info.arms)])
    stem = f"{re.sub(r'[^A-Za-z0-9]+', '-', names)[:60].strip('-')}-{fingerprint(info)[:8]}"
    path, number = Path("runs", stem), 1
    # A finished run is not what --no-cache or --repeat asks for.
    wants_fresh_verdicts = not settings.cache or settings.repeat > 1
    while wants_fresh_verdicts and (path / "run.json").exists() and not load_run(path).unfinished:
        number += 1
        path = Path("runs", f"{stem}-{number}")
    return path
