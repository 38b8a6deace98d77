"""Grades stored logs again, with no container."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.errors import InfraError, InputError
from harness.grading.evidence import Evidence
from harness.grading.grader import Graded, assess
from harness.grading.parsers.registry import get_parser
from harness.grading.status import Status
from harness.grading.verdict import RULE_VERSION, without_tests
from harness.runs.folder import TRIAL_FILE, arm_folders, open_run, stored_trial, trial_folder
from harness.runs.official_logs import LogFolder, find_logs, read_stored
from harness.runs.records import Arm, Rule, RunInfo, SetInfo, Trial
from harness.runs.result import CONTROL_FILE, JUNIT_FILE, LOG_FILE, PATCH_FILE, TrialResult, trial_result
from harness.runs.run import Run, load_run
from harness.runs.worker import ungraded
from harness.tasks.task import Task, TaskSet

_KEPT = {"arm", "trial", "seconds", "tokens", "cost", "steps", "skill_used", "cached"}


@dataclass(frozen=True)
class Change:
    before: str
    now: Trial


@dataclass(frozen=True)
class Regraded:
    run: Run
    changes: list[Change]
    outside: int
    """Stored trials of tasks that are not in the set."""


def regrade(source: Path, tasks: TaskSet, out: Path) -> Regraded:
    if not source.is_dir():
        raise InputError(f"{source}: no such folder")
    if source.resolve() == out.resolve():
        raise InputError("--out must be another folder, so that the earlier verdicts are kept")
    for name in {task.log_parser for task in tasks.tasks if not task.junit_xml}:
        get_parser(name)
    return _our_run(load_run(source), tasks, out) if (source / "run.json").exists() else _logs(source, tasks, out)


def _our_run(old: Run, tasks: TaskSet, out: Path) -> Regraded:
    if old.info.kind == "import":
        raise InputError(f"{old.path}: an imported run holds no logs")
    asked = [tasks.by_id[task.instance_id] for task in old.info.set.tasks if task.instance_id in tasks.by_id]
    if not asked:
        raise InputError(f"{old.path}: no id in common with the set {tasks.name}")
    info = RunInfo(
        kind="regrade",
        set=SetInfo.of(tasks.name, asked),
        rule=Rule(name=old.info.rule.name, version=RULE_VERSION),
        **old.info.model_dump(include={"arms", "environment", "shard", "whole_set", "stopped_early"}),
    )
    rows = [row for row in old.trials if row.instance_id in tasks.by_id]
    results = ((_again(old.path, row, tasks.by_id[row.instance_id]), str(row.status)) for row in rows)
    return _write(out, info, results, len(old.trials) - len(rows))


def _again(run: Path, row: Trial, task: Task) -> TrialResult:
    if not row.folder:
        return TrialResult(row)
    folder = run / row.folder
    if not (folder.resolve().is_relative_to(run.resolve()) and (stored := stored_trial(folder))):
        raise InputError(f"{folder}: this trial's {TRIAL_FILE} is missing or damaged, or lies outside the run")
    patch, log = read_stored(folder / PATCH_FILE), read_stored(folder / LOG_FILE)
    if not stored.facts:
        graded = Graded(without_tests(row.status, row.note))
    elif log is None:
        graded = ungraded(InfraError("the stored run no longer has this trial's log"))
    else:
        evidence = Evidence(stored.facts, log, read_stored(folder / JUNIT_FILE), {}, read_stored(folder / CONTROL_FILE))
        graded = Graded(assess(task, patch or b"", evidence), evidence, row.image, row.network)
    return trial_result(task, patch, graded, **row.model_dump(include=_KEPT))


def _logs(source: Path, tasks: TaskSet, out: Path) -> Regraded:
    found = list(find_logs(source))
    if not found:
        raise InputError(f"{source}: neither a run folder nor official logs, which are INSTANCE_ID/{LOG_FILE}")
    inside = {(log.arm, log.instance_id): log for log in found if log.instance_id in tasks.by_id}
    if not inside:
        raise InputError(f"{source}: its logs, such as {found[0].instance_id}, have no id in common with {tasks.name}")
    arms = [Arm(name=name, gold=name.split("/")[-1] == "gold") for name in dict.fromkeys(arm for arm, _ in inside)]
    rule = Rule(name="leaderboard", version=RULE_VERSION)
    info = RunInfo(kind="regrade", set=SetInfo.of(tasks.name, tasks.tasks), arms=arms, rule=rule)

    def results() -> Iterator[tuple[TrialResult, str]]:
        for arm in arms:
            for task in tasks.tasks:
                yield _from_log(inside.get((arm.name, task.instance_id)), task, arm.name)

    return _write(out, info, results(), len(found) - len(inside))


def _from_log(log: LogFolder | None, task: Task, arm: str) -> tuple[TrialResult, str]:
    if not log:
        result = trial_result(task, None, Graded(without_tests(Status.NO_PREDICTION)), arm=arm, trial=1)
        return TrialResult(result.row), result.row.status
    patch = log.patch() or b""
    if evidence := log.evidence():
        graded = Graded(assess(task, patch, evidence), evidence)
    else:
        graded = ungraded(InfraError("the official harness stopped before it ran the tests"))
    result = trial_result(task, patch, graded, arm=arm, trial=1)
    # An official report tells only whether a task was resolved.
    if log.was_resolved() == bool(result.row.resolved):
        return result, result.row.status
    return result, Status.UNRESOLVED if result.row.resolved else Status.RESOLVED


def _write(out: Path, info: RunInfo, results: Iterable[tuple[TrialResult, str]], outside: int) -> Regraded:
    folders, changes = arm_folders(arm.name for arm in info.arms), []
    with open_run(out, info) as folder:
        folder.begin([])
        for result, before in results:
            row = result.row
            place = trial_folder(folders[row.arm], row.instance_id, row.trial) if result.files else None
            folder.add(result.with_row(folder=place))
            if before != row.status:
                changes.append(Change(before, row))
    return Regraded(folder.run, changes, outside)
