"""Verifies a task by its assertions: a command that must succeed, or a claim in prose that a judge rules on."""

from functools import partial
from shlex import quote

from harness.errors import InfraError, InputError
from harness.grading.blame import PatchBreaksSandbox, retry_or_blame, untrusted_code
from harness.grading.phases.runner import AttemptRunner
from harness.grading.status import Stage, Status
from harness.grading.verdict import Verdict
from harness.grading.verifiers.protocol import Answer, AssertionResult, Graded, ProseJudge
from harness.logs import Logger
from harness.sandbox.protocol import DiskLimitPassed, Sandbox
from harness.sandbox.settings import Limits
from harness.tar import pack
from harness.tasks.task import Task
from harness.tasks.verification import TRIGGER, Assertion, ByAssertions

_log = Logger(__name__)
_RESPONSE = "/opt/harness/response.txt"
_SKILL_USE = {None: "not measured", True: "the skill was used", False: "the skill was not used"}


class AssertionsVerifier:
    """Grades an eval. Its credit is the weighted share of the assertions that hold."""

    def __init__(self, runner: AttemptRunner, judge: ProseJudge | None) -> None:
        self._runner, self._judge = runner, judge

    def grade(self, task: Task, image: str, answer: Answer) -> Graded:
        assert isinstance(task.verification, ByAssertions)
        entry = task.verification.entry
        if entry.assertions:
            results = [self._check(assertion, task, image, answer) for assertion in entry.assertions]
            share = entry.weighted_share({result.name: result.passed for result in results}) or 0.0
        else:
            as_expected = answer.skill_used in (None, entry.should_trigger)
            results = [AssertionResult(name=TRIGGER, passed=as_expected, evidence=_SKILL_USE[answer.skill_used])]
            share = float(as_expected)
        status = Status.RESOLVED if share == 1 else Status.UNRESOLVED
        failed = tuple(result.name for result in results if not result.passed)
        verdict = Verdict(status, Stage.of_share(share), share, unfixed=failed)
        return Graded(verdict, image=image, assertions=tuple(results))

    def _check(self, assertion: Assertion, task: Task, image: str, answer: Answer) -> AssertionResult:
        if assertion.command:
            _log.debug("running the assertion %r", assertion.name)
            run = partial(self._run, assertion.command, task, image)
            try:
                passed, evidence = retry_or_blame(self._runner.retries, partial(run, answer), partial(run, Answer(b"")))
            except PatchBreaksSandbox as error:
                passed, evidence = False, str(error)
            return AssertionResult(name=assertion.name, passed=passed, evidence=evidence)
        if not self._judge:
            raise InputError(f"the assertion {assertion.name!r} is prose, and no judge is named")
        diff = answer.patch.decode(errors="replace")
        ruling = self._judge.rule(
            prompt=task.problem_statement, check=assertion.check, response=answer.response, diff=diff
        )
        return AssertionResult(name=assertion.name, **ruling.model_dump())

    def _run(self, command: str, task: Task, image: str, answer: Answer) -> tuple[bool, str]:
        """Runs one command in a container of its own, since the agent's code could rig the next."""
        limits = self._runner.settings.limits
        with self._runner.backend.start(image, limits, lifetime=limits.test_seconds + 3 * limits.apply_seconds) as box:
            workdir = quote(task.workdir)
            inputs = pack(task.inputs or {})
            _set_up(box, "copy the input files", f"mkdir -p {workdir} && tar -xmf - -C {workdir}", inputs, limits)
            box.put({_RESPONSE: answer.response.encode(errors="backslashreplace")})
            try:
                if answer.patch:
                    apply = f"cd {workdir} && git apply --whitespace=nowarn"
                    _set_up(box, "put the agent's files in place", apply, answer.patch, limits)
                with untrusted_code():
                    return _assert(box, f"cd {workdir} || exit\n{command}", limits.test_seconds)
            except DiskLimitPassed as error:
                return False, str(error)


def _set_up(box: Sandbox, doing: str, script: str, stdin: bytes, limits: Limits) -> None:
    result = box.exec(script, timeout=limits.apply_seconds, stdin=stdin)
    if not result.ok:
        raise InfraError(f"could not {doing}: {result.text[-300:]}")


def _assert(box: Sandbox, script: str, seconds: float) -> tuple[bool, str]:
    result = box.exec(script, timeout=seconds, env={"HARNESS_RESPONSE": _RESPONSE})
    if not result.began:
        raise InfraError(result.text.strip())
    box.require_within_disk_limit()
    if not result.ok:
        box.require_disk_space()
    ending = "timed out" if result.timed_out else f"exit status {result.exit_code}"
    return result.ok, f"{ending}: {result.text[-1000:]}".strip().removesuffix(":")
