"""Stops a suite at its first failure, with the runner's own flag."""

import re

from harness.grading.evidence import Evidence
from harness.grading.plan import Plan
from harness.grading.verdict import FAILING, reported
from harness.tasks.task import Task

# Ids that are cut short, or are docstrings, can stand for several tests, and the last of those decides.
_NAMES_ONE_TEST = re.compile(r"[^\[]+::[^\[]+(\[.*\])?|\w+ \([\w.]+\)")


def hasty(plan: Plan) -> Plan | None:
    """None where the runner has no such flag."""
    return plan.with_flag(pytest="-x", django="--failfast")


def settled(task: Task, evidence: Evidence) -> Evidence | None:
    """None if the suite stopped at a failure that decides nothing, and so must run in full."""
    failed = {test for test, outcome in dict(reported(task, evidence)).items() if outcome in FAILING}
    if not failed and not evidence.facts.exit_code:
        return evidence
    if any(map(_NAMES_ONE_TEST.fullmatch, failed & {*task.fail_to_pass, *task.pass_to_pass})):
        return evidence.with_facts(stopped_at_failure=True)
    return None


def decides(task: Task, evidence: Evidence) -> bool:
    """Whether a suite that stopped early settles the verdict: a graded test failed, or all of them had run."""
    graded = {*task.fail_to_pass, *task.pass_to_pass}
    outcomes = dict(reported(task, evidence))
    final = {test for test in graded & outcomes.keys() if _NAMES_ONE_TEST.fullmatch(test)}
    return final == graded or any(outcomes[test] in FAILING for test in final)
