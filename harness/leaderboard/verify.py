"""`harness verify`: whether a submission's claims follow from its logs, and its logs' patches are its predictions."""

import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness.errors import Exit, InputError
from harness.files import read_text
from harness.grading.official_rule import has_a_marker, official_reading
from harness.grading.status import Status
from harness.leaderboard.archive import Archive, open_archive
from harness.leaderboard.entry import tallies
from harness.leaderboard.submitted import doubt_from_log
from harness.runs.batch import NO_LISTENER, ProgressListener
from harness.runs.formats.official_logs import LogFolder
from harness.runs.settings import RunSettings
from harness.runs.store.result import LOG_FILE
from harness.runs.store.run import Run, read_stored
from harness.tasks.predictions import Prediction, Submission
from harness.tasks.task import Task, TaskSet
from harness.workflows.evaluate import evaluate


class Remark(NamedTuple):
    about: str
    """An instance id, or a file."""
    text: str


@dataclass
class Verified:
    """What checking a submission showed."""

    tasks: int
    claimed: list[str]
    mismatches: list[Remark] = field(default_factory=list)
    doubts: list[Remark] = field(default_factory=list)
    """Claims that the official rule bears out, and the strict one does not."""
    ungraded: list[Remark] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_markers: bool = True
    rerun: Run | None = None

    @property
    def exit_status(self) -> Exit:
        if self.mismatches:
            return Exit.FAILED
        return Exit.INCOMPLETE if self.ungraded else Exit.DONE


class Rerun(NamedTuple):
    tasks: int
    seed: int
    settings: RunSettings
    listener: ProgressListener = NO_LISTENER


def verify(folders: Sequence[Path], tasks: TaskSet, rerun: Rerun | None = None) -> Verified:
    """Checks a submission against its set. With `rerun`, some of its patches are also graded afresh."""
    out = rerun.settings.out if rerun else None
    if out and (out / "run.json").exists():
        raise InputError(f"{out} holds a run, whose verdicts would be taken for fresh ones. Give another --out")
    tasks.require_swe_bench("verify")
    archive = open_archive(folders)
    patches = {entry.instance_id: entry.prediction.patch for entry in next(iter(archive.predictions.values()))}
    if tasks.by_id.keys().isdisjoint(patches):
        raise InputError(f"the submission's predictions have no id in common with the set {tasks.name}")
    claimed = set(archive.claims)
    found = Verified(len(tasks.tasks), sorted(claimed & tasks.by_id.keys()), list(_in_the_lists(archive, tasks)))
    if not archive.has_results:
        found.notes.append("It has no results.json, so the claims are those of each task's report.json.")
    found.has_markers = not archive.logs or _has_markers(archive)
    for task in tasks.tasks:
        name = task.instance_id
        check = _TaskCheck(task, name in claimed, patches.get(name), archive.logs.get(name))
        found.mismatches += (Remark(name, text) for text in (*check.of_patch(), *check.of_log(found.has_markers)))
        if check.doubt:
            found.doubts.append(Remark(name, check.doubt))
    if rerun:
        _grade_afresh(found, tasks, patches, rerun)
    return found


@dataclass
class _TaskCheck:
    task: Task
    is_claimed: bool
    prediction: bytes | None
    folder: LogFolder | None
    doubt: str = ""

    def of_patch(self) -> Iterator[str]:
        tested, predicted = _plain(self.folder.patch() if self.folder else None), _plain(self.prediction)
        if self.is_claimed and not predicted:
            yield "claimed, but it has no prediction"
        elif tested and tested != predicted:
            yield "its patch.diff is not its prediction"
        elif self.is_claimed and self.folder and not tested:
            yield "claimed, but it has no patch.diff to show what was tested"

    def of_log(self, needs_markers: bool) -> Iterator[str]:
        try:
            log = self.folder.log() if self.folder else None
        except InputError as error:
            yield f"its log cannot be read: {error}"
            return
        if not self.folder or log is None:
            if self.is_claimed:
                yield "claimed, but it has no log"
            elif self.folder and self.folder.was_resolved():
                yield "its report.json says resolved, but it has no log"
            return
        if read_stored(self.folder.path / LOG_FILE) not in (None, log):
            yield "its plain log and its gzipped one differ"
            return
        reading = official_reading(self.task, log, needs_markers=needs_markers)
        if self.is_claimed and not reading.resolved:
            yield f"claimed, but its log does not bear that out: {reading.why_not}"
        elif reading.resolved and not self.is_claimed:
            yield "its log resolves it, but it is not claimed"
        elif self.folder.was_resolved() and not reading.resolved:
            yield f"its report.json says resolved, but its log does not: {reading.why_not}"
        elif self.is_claimed and self.folder.ran_other_tests(self.task):
            yield "claimed, but its eval.sh does not apply the task's tests"
        elif self.is_claimed:
            self.doubt = doubt_from_log(self.task, self.prediction or b"", log)


def _plain(patch: bytes | None) -> bytes:
    """Without what writing it as text, or checking it out, may have changed."""
    return (patch or b"").replace(b"\r\n", b"\n").rstrip(b"\n") if patch and patch.strip() else b""


def _has_markers(archive: Archive) -> bool:
    for folder in archive.logs.values():
        with suppress(InputError):
            if has_a_marker(folder.log() or b""):
                return True
    return False


def _in_the_lists(archive: Archive, tasks: TaskSet) -> Iterator[Remark]:
    for name, times in Counter(archive.claims).items():
        if name not in tasks.by_id:
            yield Remark(name[:200], f"claimed, but it is not in {tasks.name}")
        elif times > 1:
            yield Remark(name, f"claimed {times} times")
    for name in sorted(set(archive.claims).intersection(archive.untried)):
        yield Remark(name[:200], "claimed, but also listed as having no patch or no log")
    first: dict[str, bytes] = {}
    for file, entries in archive.predictions.items():
        for name, times in Counter(entry.instance_id for entry in entries).items():
            if times > 1:
                yield Remark(name, f"it has {times} predictions, and the leaderboard takes one")
        for name, patch in {entry.instance_id: _plain(entry.prediction.patch) for entry in entries}.items():
            if first.setdefault(name, patch) != patch:
                yield Remark(name, f"{file} has another prediction for it")
    for file, counted in tallies(tasks, set(archive.claims)).items():
        if counted and file in archive.tallies and _stated(archive.tallies[file]) != counted:
            yield Remark(file, "its counts are not those of the claims over the whole set")
    for usual, _ in Counter(log.path.parent for log in archive.logs.values()).most_common(1):
        strays = (name for name, log in archive.logs.items() if log.path.parent != usual and name in tasks.by_id)
        yield from (Remark(name, "its folder does not lie with the other logs") for name in strays)


def _stated(file: Path) -> object:
    try:
        return json.loads(read_text(file, 2**24))
    except (ValueError, RecursionError):
        return None


def _grade_afresh(found: Verified, tasks: TaskSet, patches: dict[str, bytes], rerun: Rerun) -> None:
    """Grades some patches again: doubted claims first, then other claims, as those are what a submitter gains by."""
    tried = [name for name in sorted(tasks.by_id) if patches.get(name, b"").strip()]
    random.Random(rerun.seed).shuffle(tried)
    claimed, doubts = set(found.claimed), dict(found.doubts)
    picked = sorted(tried, key=lambda name: (name not in doubts, name not in claimed))[: rerun.tasks]
    if not picked:
        found.notes.append("It has no patch to grade afresh.")
        return
    predictions = {name: Prediction(patches[name]) for name in picked}
    submission = Submission("submission", "submission", predictions, gold=False, outside=[])
    found.rerun = evaluate(tasks.only(picked), [submission], rerun.settings, rerun.listener)
    rows = {row.instance_id: row for row in found.rerun.trials}
    for name in sorted(picked):
        row = rows.get(name)
        cause = row.cause if row else "it did not run"
        if row is None or row.leaderboard_resolved is None or (row.resolved is None and not row.leaderboard_resolved):
            found.ungraded.append(Remark(name, cause))
        elif name in claimed and (not row.leaderboard_resolved or row.status is Status.TAMPERED):
            found.mismatches.append(Remark(name, f"claimed, but graded afresh it is {cause}"))
            doubts.pop(name, None)
        elif name in claimed and not row.resolved:
            doubts[name] = f"graded afresh, it is {cause}"
        elif name not in claimed and row.leaderboard_resolved:
            found.notes.append(f"{name} is not claimed, but resolves when graded afresh.")
    found.doubts = [Remark(*doubt) for doubt in doubts.items()]
