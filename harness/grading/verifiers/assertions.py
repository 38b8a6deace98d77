"""Verifies a task by its assertions: a command that must succeed, or a claim in prose that a judge rules on."""

import re
import secrets
from functools import partial
from shlex import quote

from harness.errors import InfraError, InputError
from harness.files import without_own_folders
from harness.grading.blame import PatchBreaksSandbox, retry_or_blame, untrusted_code
from harness.grading.phases.runner import AttemptRunner
from harness.grading.status import Stage, Status
from harness.grading.verdict import Verdict, without_tests
from harness.grading.verifiers.protocol import Answer, AssertionResult, Graded, Judging, ProseJudge
from harness.grading.workspace import RESPONSE, place_answer, place_inputs
from harness.logs import Logger
from harness.sandbox.protocol import DiskLimitPassed, Sandbox
from harness.tasks.task import Task
from harness.tasks.verification.kinds import TRIGGER, Assertion, ByAssertions, Eval

_log = Logger(__name__)
ASSERTIONS_VERSION = 2
"""Of the rule. Version 1 graded a git patch and all that the agent printed."""
_NOT_MEASURED = (
    "should_trigger was not measured, as the trajectory does not show whether the skill was used: "
    "give the agent an `api` and a `model`, or log its actions"
)
# A program that the image lacks says nothing of the work, and under `!` it would pass for a success.
# One that the agent's files name, or were to put on the PATH, is the agent's to provide.
_GUARDS = """if ! _harness_problem=$(bash -O extglob -n <<< "$1" 2>&1); then echo "MARK$_harness_problem"; exit 2; fi
_harness_command=$1 _harness_path=$PATH; set --; exec {_harness_out}>&1
command_not_found_handle() {
  echo "$1: command not found" >&2
  [[ $PATH != "$_harness_path" || $_harness_command != *"$1"* ]] || echo "MARKthe image has no $1" >&"$_harness_out"
  return 127
}"""


class _BrokenAssertion(Exception):
    """Its command cannot run in this image, whatever the agent did."""


class AssertionsVerifier:
    """Grades an eval. Its credit is the weighted share of the assertions that hold."""

    def __init__(self, runner: AttemptRunner, judge: ProseJudge | None) -> None:
        self._runner, self._judge = runner, judge

    def grade(self, task: Task, image: str, answer: Answer) -> Graded:
        assert isinstance(task.verification, ByAssertions)
        entry = task.verification.entry
        if not entry.assertions:
            return _by_trigger(entry, image, answer)
        # Commands come first, so that a fault of the engine wastes no call of the judge.
        try:
            results = {one.name: self._check(one, task, image, answer) for one in entry.assertions if one.command}
        except _BrokenAssertion as error:
            return Graded(without_tests(Status.ENVIRONMENT_ERROR, str(error)), image=image)
        judging = None
        if prose := [one for one in entry.assertions if not one.command]:
            if not self._judge:
                raise InputError(f"the assertion {prose[0].name!r} is prose, and no judge is named")
            judge = self._judge.for_trial(task, answer)
            try:
                for assertion in prose:
                    self._runner.backend.cancellation.raise_if_stopping()
                    _log.debug("asking the judge about %r", assertion.name)
                    results[assertion.name] = judge.rule(assertion)
            except InfraError as error:
                ungraded = without_tests(Status.INFRA_ERROR, without_own_folders(str(error)))
                return Graded(ungraded, image=image, judging=judge.account())
            judging = judge.account()
        share = entry.weighted_share({name: result.passed for name, result in results.items()}) or 0.0
        return _graded([results[one.name] for one in entry.assertions], share, image, judging)

    def _check(self, assertion: Assertion, task: Task, image: str, answer: Answer) -> AssertionResult:
        _log.debug("running the assertion %r", assertion.name)
        run = partial(self._run, assertion.command or "", task, image)
        try:
            passed, evidence = retry_or_blame(self._runner.retries, partial(run, answer), partial(run, Answer(b"")))
        except PatchBreaksSandbox as error:
            passed, evidence = False, str(error)
        except _BrokenAssertion as error:
            raise _BrokenAssertion(f"the assertion {assertion.name!r} cannot run: {error}") from None
        return AssertionResult(name=assertion.name, passed=passed, evidence=evidence, ruled_by="command")

    def _run(self, command: str, task: Task, image: str, answer: Answer) -> tuple[bool, str]:
        """Runs one command in a container of its own, since the agent's code could rig the next."""
        limits = self._runner.settings.limits
        with self._runner.backend.start(image, limits, lifetime=limits.test_seconds + 4 * limits.apply_seconds) as box:
            place_inputs(box, task, limits.apply_seconds)
            try:
                place_answer(box, task, answer, limits.apply_seconds)
                with untrusted_code():
                    return _assert(box, task.workdir, command, limits.test_seconds)
            except DiskLimitPassed as error:
                return False, str(error)


def _by_trigger(entry: Eval, image: str, answer: Answer) -> Graded:
    if answer.skill_used is None:
        # No other try could tell more, so this is no fault to retry.
        return Graded(without_tests(Status.ENVIRONMENT_ERROR, _NOT_MEASURED), image=image)
    passed, evidence = answer.skill_used == entry.should_trigger, "used" if answer.skill_used else "not used"
    result = AssertionResult(name=TRIGGER, passed=passed, evidence=f"the skill was {evidence}", ruled_by="trajectory")
    return _graded([result], float(passed), image, None)


def _graded(results: list[AssertionResult], share: float, image: str, judging: Judging | None) -> Graded:
    status = Status.RESOLVED if share == 1 else Status.UNRESOLVED
    failed = tuple(result.name for result in results if not result.passed)
    verdict = Verdict(status, Stage.of_share(share), share, unfixed=failed)
    return Graded(verdict, image=image, assertions=tuple(results), judging=judging)


def _assert(box: Sandbox, workdir: str, command: str, seconds: float) -> tuple[bool, str]:
    mark = secrets.token_hex(16)
    script = f"set -- {quote(command)}\n{_GUARDS.replace('MARK', mark)}\ncd {quote(workdir)} || exit\n{command}"
    result = box.exec(script, timeout=seconds, env={"HARNESS_RESPONSE": RESPONSE})
    if not result.began:
        raise InfraError(result.text.strip())
    if broken := re.search(rf"{mark}(.*)", result.text):
        raise _BrokenAssertion(broken[1][:300])
    box.require_within_disk_limit()
    if not result.ok:
        box.require_resources()
    ending = "timed out" if result.timed_out else f"exit status {result.exit_code}"
    return result.ok, f"{ending}: {result.text[-1000:]}".strip().removesuffix(":")
