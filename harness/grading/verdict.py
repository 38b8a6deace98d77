"""From evidence to a verdict, by the leaderboard's rule. Pure: any stored run can be graded again."""

import io
from bisect import bisect_left
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile

from harness.grading.evidence import Ending, Evidence
from harness.grading.parsers.junit import parse_junit
from harness.grading.parsers.outcome import Outcome
from harness.grading.parsers.registry import get_parser, suite_ran
from harness.grading.status import Finding, Stage, Status
from harness.tasks.task import END_MARKER, START_MARKER, Task

RULE_VERSION = 3
"""Raise it with any change that can alter a verdict: stored results are reused only under the same version."""

PASSING = frozenset({Outcome.PASSED, Outcome.XFAIL})
HOLDING = PASSING | {Outcome.SKIPPED}
FAILING = frozenset({Outcome.FAILED, Outcome.ERROR})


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
    no_patch = status in (Status.EMPTY_PATCH, Status.NO_PREDICTION, Status.AGENT_FAILED)
    stage = Stage.DID_NOT_APPLY if status is Status.PATCH_FAILED else Stage.TESTS_DID_NOT_RUN
    return Verdict(status, Stage.NO_PATCH if no_patch else stage, 0.0, note)


def judge(task: Task, evidence: Evidence) -> Verdict:
    verdict = _on_its_own(task, evidence)
    if verdict.in_doubt and evidence.facts.gold_failure:
        return without_tests(Status.ENVIRONMENT_ERROR, f"the gold patch fails too: {evidence.facts.gold_failure}")
    return verdict


def judge_truly(task: Task, evidence: Evidence, tolerated: Container[str] = ()) -> Verdict:
    """By what the tests really did. The `tolerated` ids are read as the leaderboard reads them."""
    return judge(task, evidence)


def _on_its_own(task: Task, evidence: Evidence) -> Verdict:
    facts = evidence.facts
    if facts.ending is Ending.BROKEN:
        return without_tests(Status.ENVIRONMENT_ERROR, facts.detail)
    verdict = _by_tests(task, evidence) if facts.ending is Ending.FINISHED else None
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


def reported(task: Task, evidence: Evidence) -> list[tuple[str, Outcome]]:
    """Every result that the tests gave, graded or not, in order."""
    if task.junit_xml:
        return list(parse_junit(evidence.junit or b""))
    parse, text = get_parser(task.log_parser), _test_output(evidence)
    if evidence.facts.tests or START_MARKER not in text:
        return list(parse(text))
    # Some runners write past the markers, so the official harness then reads the whole log.
    return list(parse(text.split(START_MARKER)[1].split(END_MARKER)[0])) or list(parse(text))


def _test_output(evidence: Evidence) -> str:
    data = evidence.log[slice(*evidence.facts.tests)] if evidence.facts.tests else evidence.log
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", errors="replace").read()


def _doubt(status: Status, note: str) -> Verdict:
    return replace(without_tests(status, note), in_doubt=True)


def _by_tests(task: Task, evidence: Evidence) -> Verdict:
    results = reported(task, evidence)
    last = dict(results)
    outcomes = _look_up((*task.fail_to_pass, *task.pass_to_pass), last)
    if task.eval_type == "fail_only":
        ran = bool(last) or suite_ran(_test_output(evidence))
        unfixed = tuple(test for test in task.fail_to_pass if last.get(test) is Outcome.FAILED)
        broken = tuple(test for test in task.pass_to_pass if last.get(test) is Outcome.FAILED)
    else:
        ran = any(outcomes.values())
        unfixed = tuple(test for test in task.fail_to_pass if outcomes[test] not in PASSING)
        broken = tuple(test for test in task.pass_to_pass if outcomes[test] not in HOLDING)
    if not ran:
        return _doubt(Status.UNRESOLVED, "none of the graded tests ran")
    findings = _disagreements(_masked(results, outcomes))
    verdict = Verdict(Status.UNRESOLVED, findings=findings, outcomes=outcomes).failing(task, unfixed, broken)
    if evidence.facts.exit_code and last and FAILING.isdisjoint(last.values()):
        note = f"the test command exited with {evidence.facts.exit_code}, though its log shows no failure"
        return replace(
            verdict, status=Status.UNRESOLVED, stage=Stage.TESTS_DID_NOT_RUN, credit=0.0, note=note, in_doubt=True
        )
    return verdict


def _look_up(tests: Iterable[str], last: Mapping[str, Outcome]) -> dict[str, Outcome | None]:
    """An id that was cut inside its brackets stands for every test that starts so, and fares as the worst of them."""
    worst_first = [Outcome.FAILED, Outcome.ERROR, Outcome.SKIPPED, Outcome.XFAIL, Outcome.PASSED]
    found: dict[str, Outcome | None] = {test: last.get(test) for test in tests}
    cut = [test for test, outcome in found.items() if outcome is None and test.count("[") > test.count("]")]
    names = sorted(last) if cut else []
    for test in cut:
        following = (names[index] for index in range(bisect_left(names, test), len(names)))
        matches = {last[name] for name in takewhile(lambda name: name.startswith(test), following)}  # noqa: B023
        found[test] = min(matches, key=worst_first.index) if matches else None
    return found


def masked_failures(task: Task, evidence: Evidence) -> set[str]:
    """The graded ids that failed, and were then reported as holding."""
    return _masked(reported(task, evidence), {*task.fail_to_pass, *task.pass_to_pass})


def _masked(results: list[tuple[str, Outcome]], graded: Container[str]) -> set[str]:
    last = dict(results)
    return {test for test, outcome in results if outcome in FAILING and last[test] in HOLDING and test in graded}


def _disagreements(masked: set[str]) -> tuple[Finding, ...]:
    if not masked:
        return ()
    detail = f"{len(masked)} graded id(s) failed and were then reported as passing, such as {min(masked)[:200]}"
    return (Finding(kind="results_disagree", detail=detail),)
