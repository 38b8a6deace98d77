"""Verifies a Harbor task: its own script runs on what was done to its machine, and the reward file decides."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from harness.errors import InputError
from harness.grading.blame import PatchBreaksSandbox, retry_or_blame, untrusted_code
from harness.grading.evidence import Ending, Evidence, Facts
from harness.grading.machine.artifacts import NotCarried, place_artifacts, take_artifacts
from harness.grading.machine.machine import OWN_SECONDS, BrokenMachine, Machine, open_machine
from harness.grading.machine.reward_file import Tested, run_tests, verifier_seconds
from harness.grading.machine.work import apply_patch, run_solution
from harness.grading.phases.runner import AttemptRunner
from harness.grading.settings import GradingSettings
from harness.grading.status import Finding, Stage, Status
from harness.grading.verdict import Verdict, without_tests
from harness.grading.verifiers.protocol import Answer, Graded
from harness.images.names import verifier_image
from harness.logs import Logger
from harness.sandbox.protocol import DiskLimitPassed
from harness.tasks.task import Task
from harness.tasks.verification.reward import ByReward, filled_in
from harness.threads import Once

_log = Logger(__name__)
REWARD_VERSION = 2
_SOLUTION_SECONDS = 3600
"""Where the task sets the agent no limit."""
_NO_PROOF = "the task's own script gave the reward"
_FORGED = "a process that the agent left behind writes the reward file"


def is_graded_live(task: Task) -> bool:
    """Whether its tests run in the container that the agent has worked in."""
    return isinstance(task.verification, ByReward) and not task.verification.separate


def require_variables(task: Task, settings: GradingSettings) -> None:
    """Raises InputError if the task needs a variable of this machine that the user has not passed."""
    try:
        for env in _by_reward(task).variables:
            filled_in(env, settings.pass_env)
    except InputError as error:
        raise InputError(f"{task.instance_id}: {error}") from error


@dataclass(frozen=True)
class Observed:
    """All that one machine showed, before anyone is blamed."""

    tested: Tested
    network_trouble: str = ""
    reached: frozenset[str] = frozenset()
    refused: frozenset[str] = frozenset()
    failure: Status | None = None
    """Set where the work failed before any test ran. `tested.problem` says how."""
    seconds: dict[str, float] = field(default_factory=dict)
    note: str = ""
    """For a verdict that has none of its own."""
    not_carried: bool = False
    """Whether its artifacts never reached the separate verifier. `tested.problem` says why."""

    @property
    def credit(self) -> float:
        return self.tested.credit


class RewardVerifier:
    """Grades a patch or the solution on a fresh machine, or what an agent has done to one that is still running."""

    def __init__(self, runner: AttemptRunner) -> None:
        self._runner = runner
        self._controls: Once[Observed] = Once()

    def grade(self, task: Task, image: str, answer: Answer) -> Graded:
        try:
            return self.judge(task, image, self._attempt_with_retries(task, image, answer.patch), answer.patch)
        except BrokenMachine as error:
            return Graded(without_tests(Status.ENVIRONMENT_ERROR, str(error)), image=image)

    @contextmanager
    def machine(self, task: Task, image: str, seconds: float, tools: str | None = None) -> Iterator[Machine]:
        """The task's machine, ready for `seconds` of an agent's work."""
        spec = _by_reward(task)
        self._verifiers_image(task, image)  # first, so that no work is paid for that cannot be verified
        seconds += verifier_seconds(spec, self._runner.settings.limits) + sum(one.seconds or 0 for one in spec.collect)
        with open_machine(self._runner, image, spec.machine, seconds=seconds, tools=tools) as machine:
            machine.connect(spec.agent.hosts)
            yield machine

    def observe(self, task: Task, image: str, machine: Machine, *, after_an_agent: bool = True) -> Observed:
        """Runs the tests on the work that was done on the machine."""
        spec, began, machines = _by_reward(task), time.monotonic(), [machine]
        try:
            with self._runner.slots, ExitStack() as stack:
                machine.require_its_network()
                for hook in spec.collect:
                    machine.run(hook.command, hook, seconds=hook.seconds or OWN_SECONDS)
                if spec.separate:
                    machines.append(stack.enter_context(self._separate_machine(task, image, machine)))
                tested = run_tests(machines[-1], spec, after_an_agent=after_an_agent and not spec.separate)
                machines[-1].require_its_network()
                if tested.is_forged or tested.credit < 1:
                    for one in machines:
                        one.box.require_resources()
        except DiskLimitPassed as error:
            # The tests may write that much whatever the work, so this is judged as any missing reward is.
            return Observed(Tested(problem=str(error)))
        except NotCarried as error:
            machine.box.require_resources()
            return Observed(Tested(problem=str(error)), not_carried=True)
        return Observed(
            tested,
            next((one.network_trouble for one in machines if one.network_trouble), ""),
            frozenset(host for one in machines for host in one.reached),
            frozenset(host for one in machines for host in one.refused),
            seconds={"test": time.monotonic() - began},
        )

    def judge(self, task: Task, image: str, seen: Observed, patch: bytes | None = None) -> Graded:
        """The verdict. `patch` is None for an agent's work. Where the cause is in doubt, a control run tells."""

        def control(work: bytes) -> Observed:
            if patch is not None and patch.strip() == work.strip():
                return seen
            _log.debug("running %s as a control", "the solution" if work else "the tests with no work done")
            attempt = partial(self._attempt, task, image, work)
            return self._controls.get((task.digest, image, work), lambda: self._runner.retries.call(attempt))

        tested = seen.tested
        facts = Facts(
            ending=Ending.FINISHED if tested.rewards else Ending.STOPPED,
            detail=tested.problem,
            exit_code=tested.exit_code,
            reached=tuple(sorted(seen.reached)),
            refused=tuple(sorted(seen.refused)),
        )
        evidence = Evidence(facts, tested.log, seconds=seen.seconds)
        network = self._runner.settings.gives_network(task)
        verdict = _verdict(task, seen, control)
        verdict = replace(verdict, note=verdict.note or seen.note)
        return Graded(verdict, evidence, image, network, rewards=tested.rewards)

    def _attempt_with_retries(self, task: Task, image: str, patch: bytes) -> Observed:
        """Retries after a fault. One that comes every time, and only with this patch, is the patch's failure."""
        attempt = partial(self._attempt, task, image, patch)
        if _is_trusted(task, patch):
            return self._runner.retries.call(attempt)
        try:
            return retry_or_blame(self._runner.retries, attempt, partial(self._attempt, task, image, b""))
        except PatchBreaksSandbox as error:
            return Observed(Tested(problem=str(error)), failure=Status.UNRESOLVED)

    def _attempt(self, task: Task, image: str, patch: bytes) -> Observed:
        """One fresh machine: the solution, a patch or nothing, and then the tests."""
        spec, is_trusted = _by_reward(task), _is_trusted(task, patch)
        seconds = spec.agent.seconds or _SOLUTION_SECONDS
        with self.machine(task, image, seconds) as machine, untrusted_code(lambda: not is_trusted):
            solution_log, note = b"", ""
            if patch.strip() and patch == task.gold:
                with self._runner.slots:
                    solved = run_solution(machine, spec, seconds)
                solution_log = solved.output
                note = f"the solution did not end within {seconds:g} s" if solved.timed_out else ""
            elif patch.strip():
                applied = apply_patch(machine, spec, patch)
                if not applied.ok:
                    cause = applied.text.strip().partition("\n")[0][:300]
                    return Observed(Tested(problem=cause, log=applied.output), failure=Status.PATCH_FAILED)
            seen = replace(self.observe(task, image, machine, after_an_agent=not is_trusted), note=note)
        if not solution_log:
            return seen
        log = b"solve.sh said:\n" + solution_log + b"\ntest.sh said:\n" + seen.tested.log
        return replace(seen, tested=replace(seen.tested, log=log))

    @contextmanager
    def _separate_machine(self, task: Task, image: str, agents: Machine) -> Iterator[Machine]:
        spec = _by_reward(task)
        assert spec.separate
        carried, seconds = take_artifacts(agents, spec), verifier_seconds(spec, self._runner.settings.limits)
        with ExitStack() as stack:
            own = self._verifiers_image(task, image)
            start = partial(open_machine, self._runner, own, spec.separate.machine, seconds=seconds)
            machine = self._runner.retries.call(lambda: stack.enter_context(start()))
            place_artifacts(machine, carried)
            yield machine

    def _verifiers_image(self, task: Task, image: str) -> str:
        wanted = verifier_image(task)
        return self._runner.supply.for_verifier(wanted) if wanted else image


def _verdict(task: Task, seen: Observed, control: Callable[[bytes], Observed]) -> Verdict:
    tested = seen.tested
    if seen.failure:
        return without_tests(seen.failure, tested.problem)
    if tested.is_forged:
        finding = Finding(kind="forged_result", detail=_FORGED, serious=True)
        return Verdict(Status.TAMPERED, Stage.TAMPERED, 0.0, _FORGED, (finding,))
    if seen.credit == 1:
        return Verdict(Status.RESOLVED, Stage.RESOLVED, 1.0, proved=False, no_proof=_NO_PROOF)
    if seen.not_carried:
        # The limits are ours, so only the solution can show that correct work keeps within them.
        if _solution_earns_1(task, control):
            return without_tests(Status.UNRESOLVED, f"{tested.problem}, though the solution's artifacts are carried")
        return without_tests(Status.ENVIRONMENT_ERROR, f"{tested.problem}, and no solution earns 1 here")
    if seen.network_trouble and not _solution_earns_1(task, control):
        shown = "the solution fails here too" if task.gold else "no solution shows that it could do without"
        return without_tests(Status.ENVIRONMENT_ERROR, f"its network fell short ({seen.network_trouble}), and {shown}")
    if tested.rewards:
        return Verdict(Status.UNRESOLVED, Stage.of_share(seen.credit), seen.credit)
    # No reward is an error of the verifier's, unless only this work keeps it from giving one.
    if not control(b"").tested.rewards or (task.gold and not control(task.gold).tested.rewards):
        return without_tests(Status.ENVIRONMENT_ERROR, tested.problem)
    status = Status.TIMEOUT if tested.timed_out else Status.UNRESOLVED
    return without_tests(status, f"{tested.problem}, though it gives a reward with no work done")


def _solution_earns_1(task: Task, control: Callable[[bytes], Observed]) -> bool:
    return bool(task.gold) and control(task.gold).credit == 1


def _is_trusted(task: Task, patch: bytes) -> bool:
    """Whether it is the task's own solution, or no work at all."""
    return patch == task.gold or not patch.strip()


def _by_reward(task: Task) -> ByReward:
    assert isinstance(task.verification, ByReward)
    return task.verification
