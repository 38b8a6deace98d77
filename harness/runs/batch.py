"""Runs a planned batch of trials into a run folder, which may hold some of them already."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from harness.logs import Logger, about_trial
from harness.runs.driver import Driver
from harness.runs.pools.pool import Pool
from harness.runs.store.folder import RunFolder
from harness.runs.store.records import TrialRecord
from harness.runs.store.result import TrialResult
from harness.runs.trial import StepResult, Trial

_log = Logger(__name__)


class ProgressListener:
    """Is told how far a run has got. This one ignores it."""

    def begin(self, planned: int, finished: Sequence[TrialRecord]) -> None:
        pass

    def advance(self, row: TrialRecord) -> None:
        pass


NO_LISTENER = ProgressListener()


def resume(
    folder: RunFolder, trials: Sequence[Trial], images: Mapping[str, set[str]], listener: ProgressListener
) -> list[Trial]:
    """Keeps what is finished, and returns the rest. `images` has the ids that each task's image has now."""
    kept, remaining, is_resumed = [], [], False
    for planned in trials:
        trial = planned.resumed(folder.run.path)
        if row := folder.take(trial.folder, partial(_still_holds, trial, images)):
            kept.append(trial.as_own(TrialResult(row)).row)
            is_resumed = True
            continue
        result = trial.result_without_worker()
        if result and not result.row.folder:
            kept.append(result.row)  # it has no folder to be kept in
        else:
            remaining.append(trial)
    folder.begin(kept)
    if is_resumed:
        _log.info(f"Resuming {folder.run.path}: {len(kept)} of {len(trials)} trials are already graded")
    listener.begin(len(trials), kept)
    return remaining


def _still_holds(trial: Trial, images: Mapping[str, set[str]], row: TrialRecord) -> bool:
    """Whether a stored row can stand for the trial."""
    if not (trial.key and row.key == trial.key and row.status.policy.graded):
        return False
    # An image that is no longer here, as after an eviction, is taken to be the one that its name had.
    here = images.get(row.instance_id)
    if here and row.image and row.image not in here:
        return False
    return trial.cache or not row.cached


def run_trials(
    folder: RunFolder,
    trials: Sequence[Trial],
    pool: Pool,
    listener: ProgressListener,
    *,
    admit: Callable[[Trial], bool] = lambda trial: True,
    is_enough: Callable[[StepResult], bool] = lambda step: False,
    twins: Mapping[str, Sequence[Trial]] | None = None,
) -> None:
    """Runs the trials and stores what they give. `is_enough` sees each step once it is stored, and can end the run.

    `twins` has, by a trial's folder, the others that take its result.
    """

    def record(trial: Trial, step: StepResult) -> None:
        trial.store(folder.run.path, step)
        if step.result:
            row = step.result.row
            folder.add(step.result)
            with about_trial(trial.folder):
                _log.debug("ended as %s%s", row.status, f": {row.note}" if row.note else "")
            listener.advance(row)
            for twin in (twins or {}).get(trial.folder, ()):
                result = twin.as_twin(step.result, of=trial)
                folder.add(result)
                listener.advance(result.row)
        if is_enough(step):
            driver.cancel_all()

    nodes = ", ".join(node.name for node in pool.nodes) or f"no machine ({pool.fault})"
    _log.debug("%d trial(s) to run on %s", len(trials), nodes)
    with Driver(pool, record, admit) as driver:
        driver.submit(*trials)
        driver.wait()
