"""Runs a plan of trials into a run folder, doing only what that folder still lacks."""

from collections.abc import Callable, Mapping, Sequence

from harness.runs.driver import Driver
from harness.runs.folder import RunFolder
from harness.runs.pools.pool import Pool
from harness.runs.records import Trial
from harness.runs.trial import PlannedTrial, Progress
from harness.runs.watcher import Watcher


def resume(
    folder: RunFolder, trials: Sequence[PlannedTrial], images: Mapping[str, set[str]], watcher: Watcher
) -> list[PlannedTrial]:
    """Keeps what is finished, and returns the rest. `images` has the ids that each task's image has now."""
    kept, remaining, stored = [], [], 0
    for planned in trials:
        trial = planned.resumed(folder.run.path)
        row = folder.take(trial.folder, lambda row, trial=trial: _still_holds(row, trial, images))  # type: ignore[misc]
        if row:
            kept.append(trial.placed(row))
            stored += 1
        elif (ended := trial.at_once()) and ended.result and not ended.result.row.folder:
            kept.append(ended.result.row)  # it has no folder to be kept in
        else:
            remaining.append(trial)
    folder.begin(kept)
    if stored:
        watcher.say(f"Resuming {folder.run.path}: {len(kept)} of {len(trials)} trials are already graded")
    watcher.begin(len(trials), kept)
    return remaining


def run_trials(
    folder: RunFolder,
    trials: Sequence[PlannedTrial],
    pool: Pool,
    watcher: Watcher,
    *,
    admit: Callable[[PlannedTrial], bool] = lambda trial: True,
    is_enough: Callable[[Progress], bool] = lambda progress: False,
) -> None:
    """`is_enough` sees each step's progress once it is stored, and can end the run."""

    def record(trial: PlannedTrial, progress: Progress) -> None:
        trial.store(folder.run.path, progress)
        if progress.result:
            folder.add(progress.result)
            watcher.advance(progress.result.row)
        if is_enough(progress):
            driver.cancel_all()

    with Driver(pool, record, admit) as driver:
        driver.submit(*trials)
        driver.wait()


def _still_holds(row: Trial, trial: PlannedTrial, images: Mapping[str, set[str]]) -> bool:
    """An image that is no longer here, as after an eviction, is taken to be the one that its name had."""
    if not (trial.key and row.key == trial.key and row.status.policy.graded):
        return False
    here = images.get(row.instance_id)
    if here and row.image and row.image not in here:
        return False
    return trial.may_be_cached or not row.cached
