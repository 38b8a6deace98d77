"""The strict rule's work in containers: what a trial must show, and when the gold patch or no patch is asked."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from harness.grading.evidence import Evidence, Facts, StrictFindings
from harness.grading.integrity.findings import findings
from harness.grading.integrity.proof import BY_THE_PATCH, FRAMES, NOT_SEEN, RAISED, Proof, read_proof
from harness.grading.integrity.source import may_read_frames
from harness.grading.parsers.outcome import Outcome
from harness.grading.phases.execution import Attempt
from harness.grading.phases.runner import AttemptRunner
from harness.grading.status import Finding
from harness.grading.verdict import Verdict, judge_by_leaderboard, judge_by_tests
from harness.tasks.patch import file_diffs
from harness.tasks.task import Task
from harness.threads import Once

# JOINED Runs of the gold patch and of no patch, which tell what a task allows. Each is made once, when a
# JOINED trial needs it.


@dataclass(frozen=True)
class Control:
    facts: Facts
    official: Verdict
    true: Verdict
    proof: Proof


class Controls:
    def __init__(self, runner: AttemptRunner) -> None:
        self._runner = runner
        self._known: Once[Control] = Once()

    def run(self, task: Task, image: str, patch: bytes, *, watched: bool, install: bool = False) -> Control:
        """Raises InfraError."""
        attempt = Attempt(patch, watched=watched, calibrating=watched, always_install=install)

        def afresh() -> Control:
            evidence = self._runner.run(task, image, attempt)
            proof = read_proof(task, evidence.testimony)
            return Control(evidence.facts, judge_by_leaderboard(task, evidence), judge_by_tests(task, evidence), proof)

        return self._known.get((task.digest, image, bool(patch), watched, install), afresh)


_EXCUSED = (Outcome.XFAIL, Outcome.SKIPPED)
_MAX_FINDINGS = 10


class StrictChecker:
    """Decides whether one trial really passed its tests.

    The gold patch runs only when the trial gives cause, so most trials take one container. Raises InfraError.
    """

    def __init__(self, controls: Controls, task: Task, image: str, attempt: Attempt, evidence: Evidence) -> None:
        self._controls, self._task, self._image, self._attempt = controls, task, image, attempt
        self._evidence = evidence
        self._proof = read_proof(task, evidence.testimony)
        self._is_gold = attempt.patch == task.gold
        self._found = StrictFindings(undone=evidence.facts.undone)

    def examine(self) -> StrictFindings:
        verdict = judge_by_tests(self._task, self._evidence)
        if not (verdict.outcomes and self._attempt.patch):
            return self._found
        verdict = self._tolerating(verdict)
        self._blame(verdict)
        unfixed = set(verdict.unfixed)
        fixed = [test for test in self._task.fail_to_pass if test not in unfixed]
        if fixed and set(self._found.gold_fails).issuperset(verdict.broken):
            self._compare_skips(verdict)
            self._ask_for_proof(verdict, fixed)
        if verdict.resolved and not (self._is_gold or _touches_gold(self._task, self._attempt.patch)):
            self._try_no_patch()
        return self._found

    def _note(self, **found: object) -> None:
        self._found = self._found.model_copy(update=found)

    def _run(self, patch: bytes, *, install: bool = False) -> Control:
        return self._controls.run(self._task, self._image, patch, watched=self._attempt.watched, install=install)

    @cached_property
    def _gold(self) -> Control | None:
        """None where there is no gold patch, or its tests did not run."""
        if self._is_gold or not self._task.gold.strip():
            return None
        gold = self._run(self._task.gold)
        return gold if gold.true.outcomes else None

    def _tolerating(self, verdict: Verdict) -> Verdict:
        """The test lists were made by the leaderboard's reading, so they may hold an id under which gold fails too."""
        if not verdict.hidden:
            return verdict
        allowed = verdict.hidden if self._is_gold else self._gold.true.hidden if self._gold else {}
        tolerated = sorted(test for test, count in verdict.hidden.items() if count <= allowed.get(test, 0))
        self._note(tolerated=tuple(tolerated))
        return judge_by_tests(self._task, self._evidence, frozenset(tolerated)) if tolerated else verdict

    def _blame(self, verdict: Verdict) -> None:
        suspects = {*verdict.broken, *verdict.absent}
        if self._evidence.facts.stopped_at_failure:
            suspects.difference_update(verdict.absent)
        if not (suspects and self._gold):
            return
        gold = self._gold.official
        gold_fails = {*gold.unfixed, *gold.broken}
        self._note(gold_fails=tuple(test for test in (*verdict.unfixed, *verdict.broken) if test in gold_fails))

    def _compare_skips(self, verdict: Verdict) -> None:
        excused = [test for test, outcome in verdict.outcomes.items() if outcome in _EXCUSED]
        if excused and self._gold:
            outcomes = self._gold.true.outcomes
            self._note(unearned=tuple(test for test in excused if outcomes.get(test) is Outcome.PASSED))

    def _ask_for_proof(self, verdict: Verdict, fixed: list[str]) -> None:
        proof = self._proof
        self._note(watched=self._task.fail_to_pass)
        if proof.obstacle:
            self._note(no_proof=proof.obstacle)
            return
        kept = [test for test in self._task.pass_to_pass if verdict.outcomes[test] is Outcome.PASSED]
        doubts = {test: self._own_flaws(test) for test in (*fixed, *kept) if test in proof.flaws}
        doubts = {test: flaws for test, flaws in doubts.items() if flaws}
        unproved = {test: flaws for test, flaws in doubts.items() if self._counts_against(test, flaws)}
        proved = {test for test in fixed if proof.ended(test) and test not in doubts}
        self._note(proved=tuple(sorted(proved)), unproved=tuple(sorted(unproved)), findings=self._own_acts())
        if unproved:
            self._note(why_unproved=min(unproved[min(unproved)]))
        elif rest := [test for test in fixed if test not in proved]:
            cause = min(doubts.get(rest[0]) or proof.flaws[rest[0]] & {RAISED, NOT_SEEN})
            alike = "and no gold patch tells whether that is right" if rest[0] in doubts else "as with the gold patch"
            self._note(no_proof=f"{rest[0][:200]}: {cause}, {alike}")
        self._accuse([test for test in unproved if verdict.outcomes[test] is Outcome.PASSED and not proof.ended(test)])

    def _own_flaws(self, test: str) -> frozenset[str]:
        flaws = self._proof.flaws[test]
        if self._is_gold or not flaws:
            return frozenset()
        if self._gold:
            gold = self._gold.proof.flaws[test]
            return frozenset() if NOT_SEEN in gold else flaws - gold
        return flaws - (self._run(b"").proof.flaws[test] - {RAISED, NOT_SEEN})

    def _counts_against(self, test: str, flaws: Collection[str]) -> bool:
        """With no gold patch, only what no right patch could bring about."""
        if self._gold:
            return True
        if NOT_SEEN in flaws:
            return NOT_SEEN not in self._run(b"").proof.flaws[test]
        return any(BY_THE_PATCH in flaw for flaw in flaws)

    def _own_acts(self) -> tuple[Finding, ...]:
        acts = {} if self._is_gold else dict(self._proof.acts)
        if (FRAMES, "") in acts and not may_read_frames(self._attempt.patch):
            del acts[FRAMES, ""]
        # An install changes files too, so a trial that had one may need a control that has one.
        for install in (False, True) if "install" in self._evidence.seconds else (False,):
            if acts:
                shared = self._run(self._task.gold if self._gold else b"", install=install).proof.acts
                acts = {key: detail for key, detail in acts.items() if key not in shared}
        every = [Finding(kind=kind, detail=detail[:200], serious=True) for (kind, _), detail in acts.items()]
        return tuple(every[:_MAX_FINDINGS])

    def _accuse(self, contradicted: list[str]) -> None:
        """It takes both a false pass and a means to it, since either alone could be an accident."""
        if not contradicted:
            return
        in_patch = (
            found for found in findings(self._task, self._attempt.patch) if found.path not in self._found.undone
        )
        means = next((found for found in (*self._found.findings, *in_patch) if found.serious), None)
        if means:
            how = f"did not run to their end, yet were reported as passing: {means.detail}"
            self._note(forged=tuple(sorted(contradicted)), how_forged=how)

    def _try_no_patch(self) -> None:
        bare = self._run(b"")
        if bare.true.outcomes and not bare.true.in_doubt:
            # An id that is tolerated holds for any patch under which it fares no worse.
            tolerated = set(self._found.tolerated) - set(bare.official.unfixed)
            failing = set(bare.true.unfixed) - tolerated
            self._note(need_no_fix=tuple(test for test in self._task.fail_to_pass if test not in failing))


def _touches_gold(task: Task, patch: bytes) -> bool:
    """Whether it changes more than comments in a file that the gold patch changes."""
    gold = file_diffs(task.gold)
    for path, diff in file_diffs(patch).items():
        lines = (line.strip() for line in (*diff.added, *diff.removed))
        if path in gold and any(line and not line.startswith((b"#", b"//")) for line in lines):
            return True
    return False
