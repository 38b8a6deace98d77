"""A stored run, read and written whole."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import AliasPath, BaseModel, Field, ValidationError

from harness.documents import validating
from harness.errors import InputError, first_problem
from harness.files import digest, read_rest, read_text, reading, shown_path, write_atomic, write_json
from harness.grading.settings import LEADERBOARD, STRICT
from harness.grading.status import Stage, Status
from harness.runs.store.records import FORMAT_VERSION, MAX_FAILED_TESTS, PUBLISHED, Arm, RunInfo, TrialRecord
from harness.runs.store.result import GRADING_FILES, PATCH_FILE, REPORT_FILE, TRIAL_FILE
from harness.runs.store.tests_status import TestsStatus
from harness.tasks.task import TaskSet
from harness.tasks.verification.kinds import Eval

if TYPE_CHECKING:
    import pandas

MAX_FILE_BYTES = 2**30
_ITERATION = re.compile(r"iteration-(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Run:
    """A run folder's plan and rows. A planned trial with no row, as after Ctrl-C, is ungraded."""

    path: Path
    info: RunInfo
    trials: list[TrialRecord]

    # Only `load_results` fills in these.
    evals: dict[str, Eval] = field(default_factory=dict)
    """By instance id, where there is an eval_metadata.json."""
    requested: dict[tuple[str, str], int] = field(default_factory=dict)
    """By arm and instance id. In a workspace, evals need not have the same number of trials."""
    warnings: list[str] = field(default_factory=list)
    old_skill_arm: str | None = None
    """In another tool's workspace, the arm that ran an earlier version of the skill."""
    foreign_folders: dict[tuple[str, str, int], str] = field(default_factory=dict)
    """In another tool's workspace, whose rows name none: each trial's, by arm, instance id and number."""

    @property
    def shown(self) -> str:
        """Its folder, as reports name it."""
        return shown_path(self.path)

    @property
    def planned(self) -> int:
        return sum(self.owed(arm, task.instance_id) for arm in self.info.arms for task in self.info.set.tasks)

    @property
    def ungraded(self) -> int:
        return self.planned - sum(trial.status.policy.graded for trial in self.trials)

    @property
    def unfinished(self) -> bool:
        """Whether running it again could grade more."""
        return len(self.trials) < self.planned or any(row.status.policy.retried for row in self.trials)

    def owed(self, arm: Arm, instance_id: str) -> int:
        """How many trials of the task were planned for the arm."""
        return self.requested.get((arm.name, instance_id), arm.trials)

    def by_task(self, arm: str | None = None) -> dict[str, list[TrialRecord]]:
        """Each task's rows, in the set's order: those of one arm, or of all."""
        rows: dict[str, list[TrialRecord]] = {task.instance_id: [] for task in self.info.set.tasks}
        for trial in self.trials:
            if arm in (None, trial.arm):
                rows[trial.instance_id].append(trial)
        return rows

    def to_frame(self, tasks: TaskSet | None = None) -> "pandas.DataFrame":
        """A row for each planned trial, with its set's short columns. Given the set, with all of them."""
        from harness.runs.store.frame import as_frame  # pandas is slow to load

        return as_frame(self, tasks)

    def save(self) -> None:
        # The rows go first, so that those of earlier conditions never stand beside the new run.json.
        write_atomic(self.path / "trials.jsonl", "".join(map(trial_line, self.trials)))
        write_json(self.path / "run.json", self.info.model_dump(mode="json"))
        write_json(self.path / "summary.json", official_summary(self))


def trial_line(trial: TrialRecord) -> str:
    return json.dumps(trial.model_dump(mode="json")) + "\n"


def load_run(path: Path) -> Run:
    info = load_info(path)
    file = path / "trials.jsonl"
    lines = read_text(file).split("\n")
    ids, counts = {task.instance_id for task in info.set.tasks}, {arm.name: arm.trials for arm in info.arms}
    trials: dict[tuple[str, str, int], TrialRecord] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            trial = TrialRecord.model_validate_json(line)
        except ValidationError as error:
            # A power cut or a full disk can tear the row being appended; that trial is then still to do.
            if number == len(lines) and error.errors()[0]["type"] == "json_invalid":
                continue
            raise InputError(f"{file}:{number}: {first_problem(error)}") from error
        place = (trial.instance_id, trial.arm, trial.trial)
        if place in trials or trial.instance_id not in ids or trial.trial > counts.get(trial.arm, 0):
            raise InputError(f"{file}:{number}: this trial is recorded twice, or is not in the plan of run.json")
        trials[place] = trial
    run = Run(path, info, list(trials.values()))
    if info.format_version == 1:
        _upgrade(path, info, run.trials)
    return run


def load_info(path: Path) -> RunInfo:
    file = path / "run.json"
    if not file.is_file():
        raise InputError(f"{path} is not a run folder: it has no run.json")
    try:
        stored = json.loads(read_text(file))
        version = stored.get("format_version") if isinstance(stored, dict) else None
        if version not in (1, FORMAT_VERSION):
            raise InputError(f"{file}: format_version is {version}, and this swe-harness reads up to {FORMAT_VERSION}")
        with validating(file):
            return RunInfo.model_validate(stored)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: not valid JSON: {error}") from error


def official_summary(run: Run) -> dict[str, Any]:
    """The official harness's summary, for the first arm's first trial."""
    rows = {row.instance_id: row for row in run.trials if row.arm == run.info.arms[0].name and row.trial == 1}
    return summary_of([task.instance_id for task in run.info.set.tasks], rows)


def summary_of(ids: Iterable[str], rows: Mapping[str, TrialRecord]) -> dict[str, Any]:
    """The official summary of the tasks `ids`. `rows` are by instance id."""
    asked = set(ids)

    def having(*statuses: Status) -> set[str]:
        return {name for name, row in rows.items() if row.status in statuses}

    submitted = rows.keys() - having(Status.NO_PREDICTION)
    resolved, unresolved = having(Status.RESOLVED), having(Status.UNRESOLVED, Status.TAMPERED)
    empty, ours = having(Status.EMPTY_PATCH), having(Status.INFRA_ERROR, Status.ENVIRONMENT_ERROR)
    groups = {
        "submitted": submitted,
        "completed": resolved | unresolved,
        "resolved": resolved,
        "unresolved": unresolved,
        "empty_patch": empty,
        "error": submitted - resolved - unresolved - empty,
        "infra_failure": ours,
        "ambiguous_failure": set(),
    }
    # The official lists cannot tell a trial that never ran from no prediction, or whose fault an error was.
    pending = {"pending_ids": sorted(asked - rows.keys())} if asked - rows.keys() else {}
    reasons = {name: rows[name].note if name in ours else rows[name].status.value for name in sorted(groups["error"])}
    return {
        "total_instances": len(asked),
        **{f"{name}_instances": len(ids) for name, ids in groups.items()},
        **{f"{name}_ids": sorted(ids) for name, ids in groups.items()},
        "incomplete_ids": sorted(asked - submitted),
        **pending,
        "failure_reasons": reasons,
        "schema_version": 2,
    }


class _Format1Findings(BaseModel):
    undone: list[str] = Field(validation_alias=AliasPath("facts", "scrutiny", "undone"))
    unearned: list[str] = Field(validation_alias=AliasPath("facts", "scrutiny", "unearned"))


def _upgrade(folder: Path, info: RunInfo, trials: list[TrialRecord]) -> None:
    """Works out what format 1 left out of a run, from what it stored. The files stay as they are."""
    info.format_version = FORMAT_VERSION
    if info.kind in ("eval", "regrade", "validate"):
        _find_repeats(folder, info, trials)
    if info.rule.name not in (STRICT, LEADERBOARD, PUBLISHED):
        return
    for row in trials:
        row.leaderboard_resolved = _official_verdict(folder, row) if info.rule.name == STRICT else row.resolved
        if row.resolved:
            row.proved, row.no_proof = False, "release 0.1.0 asked for none"
        if row.resolved or 0 < len(row.failed_tests) < MAX_FAILED_TESTS:
            row.failed_count = len(row.failed_tests)
        if row.status is Status.UNRESOLVED and (tests := stored_tests(folder, row)):
            for name, amount in tests.counts.items():
                setattr(row, name, amount)


def _official_verdict(folder: Path, row: TrialRecord) -> bool | None:
    """The strict rule of the time began with the leaderboard's verdict, though not always of the patch as submitted."""
    if row.resolved is None or row.stage in (Stage.NO_PATCH, Stage.DID_NOT_APPLY):
        return row.resolved
    file = folder / (row.folder or "") / TRIAL_FILE
    with suppress(OSError, ValueError):
        found = _Format1Findings.model_validate_json(
            file.read_bytes() if _is_within(file, folder) and file.is_file() else b""
        )
        if not (found.undone or found.unearned):
            return row.resolved or row.status is Status.TAMPERED
    return None


def _find_repeats(folder: Path, info: RunInfo, trials: list[TrialRecord]) -> None:
    """`--repeat` was not recorded, but the rows show which trials graded the same patches."""
    for arm in info.arms:
        rows = [row for row in trials if row.arm == arm.name]
        if arm.trials > 1 and rows:
            patches = {(row.instance_id, row.trial): _patch_of(folder, row) for row in rows}
            sizes = (size for size in range(arm.trials, 0, -1) if arm.trials % size == 0)
            arm.repeat = next(size for size in sizes if _repeats(patches, size))


def _patch_of(folder: Path, row: TrialRecord) -> str:
    if row.key or not row.folder:
        return row.key
    file = folder / row.folder / PATCH_FILE
    with suppress(OSError, ValueError):
        if _is_within(file, folder) and file.is_file():
            return digest(file.read_bytes())
    return row.folder


def _repeats(patches: dict[tuple[str, int], str], size: int) -> bool:
    first: dict[tuple[str, int], str] = {}
    return all(
        first.setdefault((task, (trial - 1) // size), patch) == patch for (task, trial), patch in patches.items()
    )


def iteration_number(path: Path) -> int | None:
    found = _ITERATION.fullmatch(path.resolve().name)
    return int(found[1]) if found else None


def iterations(workspace: Path) -> dict[int, Path]:
    """The workspace's iterations, oldest first."""
    found = ((_ITERATION.fullmatch(path.name), path) for path in workspace.glob("*/"))
    return dict(sorted((int(match[1]), path) for match, path in found if match))


def read_stored(path: Path) -> bytes | None:
    """A trial's file, if it is there."""
    if not path.is_file():
        return None
    with reading(path) as stream:
        return read_rest(stream, MAX_FILE_BYTES, str(path))


def read_report(folder: Path, instance_id: str) -> dict[str, Any]:
    """The task's entry in report.json. Empty where that is missing or damaged."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return dict(json.loads(read_stored(folder / REPORT_FILE) or b"")[instance_id])
    return {}


def stored_tests(run_folder: Path, row: TrialRecord) -> TestsStatus | None:
    """How each of a trial's graded tests fared. None where its tests did not run, or its report is not there."""
    folder = run_folder / (row.folder or "")
    if not row.folder or "\0" in row.folder or not _is_within(folder / REPORT_FILE, run_folder):
        return None
    return TestsStatus.in_report(read_report(folder, row.instance_id))


def trial_path(run: Run, folder: str) -> Path:
    """A row's folder. A run may come from anyone, so it must not lead elsewhere."""
    path = run.path / folder
    if "\0" in folder or not all(_is_within(path / name, run.path) for name in ("", *GRADING_FILES)):
        raise InputError(f"{path} lies outside the run")
    return path


def _is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(folder.resolve())
