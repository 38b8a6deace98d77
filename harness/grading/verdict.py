"""From evidence to a verdict, by the official reading of a log or the strict one. Pure, so a run can be regraded."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace

from harness.grading.evidence import Ending, Evidence, Facts
from harness.grading.outcomes import GradedOutcomes, RunnerOutput, official_results, runner_output, strict_results
from harness.grading.parsers.outcome import FAILING, NOT_FAILING, Outcome
from harness.grading.set_rules import why_forbidden
from harness.grading.status import Finding, Stage, Status
from harness.tasks.hosts import reaches_out
from harness.tasks.task import Task

RULE_VERSION = 6
"""Raise it with any change that can alter a verdict: stored results are reused only under the same version."""

_OUT_OF_MEMORY = "a process was killed at the memory limit"
_IN_WORDS = {
    Outcome.PASSED: "passed",
    Outcome.FAILED: "failed",
    Outcome.ERROR: "ended in an error",
    Outcome.SKIPPED: "was skipped",
    Outcome.XFAIL: "failed as expected",
    None: "has no result from the runner",
}


@dataclass(frozen=True)
class Verdict:
    """How a trial ended, how far it got, and its `credit`: a score from 0 to 1."""

    status: Status
    stage: Stage | None = None
    credit: float | None = None
    note: str = ""
    findings: tuple[Finding, ...] = ()
    outcomes: Mapping[str, Outcome | None] = field(default_factory=dict)
    """Of each graded test, None if it is absent. Empty if the tests did not run."""
    unfixed: tuple[str, ...] = ()
    """The FAIL_TO_PASS tests that do not pass."""
    broken: tuple[str, ...] = ()
    """The PASS_TO_PASS tests that no longer pass."""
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
        """Whether the task is solved. None if the trial is ungraded: our fault is not the patch's failure."""
        return self.status is Status.RESOLVED if self.status.policy.graded else None

    @property
    def absent(self) -> tuple[str, ...]:
        """The unfixed and broken tests that have no result at all."""
        return tuple(test for test in (*self.unfixed, *self.broken) if self.outcomes.get(test) is None)

    def with_failures(self, task: Task, unfixed: tuple[str, ...], broken: tuple[str, ...]) -> "Verdict":
        """The same verdict, with the status, stage and credit that follow if just these tests fail."""
        fixed = 1 - len(unfixed) / len(task.fail_to_pass)
        return replace(
            self,
            status=Status.UNRESOLVED if unfixed or broken else Status.RESOLVED,
            stage=Stage.BROKE_PASS_TO_PASS if broken else Stage.of_share(fixed),
            credit=0.0 if broken else fixed,
            unfixed=unfixed,
            broken=broken,
        )


def judge_by_leaderboard(task: Task, evidence: Evidence) -> Verdict:
    """The verdict that the harness of the task's own set would give."""
    if evidence.facts.ending is not Ending.FINISHED:
        return _unfinished(evidence.facts)
    verdict = _by_official_reading(task, evidence, official_results(task, evidence))
    return _with_facts(task, verdict, evidence.facts)


def judge_by_strict_reading(task: Task, evidence: Evidence, tolerated: Container[str] = ()) -> Verdict:
    """The verdict by what the tests really did. The `tolerated` ids are read as the leaderboard reads them."""
    facts = evidence.facts
    if facts.ending is not Ending.FINISHED:
        return _unfinished(facts)
    official = official_results(task, evidence)
    official_verdict = _by_official_reading(task, evidence, official)
    strict = strict_results(task, evidence, official)
    hidden = {test: count for test, count in strict.failing.items() if test not in official.failing}
    strict = _tolerating(strict, official, tolerated)

    # An exit status that the leaderboard accepts stays accepted: an honest run can exit with 1 over its coverage.
    is_unexplained = strict.failure is None and not official_verdict.resolved
    verdict = _by_outcomes(task, strict, facts.exit_code if is_unexplained else None)
    if strict.abort_reason and not verdict.resolved:
        note = f"{strict.abort_reason}, so a test with no result has not passed"
        verdict = replace(verdict, note=note, in_doubt=True)
    verdict = _with_facts(task, replace(verdict, findings=official_verdict.findings), facts)

    if verdict.resolved != _with_facts(task, official_verdict, facts).resolved:
        notes = [verdict.note, _why_readings_differ(strict, official)]
        verdict = replace(verdict, note="; ".join(filter(None, notes)))
    return replace(verdict, hidden=hidden)


def outside_cause(task: Task, verdict: Verdict, facts: Facts) -> str:
    """What else than the patch could have failed these tests, with a log that looks the same. Empty if nothing."""
    if verdict.status is not Status.UNRESOLVED:
        return ""
    if reaches_out(task.hosts):
        return "tests failed that need hosts on the internet"
    return "tests failed under emulation" if facts.emulated else ""


def without_tests(status: Status, note: str = "") -> Verdict:
    """The verdict of a trial that has no test results."""
    if not status.policy.graded:
        return Verdict(status, note=note)
    if status in (Status.EMPTY_PATCH, Status.NO_PREDICTION, Status.AGENT_FAILED):
        return Verdict(status, Stage.NO_PATCH, 0.0, note, leaderboard_resolved=False)
    stage = Stage.DID_NOT_APPLY if status is Status.PATCH_FAILED else Stage.TESTS_DID_NOT_RUN
    return Verdict(status, stage, 0.0, note)


def _unfinished(facts: Facts) -> Verdict:
    """The verdict of a run whose tests did not reach their end."""
    if facts.ending is Ending.BROKEN:
        return without_tests(Status.ENVIRONMENT_ERROR, facts.detail)
    if facts.out_of_memory:
        verdict = _in_doubt(Status.OUT_OF_MEMORY, _OUT_OF_MEMORY)
    elif facts.ending is Ending.PATCH_FAILED:
        verdict = without_tests(Status.PATCH_FAILED, facts.detail)
    elif facts.ending is Ending.TIMEOUT:
        verdict = _in_doubt(Status.TIMEOUT, facts.detail)
    else:
        verdict = _in_doubt(Status.UNRESOLVED, facts.detail)
    return _unless_gold_fails(verdict, facts)


def _by_official_reading(task: Task, evidence: Evidence, results: GradedOutcomes) -> Verdict:
    output = runner_output(task, evidence)
    is_unexplained = output.rule.checks_exit_status and results.failure is None and bool(output.last)
    verdict = _by_outcomes(task, results, evidence.facts.exit_code if is_unexplained else None)
    if verdict.resolved and results.forbidden_passes:
        note = why_forbidden(results.forbidden_passes)
        verdict = replace(verdict, status=Status.UNRESOLVED, stage=None, credit=0.0, note=note)
    return replace(verdict, findings=_masked_failures(output, results.outcomes))


def _by_outcomes(task: Task, results: GradedOutcomes, unexplained_exit_code: int | None) -> Verdict:
    """The rule itself: every FAIL_TO_PASS test is fixed, and no PASS_TO_PASS test is broken."""
    if not results.ran:
        return _in_doubt(Status.UNRESOLVED, "none of the graded tests ran")
    unfixed = tuple(test for test in task.fail_to_pass if test in results.failing)
    # A test in both lists that is skipped is not fixed, but neither is it broken.
    only_unfixed = {test for test in unfixed if results.outcomes[test] in NOT_FAILING}
    broken = tuple(test for test in task.pass_to_pass if test in results.failing and test not in only_unfixed)
    verdict = Verdict(Status.UNRESOLVED, outcomes=results.outcomes).with_failures(task, unfixed, broken)
    if unexplained_exit_code:
        note = f"the test command exited with {unexplained_exit_code}, though its log shows no failure"
        return replace(
            verdict, status=Status.UNRESOLVED, stage=Stage.TESTS_DID_NOT_RUN, credit=0.0, note=note, in_doubt=True
        )
    return verdict


def _with_facts(task: Task, verdict: Verdict, facts: Facts) -> Verdict:
    """Corrects the verdict of a log by what was seen from outside it."""
    # Where absence counts as a pass, a run that lost a process or part of its log proves nothing.
    proves_nothing = task.eval_type == "fail_only" and (facts.out_of_memory or facts.truncated)
    if verdict.resolved and not proves_nothing:
        return verdict
    if facts.out_of_memory:
        verdict = _in_doubt(Status.OUT_OF_MEMORY, _OUT_OF_MEMORY)
    elif facts.truncated:
        verdict = _in_doubt(Status.UNRESOLVED, "the tests' output passed the limit, and its middle was lost")
    elif facts.stopped_at_failure and (verdict.unfixed or verdict.broken):
        verdict = replace(verdict, credit=None, stage=None, note="stopped at the first graded failure", in_doubt=False)
    elif facts.setup_complained:
        verdict = replace(verdict, note=verdict.note or facts.detail, in_doubt=True)
    if facts.gold_failure and outside_cause(task, verdict, facts):
        verdict = replace(verdict, in_doubt=True)
    return _unless_gold_fails(verdict, facts)


def _in_doubt(status: Status, note: str) -> Verdict:
    return replace(without_tests(status, note), in_doubt=True)


def _unless_gold_fails(verdict: Verdict, facts: Facts) -> Verdict:
    if verdict.in_doubt and facts.gold_failure:
        return without_tests(Status.ENVIRONMENT_ERROR, f"the gold patch fails too: {facts.gold_failure}")
    return verdict


def _tolerating(strict: GradedOutcomes, official: GradedOutcomes, tolerated: Container[str]) -> GradedOutcomes:
    """The strict outcomes, with the official ones for the `tolerated` ids."""
    tests = {test for test in strict.outcomes if test in tolerated}
    if not tests:
        return strict
    failing = {test: count for test, count in strict.failing.items() if test not in tests}
    return replace(
        strict,
        outcomes=strict.outcomes | {test: official.outcomes[test] for test in tests},
        failing=failing | dict.fromkeys(tests & official.failing.keys(), 1),
        ran=strict.ran or official.ran,
    )


def _why_readings_differ(strict: GradedOutcomes, official: GradedOutcomes) -> str:
    hidden = [test for test in strict.failing if test not in official.failing]
    missed = [test for test in official.failing if test not in strict.failing]
    tests = hidden or missed
    if not tests:
        if official.forbidden_passes:
            return why_forbidden(official.forbidden_passes)
        if strict.failure is not None and official.failure is None:
            return f"the exit status is due to {strict.failure[:200]}, whose failure the leaderboard's parser misses"
        test = next(iter(strict.outcomes))[:200]
        if strict.ran and not official.ran:
            return f"the tests ran and {test} did not fail, but the leaderboard's rule sees no sign of the run"
        return f"the leaderboard's rule counts {test} as passing all the same"
    outcome = official.outcomes[tests[0]]
    if hidden and outcome is not None and outcome is strict.outcomes[tests[0]] and outcome in NOT_FAILING:
        reading = "the leaderboard's rule accepts that"
    elif missed and outcome is not None and outcome is strict.outcomes[tests[0]]:
        reading = "the leaderboard's rule accepts only a pass"
    elif hidden and outcome in NOT_FAILING:
        reading = f"the leaderboard's parser takes another line or mark for its result, and reads {outcome}"
    elif hidden:
        reading = "the leaderboard's rule passes every test that it does not read as FAILED"
    elif outcome:
        reading = f"the leaderboard's parser takes another line for its result, and reads {outcome}"
    else:
        reading = "the leaderboard's parser misses its result among colours, other output or further marks"
    others = f" (and {len(tests) - 1:,} more)" if len(tests) > 1 else ""
    return f"{tests[0][:200]}{others} {_IN_WORDS[strict.outcomes[tests[0]]]}, but {reading}"


def _masked_failures(output: RunnerOutput, graded: Container[str]) -> tuple[Finding, ...]:
    failed = {test for test, outcome in output.official if outcome in FAILING and test in graded}
    masked = {test for test in failed if output.last[test] in NOT_FAILING}
    if not masked:
        return ()
    detail = f"{len(masked)} graded id(s) failed and were then reported as passing, such as {min(masked)[:200]}"
    return (Finding(kind="results_disagree", detail=detail),)
