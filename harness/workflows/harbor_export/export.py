"""Writes a set's tasks into a folder that Harbor takes as a data set."""

import shutil
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from harness.analysis.wording import count, first_few
from harness.errors import InfraError, InputError
from harness.images.names import ImageNames
from harness.images.settings import ImageSettings
from harness.tasks.task import Task, TaskSet
from harness.workflows.harbor_export.folder import task_files
from harness.workflows.harbor_export.parts import Files, NotExportable
from harness.workflows.images import fetch_images


@dataclass
class Exported:
    written: list[Task] = field(default_factory=list)
    refused: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Instance ids, by the reason."""

    def refusals(self) -> list[str]:
        return [f"{first_few(ids)}: {reason}" for reason, ids in self.refused.items()]


def export_set(tasks: TaskSet, out: Path, images: ImageSettings) -> Exported:
    """Writes each task that Harbor can grade as we do, and builds the images that such folders start from."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: is not an empty folder, and Harbor would run all that it holds. Give another --out")
    names, done = ImageNames(images), Exported()
    # Harbor must never find half a set.
    draft = out / ".draft"
    try:
        for task in tasks.tasks:
            try:
                _write(draft / task.instance_id, task_files(task, names))
                done.written.append(task)
            except NotExportable as reason:
                done.refused[str(reason)].append(task.instance_id)
        if not done.written:
            raise InputError("\n  ".join([f"no task of {tasks.name} can be exported:", *done.refusals()]))
        _build_images([task for task in done.written if task.recipe], images)
        for task in done.written:
            (draft / task.instance_id).rename(out / task.instance_id)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return done


def _write(folder: Path, files: Files) -> None:
    for name, file in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(file.content)
        (folder / name).chmod(file.mode)


def _build_images(tasks: list[Task], images: ImageSettings) -> None:
    if not tasks:
        return
    asked, here, failures = fetch_images(tasks, images, build=True)
    if failures:
        raise failures[0]
    if here < asked:
        raise InfraError(f"the disk budget has no room for {count(asked - here, 'image')}: export fewer tasks at once")
