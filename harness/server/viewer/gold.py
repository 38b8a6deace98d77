"""A task's gold patch. A run stores none, so it comes from the set, which is never downloaded."""

from functools import lru_cache
from pathlib import Path

from harness.errors import HarnessError
from harness.reopening.origin import task_of
from harness.runs.store.run import Run, load_info
from harness.server.viewer.trial import ShownText

_NOT_AT_HAND = "The gold patch is not at hand"


def gold_patch(run: Run, instance_id: str, spec: str | None) -> ShownText | str:
    """A task's gold patch, or a sentence that says why there is none."""
    digest = next(task.digest for task in run.info.set.tasks if task.instance_id == instance_id)
    # A run names its own set. Without a hash, a forged one could have any set on this machine shown.
    if not (digest or spec):
        return f"{_NOT_AT_HAND}: this run recorded no hash of the task. Give its set as --set."
    try:
        return _from_the_set(run.path, instance_id, digest, spec)
    except (HarnessError, OSError, ValueError) as error:
        if spec:
            return f"{_NOT_AT_HAND}: {error}"
        # The error may quote a file that the run chose.
        return (
            f"{_NOT_AT_HAND}: no copy of {run.info.set.name} on this machine has the task as it ran, "
            "and the viewer downloads nothing. Give the set's file or folder as --set."
        )


@lru_cache(256)
def _from_the_set(folder: Path, instance_id: str, digest: str, spec: str | None) -> ShownText:
    task = task_of(folder, load_info(folder), instance_id, spec, download=False)
    return ShownText.of(task.patch.encode(errors="backslashreplace"))
