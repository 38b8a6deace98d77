"""Trials of one run that have the same patch for the same task. One is graded, and the others take its result."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from harness.runs.batch import ProgressListener
from harness.runs.store.folder import RunFolder, stored_result
from harness.runs.trial import PatchTrial, Trial


def without_twins(
    folder: RunFolder, planned: Sequence[Trial], remaining: Sequence[Trial], listener: ProgressListener
) -> tuple[list[Trial], Mapping[str, list[Trial]]]:
    """The trials that must be run, and by the folder of each, those that take its result.

    The twin of a trial that is graded already gets its result here.
    """
    repeats = {arm.name: arm.repeat for arm in folder.run.info.arms}

    def work(trial: Trial) -> tuple[str, int] | None:
        """What a trial grades. The gradings that `--repeat` asks for stay apart."""
        if not isinstance(trial, PatchTrial) or not (trial.patch or b"").strip():
            return None
        return trial.key, (trial.number - 1) % repeats[trial.arm]

    to_do = {trial.folder for trial in remaining}
    finished = {work(trial): trial for trial in reversed(planned) if trial.folder not in to_do}
    first: dict[tuple[str, int], Trial] = {}
    twins: dict[str, list[Trial]] = {}
    to_run = []
    for trial in remaining:
        key = work(trial)
        graded = finished.get(key) if key else None
        stored = stored_result(folder.run.path / graded.folder) if graded else None
        if graded and stored:
            result = trial.as_twin(stored, of=graded)
            folder.add(result)
            listener.advance(result.row)
        elif key and first.setdefault(key, trial) is not trial:
            twins.setdefault(first[key].folder, []).append(trial)
        else:
            to_run.append(trial)
    return _counting_down(to_run), twins


def _counting_down(trials: Sequence[Trial]) -> list[Trial]:
    """Tells each trial how many of its task follow it, which decides whether a warm layer pays."""
    left, counted = Counter(trial.task.instance_id for trial in trials), []
    for trial in trials:
        left[trial.task.instance_id] -= 1
        counted.append(replace(trial, later=left[trial.task.instance_id]) if isinstance(trial, PatchTrial) else trial)
    return counted
