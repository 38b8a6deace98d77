"""A run folder while it is being written. A kill at any moment loses no finished trial."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from harness.errors import InputError
from harness.files import digest, write_atomic, write_json
from harness.grading.evidence import Facts
from harness.runs.records import RunInfo, Trial
from harness.runs.result import CONTROL_FILE, JUNIT_FILE, LOG_FILE, PATCH_FILE, REPORT_FILE, TrialResult
from harness.runs.run import Run, load_info, trial_line

TRIAL_FILE = "trial.json"
_RUN_FILES = ("run.json", "trials.jsonl", "summary.json")


class StoredTrial(BaseModel):
    """trial.json. It is written last, so a folder that has one is whole."""

    format_version: Literal[1] = 1
    row: Trial
    facts: Facts | None = None


def stored_trial(folder: Path) -> StoredTrial | None:
    with suppress(OSError, ValidationError):
        return StoredTrial.model_validate_json((folder / TRIAL_FILE).read_bytes())
    return None


def write_trial(folder: Path, result: TrialResult) -> None:
    if folder.exists():
        for name in (TRIAL_FILE, PATCH_FILE, LOG_FILE, JUNIT_FILE, CONTROL_FILE, REPORT_FILE):
            if name not in result.files:
                (folder / name).unlink(missing_ok=True)
        _remove_drafts(folder)
    for name, content in result.files.items():
        write_atomic(folder / name, content)
    write_json(folder / TRIAL_FILE, StoredTrial(row=result.row, facts=result.facts).model_dump(mode="json"))


def arm_folders(arms: Iterable[str]) -> dict[str, str]:
    """The official spelling of a model's name where that is safe, also on a disk that ignores letter case."""
    taken, folders = set(_RUN_FILES), {}
    for arm in arms:
        name = arm.replace("/", "__")
        if name.lower() in taken or not re.fullmatch(r"\w[\w.+@=-]{0,99}", name, re.ASCII):
            name = f"{re.sub(r'[^A-Za-z0-9]+', '_', name)[:80]}-{digest(arm)[:8]}"
        taken.add(name.lower())
        folders[arm] = name
    return folders


def trial_folder(arm_folder: str, instance_id: str, trial: int) -> str:
    """First trials lie where scripts for the official harness look for them."""
    return f"{arm_folder}/{instance_id}" + (f"/trial-{trial}" if trial > 1 else "")


class RunFolder:
    def __init__(self, path: Path, info: RunInfo) -> None:
        self.run = Run(path, info, [])

    def stored(self, folder: str) -> Trial | None:
        found = stored_trial(self.run.path / folder)
        return found.row if found else None

    def begin(self, kept: Iterable[Trial]) -> None:
        """Start from the rows that an earlier run finished."""
        self.run.trials.extend(kept)
        # Rows of an earlier plan must never stand beside the new run.json.
        write_atomic(self.run.path / "trials.jsonl", "")
        self.save()

    def add(self, result: TrialResult) -> None:
        if result.row.folder:
            write_trial(self.run.path / result.row.folder, result)
        self.run.trials.append(result.row)
        with (self.run.path / "trials.jsonl").open("ab", buffering=0) as rows:
            rows.write(trial_line(result.row).encode())

    def save(self) -> None:
        info = self.run.info
        tasks = {task.instance_id: place for place, task in enumerate(info.set.tasks)}
        arms = {arm.name: place for place, arm in enumerate(info.arms)}
        self.run.trials.sort(key=lambda row: (arms[row.arm], tasks[row.instance_id], row.trial))
        info.environment.images = {row.instance_id: row.image for row in self.run.trials if row.image}
        self.run.save()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"{path}: another run is writing here. Wait for it, or give another folder") from None
    with lock:
        yield


@contextmanager
def open_run(path: Path, info: RunInfo) -> Iterator[RunFolder]:
    """Lock the folder. Call `begin` on it; whatever ends the block, the run's files are then brought up to date."""
    with locked(path):
        _check_same_kind(path, info)
        _remove_drafts(path)
        folder = RunFolder(path, info)
        try:
            yield folder
        finally:
            if folder.run.trials:
                folder.save()


def _check_same_kind(path: Path, info: RunInfo) -> None:
    if not (path / "run.json").exists():
        if any((path / name).exists() and (path / name).stat().st_size for name in _RUN_FILES):
            raise InputError(f"{path}: holds results, but no run.json. Give another --out")
        return
    earlier = load_info(path)
    if earlier.kind != info.kind:
        raise InputError(f"{path}: holds a run of `harness {earlier.kind}`. Give another --out")
    if (earlier.set, earlier.arms) == (info.set, info.arms):
        info.created = earlier.created


def _remove_drafts(folder: Path) -> None:
    for draft in folder.glob(f".{'[0-9a-f]' * 32}.tmp"):
        draft.unlink(missing_ok=True)
