"""`--fail-fast`: stops a suite at its first failure, where that changes neither rule's verdict."""

import re

from harness.grading.evidence import Evidence
from harness.grading.outcomes import GradedOutcomes, official_results, strict_results
from harness.grading.parsers.outcome import FAILING
from harness.tasks.task import Task

# Ids that are cut short, or are docstrings, can stand for several tests, and the last of those decides.
_NAMES_ONE_TEST = re.compile(r"[^\[]+::[^\[]+(\[.*\])?|\w+ \([\w.]+\)")


def if_conclusive(task: Task, evidence: Evidence) -> Evidence | None:
    """The evidence of a fail-fast run, if nothing failed or a graded test did. Otherwise the whole suite must run."""
    official = official_results(task, evidence)
    strict = strict_results(task, evidence, official)
    if official.failure is None and strict.failure is None and not evidence.facts.exit_code:
        return evidence
    if _fails_by_both_rules(official, strict):
        return evidence.with_facts(stopped_at_failure=True)
    return None


def decides(task: Task, evidence: Evidence) -> bool:
    """Whether a stored run that stopped early decides both verdicts: a graded test failed, or all of them had run."""
    official = official_results(task, evidence)
    strict = strict_results(task, evidence, official)
    all_ran = all(outcome and _NAMES_ONE_TEST.fullmatch(test) for test, outcome in official.outcomes.items())
    return _fails_by_both_rules(official, strict) or (all_ran and strict.outcomes == official.outcomes)


def _fails_by_both_rules(official: GradedOutcomes, strict: GradedOutcomes) -> bool:
    return any(
        official.outcomes[test] in FAILING and strict.outcomes[test] in FAILING and _NAMES_ONE_TEST.fullmatch(test)
        for test in official.failing
    )
