"""Stops a suite at its first failure, with the runner's own flag."""

import re

from harness.grading.evidence import Evidence
from harness.grading.parsers.outcome import FAILING
from harness.grading.plan import Plan
from harness.grading.results import Results, official_results, true_results
from harness.tasks.task import Task

# Ids that are cut short, or are docstrings, can stand for several tests, and the last of those decides.
_NAMES_ONE_TEST = re.compile(r"[^\[]+::[^\[]+(\[.*\])?|\w+ \([\w.]+\)")


def hasty(plan: Plan) -> Plan | None:
    """None where the runner has no such flag."""
    return plan.with_flag(pytest="-x", django="--failfast")


def settled(task: Task, evidence: Evidence) -> Evidence | None:
    """None if the suite stopped at a failure that does not decide both verdicts, and so must run in full."""
    official = official_results(task, evidence)
    true = true_results(task, evidence, official)
    if official.failure is None and true.failure is None and not evidence.facts.exit_code:
        return evidence
    return evidence.with_facts(stopped_at_failure=True) if _fails_both(official, true) else None


def decides(task: Task, evidence: Evidence) -> bool:
    """Whether a suite that stopped early settles both verdicts: a graded test failed, or all of them had run."""
    official = official_results(task, evidence)
    true = true_results(task, evidence, official)
    all_ran = all(outcome and _NAMES_ONE_TEST.fullmatch(test) for test, outcome in official.outcomes.items())
    return _fails_both(official, true) or (all_ran and true.outcomes == official.outcomes)


def _fails_both(official: Results, true: Results) -> bool:
    return any(
        official.outcomes[test] in FAILING and true.outcomes[test] in FAILING and _NAMES_ONE_TEST.fullmatch(test)
        for test in official.failing
    )
