"""Finds a draft's FAIL_TO_PASS and PASS_TO_PASS, by running its tests before and after the fix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.grading.evidence import Ending, Evidence
from harness.grading.outcomes import reported
from harness.grading.parsers.outcome import FAILING, Outcome
from harness.grading.phases.execution import Attempt
from harness.grading.verdict import Verdict, judge_by_leaderboard, judge_by_strict_reading
from harness.runs.worker import Worker
from harness.sandbox.protocol import BuildFailed
from harness.sandbox.registry import built_image_name
from harness.tasks.task import Task
from harness.workflows.new_task.failure import FailureWithoutFix
from harness.workflows.new_task.project import Rejected
from harness.workflows.validation.validate import flaws


@dataclass(frozen=True)
class TestedTask:
    task: Task
    dropped: list[str]
    """In words, the tests that were left out of its lists."""
    failure: FailureWithoutFix
    """How its FAIL_TO_PASS tests fail without the fix."""


def with_test_lists(draft: Task, worker: Worker, repeat: int) -> TestedTask:
    """The task with the lists that its runs show. Raises Rejected, or InfraError for an engine's fault."""
    with_fix, without_fix = _run_tests(draft, worker, repeat)
    after = [dict(reported(draft, evidence)) for evidence in with_fix]
    before = [dict(reported(draft, evidence)) for evidence in without_fix]
    strict = worker.settings.grading.strict

    passing = {test for results in after for test, outcome in results.items() if outcome is Outcome.PASSED}
    flaky = sorted(test for test in passing if _varies(test, after) or _varies(test, before))
    misread = _misread(draft, sorted(passing.difference(flaky)), [*with_fix, *without_fix]) if strict else []
    causes = {"dropped as flaky": flaky, "dropped, as the leaderboard's rule misreads them": misread}
    dropped = [f"{cause}: {', '.join(tests)}" for cause, tests in causes.items() if tests]

    steady = sorted(passing.difference(flaky, misread))
    fixed = tuple(test for test in steady if before[0].get(test) in (None, *FAILING))
    if not fixed:
        raise Rejected("; ".join(["no test fails before it and passes after it", *dropped]))
    held = tuple(test for test in steady if before[0].get(test) is Outcome.PASSED)
    task = draft.model_copy(update={"fail_to_pass": fixed, "pass_to_pass": held, "image": built_image_name(draft)})

    _require_valid(task, with_fix, gold=True, strict=strict)
    _require_valid(task, without_fix, gold=False, strict=strict)
    failure = FailureWithoutFix(_output(without_fix[0]), [before[0].get(test) for test in fixed])
    return TestedTask(task, dropped, failure)


def _run_tests(draft: Task, worker: Worker, repeat: int) -> tuple[list[Evidence], list[Evidence]]:
    """The runs with the fix, and those without it. They take turns."""
    with_fix, without_fix = [], []
    try:
        with worker.image(draft) as image:
            for _ in range(repeat):
                with_fix.append(worker.runner.run(draft, image, Attempt(draft.gold)))
                _require_results(draft, with_fix[-1])
                without_fix.append(worker.runner.run(draft, image, Attempt(b"")))
    except BuildFailed as error:
        raise Rejected(f"its image could not be built: {' '.join(str(error).split())[-400:]}") from error
    return with_fix, without_fix


def _varies(test: str, runs: Sequence[Mapping[str, Outcome]]) -> bool:
    return len({results.get(test) for results in runs}) > 1


def _require_valid(task: Task, runs: Sequence[Evidence], *, gold: bool, strict: bool) -> None:
    """Raises Rejected with the first flaw that `harness validate` would find in these runs."""
    verdicts = [judge_by_leaderboard(task, evidence) for evidence in runs]
    if strict:
        verdicts += [judge_by_strict_reading(task, evidence) for evidence in runs]
    for verdict in verdicts:
        if found := flaws(task, verdict, gold=gold):
            raise Rejected(found[0])


def _misread(draft: Task, names: Sequence[str], runs: Sequence[Evidence]) -> list[str]:
    """The tests that in some run pass by one rule and not by the other. No list that has one is sound under both."""
    if not names:
        return []
    every = draft.model_copy(update={"fail_to_pass": tuple(names)})
    found: set[str] = set()
    for evidence in runs:
        found |= _passing(judge_by_leaderboard(every, evidence)) ^ _passing(judge_by_strict_reading(every, evidence))
    return sorted(found)


def _passing(verdict: Verdict) -> set[str]:
    return verdict.outcomes.keys() - verdict.unfixed


def _require_results(draft: Task, evidence: Evidence) -> None:
    if evidence.facts.ending is not Ending.FINISHED:
        raise Rejected(f"with the fix: {evidence.facts.detail}")
    if not reported(draft, evidence):
        output = _output(evidence)
        raise Rejected(f"with the fix no test gave a result. The output ends: {' '.join(output[-300:].split())}")


def _output(evidence: Evidence) -> str:
    return evidence.log[slice(*evidence.facts.tests or (None,))].decode(errors="replace")
