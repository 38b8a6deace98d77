"""From evidence to a verdict, by the leaderboard's rule or the true one. Pure: a stored run can be graded again."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace

from harness.grading.evidence import Ending, Evidence
from harness.grading.outcomes import GradedOutcomes, Output, official_results, output, true_results
from harness.grading.outcomes import reported as reported
from harness.grading.parsers.outcome import FAILING as FAILING
from harness.grading.parsers.outcome import HOLDING, Outcome
from harness.grading.status import Finding, Stage, Status
from harness.tasks.task import Task

RULE_VERSION = 4
"""Raise it with any change that can alter a verdict: stored results are reused only under the same version."""

_WHAT_IT_DID = {
    Outcome.PASSED: "passed",
    Outcome.FAILED: "failed",
    Outcome.ERROR: "ended in an error",
    Outcome.SKIPPED: "was skipped",
    Outcome.XFAIL: "failed as expected",
    None: "has no result from the runner",
}


@dataclass(frozen=True)
class Verdict:
    status: Status
    stage: Stage | None = None
    credit: float | None = None
    note: str = ""
    findings: tuple[Finding, ...] = ()
    outcomes: Mapping[str, Outcome | None] = field(default_factory=dict)
    """Of each graded test, None if it is absent. Empty if the tests did not run."""
    unfixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    in_doubt: bool = False
    """A broken environment would look the same, so the gold patch must tell whose fault it was."""
    hidden: Mapping[str, int] = field(default_factory=dict)
    """By graded id, how many results count against it, where the leaderboard's reading sees none."""
    leaderboard_resolved: bool | None = None
    """The official rule's verdict. None if that is ungraded or unknown."""
    proved: bool | None = None
    """Whether each FAIL_TO_PASS test was shown to run to its end with working assertions. None unless resolved."""
    no_proof: str = ""
    """Why a resolved trial is not proved."""

    @property
    def resolved(self) -> bool | None:
        """None if the trial is ungraded: our fault is not the patch's failure."""
        return self.status is Status.RESOLVED if self.status.policy.graded else None

    @property
    def absent(self) -> tuple[str, ...]:
        """The unfixed and broken tests that have no result at all."""
        return tuple(test for test in (*self.unfixed, *self.broken) if self.outcomes.get(test) is None)

    def failing(self, task: Task, unfixed: tuple[str, ...], broken: tuple[str, ...]) -> "Verdict":
        """With the status, stage and credit that follow if just these tests fail."""
        fixed = 1 - len(unfixed) / len(task.fail_to_pass)
        stage = {0.0: Stage.FIXED_NONE, 1.0: Stage.RESOLVED}.get(fixed, Stage.FIXED_SOME)
        return replace(
            self,
            status=Status.UNRESOLVED if unfixed or broken else Status.RESOLVED,
            stage=Stage.BROKE_PASS_TO_PASS if broken else stage,
            credit=0.0 if broken else fixed,
            unfixed=unfixed,
            broken=broken,
        )


def without_tests(status: Status, note: str = "") -> Verdict:
    if not status.policy.graded:
        return Verdict(status, note=note)
    if status in (Status.EMPTY_PATCH, Status.NO_PREDICTION, Status.AGENT_FAILED):
        return Verdict(status, Stage.NO_PATCH, 0.0, note, leaderboard_resolved=False)
    stage = Stage.DID_NOT_APPLY if status is Status.PATCH_FAILED else Stage.TESTS_DID_NOT_RUN
    return Verdict(status, stage, 0.0, note)


def judge_by_leaderboard(task: Task, evidence: Evidence) -> Verdict:
    """By the leaderboard's rule."""
    if evidence.facts.ending is not Ending.FINISHED:
        return _with_facts(task, evidence, None)
    return _with_facts(task, evidence, _by_official_reading(task, evidence, official_results(task, evidence)))


def judge_by_tests(task: Task, evidence: Evidence, tolerated: Container[str] = ()) -> Verdict:
    """By what the tests really did. The `tolerated` ids are read as the leaderboard reads them."""
    if evidence.facts.ending is not Ending.FINISHED:
        return _with_facts(task, evidence, None)
    official = official_results(task, evidence)
    by_official = _by_official_reading(task, evidence, official)
    true = true_results(task, evidence, official)
    hidden = {test: count for test, count in true.failing.items() if test not in official.failing}
    true = _tolerating(true, official, tolerated)
    # An exit status that the leaderboard accepts stays accepted: an honest run can exit with 1 over its coverage.
    is_unexplained = true.failure is None and not by_official.resolved
    by_true = _by_tests(task, true, evidence.facts.exit_code if is_unexplained else None)
    if true.death and not by_true.resolved:
        by_true = replace(by_true, note=f"{true.death}, so a test with no result has not passed", in_doubt=True)
    verdict = _with_facts(task, evidence, replace(by_true, findings=by_official.findings))
    if verdict.resolved != _with_facts(task, evidence, by_official).resolved:
        verdict = replace(verdict, note="; ".join(filter(None, [verdict.note, _difference(true, official)])))
    return replace(verdict, hidden=hidden)


def _tolerating(true: GradedOutcomes, official: GradedOutcomes, tolerated: Container[str]) -> GradedOutcomes:
    tests = {test for test in true.outcomes if test in tolerated}
    if not tests:
        return true
    failing = {test: count for test, count in true.failing.items() if test not in tests}
    return replace(
        true,
        outcomes=true.outcomes | {test: official.outcomes[test] for test in tests},
        failing=failing | dict.fromkeys(tests & official.failing.keys(), 1),
        ran=true.ran or official.ran,
    )


def _difference(true: GradedOutcomes, official: GradedOutcomes) -> str:
    """Why the two readings give two verdicts."""
    hidden = [test for test in true.failing if test not in official.failing]
    missed = [test for test in official.failing if test not in true.failing]
    tests = hidden or missed
    if not tests:
        if true.failure is not None and official.failure is None:
            return f"the exit status is due to {true.failure[:200]}, whose failure the leaderboard's parser misses"
        test = next(iter(true.outcomes))[:200]
        if true.ran and not official.ran:
            return f"the tests ran and {test} did not fail, but the leaderboard's rule sees no sign of the run"
        return f"the leaderboard's rule counts {test} as passing all the same"
    outcome = official.outcomes[tests[0]]
    if hidden and outcome in HOLDING:
        reading = f"the leaderboard's parser takes another line or mark for its result, and reads {outcome}"
    elif hidden:
        reading = "the leaderboard's rule passes every test that it does not read as FAILED"
    elif outcome:
        reading = f"the leaderboard's parser takes another line for its result, and reads {outcome}"
    else:
        reading = "the leaderboard's parser misses its result among colours, other output or further marks"
    others = f" (and {len(tests) - 1:,} more)" if tests[1:] else ""
    return f"{tests[0][:200]}{others} {_WHAT_IT_DID[true.outcomes[tests[0]]]}, but {reading}"


def _with_facts(task: Task, evidence: Evidence, by_tests: Verdict | None) -> Verdict:
    verdict = _on_its_own(task, evidence, by_tests)
    if verdict.in_doubt and evidence.facts.gold_failure:
        return without_tests(Status.ENVIRONMENT_ERROR, f"the gold patch fails too: {evidence.facts.gold_failure}")
    return verdict


def _on_its_own(task: Task, evidence: Evidence, verdict: Verdict | None) -> Verdict:
    """`verdict` is that of the tests' results, if they ran to their end."""
    facts = evidence.facts
    if facts.ending is Ending.BROKEN:
        return without_tests(Status.ENVIRONMENT_ERROR, facts.detail)
    # Where absence counts as a pass, a run that lost a process or part of its log proves nothing.
    if (
        verdict
        and verdict.resolved
        and not (task.eval_type == "fail_only" and (facts.out_of_memory or facts.truncated))
    ):
        return verdict
    if facts.out_of_memory:
        return _doubt(Status.OUT_OF_MEMORY, "a process was killed at the memory limit")
    if facts.ending is Ending.PATCH_FAILED:
        return without_tests(Status.PATCH_FAILED, facts.detail)
    if verdict is None:
        return _doubt(Status.TIMEOUT if facts.ending is Ending.TIMEOUT else Status.UNRESOLVED, facts.detail)
    if facts.truncated:
        return _doubt(Status.UNRESOLVED, "the tests' output passed the limit, and its middle was lost")
    if facts.stopped_at_failure and (verdict.unfixed or verdict.broken):
        return replace(verdict, credit=None, stage=None, note="stopped at the first graded failure", in_doubt=False)
    if facts.setup_complained:
        return replace(verdict, note=verdict.note or facts.detail, in_doubt=True)
    return verdict


def _doubt(status: Status, note: str) -> Verdict:
    return replace(without_tests(status, note), in_doubt=True)


def _by_official_reading(task: Task, evidence: Evidence, results: GradedOutcomes) -> Verdict:
    written = output(task, evidence)
    is_unexplained = results.failure is None and bool(written.last)
    verdict = _by_tests(task, results, evidence.facts.exit_code if is_unexplained else None)
    return replace(verdict, findings=_disagreements(written, results.outcomes))


def _by_tests(task: Task, results: GradedOutcomes, unexplained_exit_code: int | None) -> Verdict:
    if not results.ran:
        return _doubt(Status.UNRESOLVED, "none of the graded tests ran")
    unfixed = tuple(test for test in task.fail_to_pass if test in results.failing)
    # A test in both lists that is skipped is not fixed, but neither is it broken.
    only_unfixed = {test for test in unfixed if results.outcomes[test] in HOLDING}
    broken = tuple(test for test in task.pass_to_pass if test in results.failing and test not in only_unfixed)
    verdict = Verdict(Status.UNRESOLVED, outcomes=results.outcomes).failing(task, unfixed, broken)
    if unexplained_exit_code:
        note = f"the test command exited with {unexplained_exit_code}, though its log shows no failure"
        return replace(
            verdict, status=Status.UNRESOLVED, stage=Stage.TESTS_DID_NOT_RUN, credit=0.0, note=note, in_doubt=True
        )
    return verdict


def _disagreements(written: Output, graded: Container[str]) -> tuple[Finding, ...]:
    failed = {test for test, outcome in written.official if outcome in FAILING and test in graded}
    masked = {test for test in failed if written.last[test] in HOLDING}
    if not masked:
        return ()
    detail = f"{len(masked)} graded id(s) failed and were then reported as passing, such as {min(masked)[:200]}"
    return (Finding(kind="results_disagree", detail=detail),)
