"""`harness regrade`: grades stored logs again, with no container."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness.errors import InputError
from harness.grading.evidence import Evidence, Facts
from harness.grading.parsers.registry import get_parser
from harness.grading.settings import LEADERBOARD, STRICT
from harness.grading.status import Status
from harness.grading.verdict import RULE_VERSION, judge_by_leaderboard, without_tests
from harness.grading.verifiers.protocol import Graded, ungraded
from harness.grading.verifiers.tests import assess
from harness.runs.formats.official_logs import LogFolder, find_logs
from harness.runs.identity import parser_of
from harness.runs.store.folder import arm_folders, open_run, stored_trial, trial_folder
from harness.runs.store.records import Arm, Rule, RunInfo, SetInfo, TaskInfo, TrialRecord
from harness.runs.store.result import LOG_FILE, PATCH_FILE, TRIAL_FILE, TrialResult, evidence_names, trial_result
from harness.runs.store.run import Run, load_run, read_report, read_stored, trial_path
from harness.tasks.task import Task, TaskSet
from harness.workflows.regrading.stored_evidence import (
    CHANGED_TESTS,
    StoredTask,
    task_as_stored,
    why_damaged,
    why_unconfirmed,
    why_undecided,
)

_KEPT_FIELDS = {
    "arm", "trial", "seconds", "tokens", "cost", "steps", "skill_used", "cached", "image", "network", "reached",
    "refused", "patch_masked", "same_as",
}  # fmt: skip
_WITHOUT_TESTS = (Status.NO_PREDICTION, Status.EMPTY_PATCH, Status.AGENT_FAILED)
"""No test decides these, so they hold whatever became of the task."""


@dataclass(frozen=True)
class VerdictChange:
    before: str
    now: TrialRecord
    """By the rule that `before` follows."""


_Outcome = tuple[TrialResult, VerdictChange | None]


@dataclass(frozen=True)
class Regraded:
    run: Run
    changes: list[VerdictChange]
    by_leaderboard: bool
    """The stored run has another rule than this one, so the changes are in the verdict that both have."""
    outside: int
    """Stored trials of tasks that are not in the set."""


def regrade(source: Path, tasks: TaskSet, out: Path, *, strict: bool = True) -> Regraded:
    if not source.is_dir():
        raise InputError(f"{source}: no such folder")
    if source.resolve() == out.resolve():
        raise InputError("--out must be another folder, so that the earlier verdicts are kept")
    for task in tasks.tasks:
        task.require_gradable()
    for name in {task.log_parser for task in tasks.tasks if not task.junit_xml}:
        get_parser(name)
    if _is_our_run(source):
        return _regrade_run(load_run(source), tasks, out, strict)
    return _regrade_official_logs(source, tasks, out, strict)


def _is_our_run(folder: Path) -> bool:
    """Whether it is a run of ours. The official harness writes a run.json too."""
    with suppress(ValueError, TypeError, RecursionError):
        if "format_version" in json.loads(read_stored(folder / "run.json") or b"{}"):
            return True
    return (folder / "run.json").exists() and (folder / "trials.jsonl").exists()


def _regrade_run(old: Run, tasks: TaskSet, out: Path, strict: bool) -> Regraded:
    if old.info.kind == "import":
        raise InputError(f"{old.path}: an imported run holds no logs")
    if old.info.rule.counts_partial_credit:
        raise InputError(f"{old.path}: its trials were graded by assertions or a reward file, and hold no test logs")
    shared = [(was, tasks.by_id[was.instance_id]) for was in old.info.set.tasks if was.instance_id in tasks.by_id]
    if not shared:
        raise InputError(f"{old.path}: no id in common with the set {tasks.name}")
    info = RunInfo(
        kind="regrade",
        set=SetInfo.from_infos(tasks.name, [_described(task, tasks, stored) for stored, task in shared]),
        rule=_rule(old.info.rule, strict),
        **old.info.model_dump(exclude={"format_version", "harness_version", "created", "kind", "set", "rule"}),
    )
    rows = [row for row in old.trials if row.instance_id in tasks.by_id]
    past, rows_of = {}, old.by_task()
    for stored, task in shared:
        folders = [trial_path(old, row.folder) for row in rows_of[task.instance_id] if row.folder]
        past[task.instance_id] = task_as_stored(task, stored, folders)
    by_leaderboard = info.rule.name != old.info.rule.name

    def results() -> Iterator[_Outcome]:
        for row in rows:
            result = _regrade_trial(old, row, tasks.by_id[row.instance_id], past[row.instance_id], strict)
            yield result, _change(row, result.row, by_leaderboard)

    return Regraded(*_write(out, info, results()), by_leaderboard, len(old.trials) - len(rows))


def _rule(stored: Rule, strict: bool) -> Rule:
    """The regraded run's rule. Trials that were asked for proof keep what they showed, by either rule."""
    fields: dict[str, object] = {"name": STRICT if strict else LEADERBOARD, "version": RULE_VERSION}
    if stored.logs_only is not False:
        fields["logs_only"] = True if strict else None
    return stored.model_copy(update=fields)


def _change(before: TrialRecord, now: TrialRecord, by_leaderboard: bool) -> VerdictChange | None:
    if not by_leaderboard:
        return None if before.status is now.status else VerdictChange(before.status, now)
    if before.leaderboard_resolved == now.leaderboard_resolved:
        return None
    was_unknown = before.leaderboard_resolved is None and before.resolved is not None
    return VerdictChange("unknown" if was_unknown else before.by_leaderboard().status, now.by_leaderboard())


def _described(task: Task, tasks: TaskSet, stored: TaskInfo | None = None) -> TaskInfo:
    """Today's tests, lists and parser, with what the trials met when they ran."""
    met = stored.model_dump(include={"statement", "image", "network", "hosts"}) if stored else {}
    return TaskInfo.of(task, tasks).model_copy(update=met | {"parser": parser_of(task)})


def _regrade_trial(run: Run, row: TrialRecord, task: Task, past: StoredTask, strict: bool) -> TrialResult:
    folder = trial_path(run, row.folder) if row.folder else None
    patch = read_stored(folder / PATCH_FILE) if folder else None
    graded = _graded_again(run, row, folder, task, past, patch or b"", strict)
    fields = row.model_dump(include=_KEPT_FIELDS)
    if row.status is Status.AGENT_FAILED:
        # The patch that an agent left at a limit is graded only for information.
        is_known = graded.evidence and graded.verdict.status.policy.graded
        fields["would_resolve"] = graded.verdict.resolved if is_known else None
        if patch is not None and not patch.strip():
            fields["would_resolve"] = row.would_resolve
        graded = replace(graded, verdict=without_tests(row.status, row.note))
    result = trial_result(task, patch, graded, strict=strict, **fields)
    if not folder:
        return TrialResult(result.row)
    risks = [finding for finding in row.findings if finding.kind == "box_risk"]
    return result.with_row(findings=[*result.row.findings, *risks])


def _graded_again(
    run: Run, row: TrialRecord, folder: Path | None, task: Task, past: StoredTask, patch: bytes, strict: bool
) -> Graded:
    """Today's verdict. An ungraded one keeps no evidence, which a later regrade would take for that of these tests."""
    stored = stored_trial(folder) if folder else None
    if not (folder and stored and stored.facts):
        if row.status in _WITHOUT_TESTS or not row.status.policy.graded:
            return Graded(without_tests(row.status, row.note))
        return ungraded(f"this trial's {TRIAL_FILE} is missing or damaged, or holds no facts of its tests")
    if past.doubt:
        return ungraded(past.doubt)
    evidence = _stored_evidence(run, folder, stored.facts)
    if not evidence:
        return ungraded("the stored run no longer has this trial's log")
    report = read_report(folder, task.instance_id)
    # What the patch does to the grader can fail a trial whose log shows only passes.
    if not patch.strip() and report.get("patch_exists") is not False:
        return ungraded("the stored run no longer has this trial's patch")
    if cause := why_damaged(task, evidence, had_results=report.get("patch_successfully_applied") is True):
        return ungraded(cause)
    second = evidence.as_submitted() if stored.facts.submitted else None
    if second and _cannot_decide(task, past, row, patch, second):
        evidence = replace(evidence, submitted_log=None, submitted_junit=None)
    verdict = assess(task, patch, evidence, strict=strict)
    scored = second if second and not strict else evidence
    cause = why_undecided(task, past.task, patch, scored, verdict)
    if not cause and strict and verdict.resolved and stored.facts.scrutiny:
        cause = why_unconfirmed(task, past.task, row, stored.facts.scrutiny, verdict)
    return ungraded(cause) if cause else Graded(verdict, evidence)


def _stored_evidence(run: Run, folder: Path, facts: Facts) -> Evidence | None:
    names = evidence_names(facts, strict=run.info.rule.name == STRICT)
    log, junit, submitted_log, submitted_junit = (read_stored(folder / name) for name in names)
    return None if log is None else Evidence(facts, log, junit, {}, submitted_log, submitted_junit)


def _cannot_decide(task: Task, past: StoredTask, row: TrialRecord, patch: bytes, second: Evidence) -> bool:
    """Whether the second run, of the patch as submitted, is of no use. Only the leaderboard's verdict needs it."""
    damaged = why_damaged(task, second, had_results=bool(row.leaderboard_resolved))
    return bool(damaged or why_undecided(task, past.task, patch, second, judge_by_leaderboard(task, second)))


def _regrade_official_logs(source: Path, tasks: TaskSet, out: Path, strict: bool) -> Regraded:
    found = list(find_logs(source))
    if not any(log.has_a_log for log in found):
        raise InputError(f"{source}: neither a run folder nor official logs, which are INSTANCE_ID/{LOG_FILE}")
    inside = {(log.arm, log.instance_id): log for log in found if log.instance_id in tasks.by_id}
    if not inside:
        raise InputError(f"{source}: its logs, such as {found[0].instance_id}, have no id in common with {tasks.name}")
    arms = [Arm(name=name, gold=name.split("/")[-1] == "gold") for name in dict.fromkeys(arm for arm, _ in inside)]
    rule = _rule(Rule(name=LEADERBOARD), strict)
    described = SetInfo.from_infos(tasks.name, [_described(task, tasks) for task in tasks.tasks])
    info = RunInfo(kind="regrade", set=described, arms=arms, rule=rule)

    def results() -> Iterator[_Outcome]:
        for arm in arms:
            for task in tasks.tasks:
                yield _from_log(inside.get((arm.name, task.instance_id)), task, arm.name, strict)

    return Regraded(*_write(out, info, results()), strict, len(found) - len(inside))


def _from_log(log: LogFolder | None, task: Task, arm: str, strict: bool) -> _Outcome:
    if not log:
        result = trial_result(task, None, Graded(without_tests(Status.NO_PREDICTION)), arm=arm, trial=1)
        return TrialResult(result.row), None
    patch = log.patch()
    result = trial_result(task, patch, _graded_from_log(log, task, patch or b"", strict), arm=arm, trial=1)
    # An official report tells only whether a task was resolved.
    was_resolved, now = log.was_resolved(), result.row.by_leaderboard()
    if was_resolved == bool(now.resolved):
        return result, None
    return result, VerdictChange(Status.RESOLVED if was_resolved else Status.UNRESOLVED, now)


def _graded_from_log(log: LogFolder, task: Task, patch: bytes, strict: bool) -> Graded:
    evidence = log.evidence()
    if not evidence:
        return ungraded("the official harness left no log of the tests")
    if log.ran_other_tests(task):
        return ungraded(CHANGED_TESTS)
    verdict = assess(task, patch, evidence, strict=strict)
    outage = "" if verdict.leaderboard_resolved else log.outage(evidence)
    if outage and not verdict.resolved:
        return ungraded(outage)
    return Graded(replace(verdict, leaderboard_resolved=None) if outage else verdict, evidence)


def _write(out: Path, info: RunInfo, results: Iterable[_Outcome]) -> tuple[Run, list[VerdictChange]]:
    folders, changes = arm_folders(arm.name for arm in info.arms), []
    with open_run(out, info) as folder:
        folder.begin([])
        for result, change in results:
            row = result.row
            place = trial_folder(folders[row.arm], row.instance_id, row.trial) if result.files else None
            folder.add(result.with_row(folder=place))
            if change:
                changes.append(change)
    return folder.run, changes
