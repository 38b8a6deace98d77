"""Whether a stored trial's evidence can decide a verdict for its task as that is today."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from harness.grading.evidence import Evidence, StrictFindings
from harness.grading.layout import protected_paths
from harness.grading.outcomes import reported
from harness.grading.parsers.outcome import Outcome
from harness.grading.phases import fail_fast
from harness.grading.verdict import Verdict
from harness.runs.store.records import TaskInfo, TrialRecord
from harness.runs.store.run import read_report
from harness.runs.store.tests_status import ListResults, TestsStatus
from harness.tasks.task import END_MARKER, START_MARKER, Task

CHANGED_TESTS = "the task's tests have changed since this trial ran"
_EXCUSED = (Outcome.SKIPPED, Outcome.XFAIL)
_MAX_ORDERS = 2000
_MARKER_LINE_BYTES = 64


class StoredTask(NamedTuple):
    """What a stored run tells of a task as it then was."""

    task: Task
    """With the test lists of that time, or with none where they are unknown."""
    doubt: str = ""
    """Why its logs may be of other tests. Empty if they are of today's."""


def task_as_stored(task: Task, stored: TaskInfo, folders: Iterable[Path]) -> StoredTask:
    """The task as a run knew it. `folders` are its trials', whose reports hold the lists that they were graded by."""
    if stored.digest == task.digest:
        return StoredTask(task)
    statuses = (TestsStatus.in_report(read_report(folder, task.instance_id)) for folder in folders)
    lists = next(filter(None, statuses), None)
    earlier = _with_lists(task, (), ())
    if lists:
        earlier = _with_lists(task, lists.FAIL_TO_PASS.tests, lists.PASS_TO_PASS.tests)
    if stored.tests is not None:
        return StoredTask(earlier, "" if stored.tests == TaskInfo.of(task).tests else CHANGED_TESTS)
    # Early releases kept one hash of the tests and their lists together.
    if lists and any(variant.digest == stored.digest for variant in _as_reported(task, lists)):
        return StoredTask(earlier)
    return StoredTask(
        earlier, "the task has changed since this trial ran, and its run does not show that the tests stayed"
    )


def why_damaged(task: Task, evidence: Evidence, *, had_results: bool) -> str:
    """How the stored files differ from those that the trial left. Empty if nothing shows that they do."""
    log, facts = evidence.log, evidence.facts
    if facts.tests:
        start, end = facts.tests
        opens = START_MARKER.encode() in log[max(0, start - _MARKER_LINE_BYTES) : start]
        closes = facts.exit_code is None or END_MARKER.encode() in log[end : end + _MARKER_LINE_BYTES]
        if end > len(log) or not (opens and closes):
            return "the stored log is cut or damaged"
    if had_results and not (reported(task, evidence) if task.junit_xml else log.strip(b"\0")):
        return "the stored run no longer has this trial's test results"
    return ""


def why_undecided(task: Task, earlier: Task, patch: bytes, evidence: Evidence, verdict: Verdict) -> str:
    """What a fresh trial would have done otherwise under today's lists, if that can change the verdict."""
    if evidence.facts.stopped_at_failure and not fail_fast.decides(task, evidence):
        return "--fail-fast stopped the tests before the verdict under these test lists was known"
    if verdict.outcomes and protected_paths(task, patch) != protected_paths(earlier, patch):
        return "the patch changes a test file that only one of the old and new test lists protects"
    return ""


def why_unconfirmed(task: Task, earlier: Task, row: TrialRecord, found: StrictFindings, verdict: Verdict) -> str:
    """What stands against a trial that now reads as resolved, and only a container could clear."""
    if found.forged or found.unproved:
        return "it passes by these test lists, but its container did not bear out a pass that its log reports"
    if not found.no_proof and set(found.watched).intersection(task.fail_to_pass).difference(found.proved):
        return "it passes by these test lists, but a FAIL_TO_PASS test was watched and not seen to run to its end"
    # The gold patch may never have been asked about the skips of a trial that failed anyway.
    asked = {*earlier.fail_to_pass, *earlier.pass_to_pass} if row.resolved or row.would_resolve else set()
    if any(outcome in _EXCUSED for test, outcome in verdict.outcomes.items() if test not in asked):
        return "it passes by these test lists, but skips a test that the gold patch may pass"
    return ""


def _with_lists(task: Task, fail_to_pass: Sequence[str], pass_to_pass: Sequence[str]) -> Task:
    return task.model_copy(update={"fail_to_pass": tuple(fail_to_pass), "pass_to_pass": tuple(pass_to_pass)})


def _as_reported(task: Task, lists: TestsStatus) -> Iterator[Task]:
    """The task with the reported lists, in the orders that they may have had."""
    variants = (
        _with_lists(task, to_fix, to_keep)
        for to_keep in _orders(lists.PASS_TO_PASS, task.pass_to_pass)
        for to_fix in _orders(lists.FAIL_TO_PASS, task.fail_to_pass)
    )
    return islice(variants, _MAX_ORDERS)


def _orders(results: ListResults, today: Sequence[str]) -> Iterator[list[str]]:
    """A report splits a list in two. These are the ways to join the halves that agree with today's order."""
    places = {test: place for place, test in enumerate(today)}
    passed, failed = results.success, results.failure
    pending: list[tuple[list[str], int, int]] = [([], 0, 0)]
    while pending:
        order, i, j = pending.pop()
        while i < len(passed) and j < len(failed):
            if passed[i] not in places or failed[j] not in places:
                pending.append(([*order, failed[j]], i, j + 1))
            elif places[failed[j]] < places[passed[i]]:
                order.append(failed[j])
                j += 1
                continue
            order.append(passed[i])
            i += 1
        yield order + passed[i:] + failed[j:]
