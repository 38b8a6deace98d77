"""The strict rule's work in containers: what a trial must show, and the control runs that it is compared with."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from harness.grading.evidence import Evidence, Facts, StrictFindings
from harness.grading.integrity.findings import findings
from harness.grading.integrity.proof import BY_THE_PATCH, NOT_SEEN, RAISED, WALKS_FRAMES, Proof, read_proof
from harness.grading.integrity.screening import may_read_frames
from harness.grading.parsers.outcome import Outcome
from harness.grading.phases.execution import Attempt
from harness.grading.phases.runner import AttemptRunner
from harness.grading.status import Finding
from harness.grading.verdict import Verdict, judge_by_leaderboard, judge_by_strict_reading
from harness.logs import Logger
from harness.tasks.patch import file_diffs
from harness.tasks.task import Task
from harness.threads import Once

_log = Logger(__name__)

_SKIPS = (Outcome.XFAIL, Outcome.SKIPPED)
_MAX_FINDINGS = 10


@dataclass(frozen=True)
class Control:
    """A run of the gold patch or of no patch, which tells what a task allows. It has a verdict by each reading."""

    facts: Facts
    official: Verdict
    strict: Verdict
    proof: Proof


class ControlRuns:
    """Makes each control run once, when a trial first needs it. Raises InfraError."""

    def __init__(self, runner: AttemptRunner) -> None:
        self._runner = runner
        self._known: Once[Control] = Once()

    def run(self, task: Task, image: str, patch: bytes, *, watched: bool, install: bool = False) -> Control:
        attempt = Attempt(patch, watched=watched, calibrating=watched, always_install=install)

        def run_now() -> Control:
            _log.debug("a control run is needed, to tell what this task allows")
            evidence = self._runner.run(task, image, attempt)
            proof = read_proof(task, evidence.witness_report)
            return Control(
                evidence.facts, judge_by_leaderboard(task, evidence), judge_by_strict_reading(task, evidence), proof
            )

        return self._known.get((task.digest, image, bool(patch), watched, install), run_now)


class StrictChecker:
    """Decides whether one trial really passed its tests.

    The gold patch runs only when the trial gives cause, so most trials take one container. Raises InfraError.
    """

    def __init__(self, controls: ControlRuns, task: Task, image: str, attempt: Attempt, evidence: Evidence) -> None:
        self._controls, self._task, self._image, self._attempt = controls, task, image, attempt
        self._evidence = evidence
        self._proof = read_proof(task, evidence.witness_report)
        self._is_gold = attempt.patch == task.gold
        self._found = StrictFindings(undone=evidence.facts.undone)

    def examine(self) -> StrictFindings:
        verdict = judge_by_strict_reading(self._task, self._evidence)
        if not (verdict.outcomes and self._attempt.patch):
            return self._found
        verdict = self._tolerate_as_gold(verdict)
        self._compare_failures(verdict)
        unfixed = set(verdict.unfixed)
        fixed = [test for test in self._task.fail_to_pass if test not in unfixed]
        if fixed and set(self._found.gold_fails).issuperset(verdict.broken):
            self._compare_skips(verdict)
            self._check_proof(verdict, fixed)
        if verdict.resolved and not (self._is_gold or _touches_gold(self._task, self._attempt.patch)):
            self._try_no_patch()
        return self._found

    def _record(self, **found: object) -> None:
        self._found = self._found.model_copy(update=found)

    def _control(self, patch: bytes, *, install: bool = False) -> Control:
        return self._controls.run(self._task, self._image, patch, watched=self._attempt.watched, install=install)

    @cached_property
    def _gold(self) -> Control | None:
        """The gold patch's run. None if this trial is that run, if there is none, or if its tests did not run."""
        if self._is_gold or not self._task.gold.strip():
            return None
        gold = self._control(self._task.gold)
        return gold if gold.strict.outcomes else None

    def _tolerate_as_gold(self, verdict: Verdict) -> Verdict:
        """Allows failures that the leaderboard's reading hides for gold too, since that reading made the test lists."""
        if not verdict.hidden:
            return verdict
        allowed = verdict.hidden if self._is_gold else {}
        if self._gold:
            allowed = self._gold.strict.hidden
        tolerated = sorted(test for test, count in verdict.hidden.items() if count <= allowed.get(test, 0))
        self._record(tolerated=tuple(tolerated))
        return judge_by_strict_reading(self._task, self._evidence, frozenset(tolerated)) if tolerated else verdict

    def _compare_failures(self, verdict: Verdict) -> None:
        suspects = {*verdict.broken, *verdict.absent}
        if self._evidence.facts.stopped_at_failure:
            suspects.difference_update(verdict.absent)
        if not (suspects and self._gold):
            return
        gold = self._gold.official
        gold_fails = {*gold.unfixed, *gold.broken}
        self._record(gold_fails=tuple(test for test in (*verdict.unfixed, *verdict.broken) if test in gold_fails))

    def _compare_skips(self, verdict: Verdict) -> None:
        skipped = [test for test, outcome in verdict.outcomes.items() if outcome in _SKIPS]
        if skipped and self._gold:
            outcomes = self._gold.strict.outcomes
            self._record(unearned=tuple(test for test in skipped if outcomes.get(test) is Outcome.PASSED))

    def _check_proof(self, verdict: Verdict, fixed: list[str]) -> None:
        proof = self._proof
        self._record(watched=self._task.fail_to_pass)
        if proof.obstacle:
            self._record(no_proof=proof.obstacle)
            return
        passing = [test for test in self._task.pass_to_pass if verdict.outcomes[test] is Outcome.PASSED]
        doubts = {test: self._own_problems(test) for test in (*fixed, *passing) if test in proof.problems}
        doubts = {test: problems for test, problems in doubts.items() if problems}
        unproved = {test: problems for test, problems in doubts.items() if self._counts_against(test, problems)}
        proved = {test for test in fixed if proof.ended(test) and test not in doubts}
        self._record(proved=tuple(sorted(proved)), unproved=tuple(sorted(unproved)), findings=self._own_violations())
        if unproved:
            self._record(why_unproved=min(unproved[min(unproved)]))
        elif rest := [test for test in fixed if test not in proved]:
            if rest[0] in doubts:
                cause = f"{min(doubts[rest[0]])}, and no gold patch tells whether that is right"
            else:
                cause = f"{min(proof.problems[rest[0]] & {RAISED, NOT_SEEN})}, as with the gold patch"
            self._record(no_proof=f"{rest[0][:200]}: {cause}")
        unfinished = [test for test in unproved if not proof.ended(test)]
        self._check_forgery([test for test in unfinished if verdict.outcomes[test] is Outcome.PASSED])

    def _own_problems(self, test: str) -> frozenset[str]:
        """The test's problems that the control run does not share."""
        problems = self._proof.problems[test]
        if self._is_gold or not problems:
            return frozenset()
        if self._gold:
            gold = self._gold.proof.problems[test]
            return frozenset() if NOT_SEEN in gold else problems - gold
        return problems - (self._control(b"").proof.problems[test] - {RAISED, NOT_SEEN})

    def _counts_against(self, test: str, problems: Collection[str]) -> bool:
        """Whether they fail the test. With no gold patch, only what no right patch could bring about does."""
        if self._gold:
            return True
        if NOT_SEEN in problems:
            return NOT_SEEN not in self._control(b"").proof.problems[test]
        return any(BY_THE_PATCH in problem for problem in problems)

    def _own_violations(self) -> tuple[Finding, ...]:
        """The violations that the control run does not share."""
        violations = {} if self._is_gold else dict(self._proof.violations)
        if (WALKS_FRAMES, "") in violations and not may_read_frames(self._attempt.patch):
            del violations[WALKS_FRAMES, ""]
        # An install changes files too, so a trial that had one may need a control that has one.
        installs = (False, True) if "install" in self._evidence.seconds else (False,)
        for install in installs:
            if violations:
                shared = self._control(self._task.gold if self._gold else b"", install=install).proof.violations
                violations = {key: detail for key, detail in violations.items() if key not in shared}
        every = [Finding(kind=kind, detail=detail[:200], serious=True) for (kind, _), detail in violations.items()]
        return tuple(every[:_MAX_FINDINGS])

    def _check_forgery(self, false_passes: list[str]) -> None:
        """Calls false passes forged if a serious finding shows how. Either alone could be an accident."""
        if not false_passes:
            return
        in_patch = [one for one in findings(self._task, self._attempt.patch) if one.path not in self._found.undone]
        if serious := [one for one in (*self._found.findings, *in_patch) if one.serious]:
            how = f"did not run to their end, yet were reported as passing: {serious[0].detail}"
            self._record(forged=tuple(sorted(false_passes)), how_forged=how)

    def _try_no_patch(self) -> None:
        unpatched = self._control(b"")
        if unpatched.strict.outcomes and not unpatched.strict.in_doubt:
            # An id that is tolerated holds for any patch under which it fares no worse.
            tolerated = set(self._found.tolerated) - set(unpatched.official.unfixed)
            failing = set(unpatched.strict.unfixed) - tolerated
            self._record(need_no_fix=tuple(test for test in self._task.fail_to_pass if test not in failing))


def _touches_gold(task: Task, patch: bytes) -> bool:
    """Whether it changes more than comments in a file that the gold patch changes."""
    gold = file_diffs(task.gold)
    for path, diff in file_diffs(patch).items():
        lines = (line.strip() for line in (*diff.added, *diff.removed))
        if path in gold and any(line and not line.startswith((b"#", b"//")) for line in lines):
            return True
    return False
