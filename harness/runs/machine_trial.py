"""An agent's trial at a Harbor task. Its work is the state of its container, so it is graded before that goes."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from harness.agents.adapters.registry import make_agent
from harness.agents.box import Box
from harness.agents.record import AgentEnding, AgentLimits, AgentRecord
from harness.agents.run import SPARE_SECONDS, run_agent
from harness.agents.settings import AgentSettings
from harness.errors import InfraError
from harness.grading.machine.machine import BrokenMachine, Machine
from harness.grading.machine.reward_file import Tested
from harness.grading.machine.work import run_solution
from harness.grading.status import Status
from harness.grading.verdict import without_tests
from harness.grading.verifiers.protocol import Graded
from harness.grading.verifiers.reward import Observed, RewardVerifier
from harness.images.names import verifier_image
from harness.images.settings import Pin
from harness.images.supply import ImageSupply
from harness.runs.store.work import AgentWork
from harness.runs.trial import AgentTrial, StepResult, with_artifacts
from harness.runs.worker import Worker
from harness.sandbox.protocol import DiskLimitPassed
from harness.tasks.verification.reward import ByReward


@dataclass(frozen=True, slots=True)
class MachineTrial(AgentTrial):
    """Runs an agent and the task's tests in one step. The reward decides however the agent ended, as in Harbor."""

    @property
    def spec(self) -> ByReward:
        return cast(ByReward, self.task.verification)

    def _run_agent(self, worker: Worker) -> StepResult:
        settings = self._with_the_tasks_deadline()
        verifier = cast(RewardVerifier, worker.verifiers["reward"])
        agent = make_agent(settings, self.task)
        retry, cancellation = worker.runner.retries.call, worker.backend.cancellation
        with worker.image(self.task) as image:
            with ExitStack() as stack:
                pins = retry(lambda: self._pins_to_add(worker.supply, image))
                tools = worker.tools.get(settings, image)
                start = partial(verifier.machine, self.task, image, settings.limits.seconds + SPARE_SECONDS, tools)
                try:
                    machine = retry(lambda: stack.enter_context(start()))
                except BrokenMachine as error:
                    return StepResult(self.result(Graded(without_tests(Status.ENVIRONMENT_ERROR, str(error)))))
                box = self._as_box(machine)
                record = run_agent(
                    agent, box, settings, skill=self.version.skill, trial=self.number, cancellation=cancellation
                )
                try:
                    work, seen = self._observe(verifier, image, machine, box, record)
                except InfraError as error:
                    return self._interrupted(error, record)
            try:
                graded = verifier.judge(self.task, image, seen)
                worker.backend.cancellation.raise_if_stopping()  # a container that was being removed shows nothing
            except InfraError as error:
                return self._interrupted(error, record)
        if record.ending is not AgentEnding.FINISHED and not graded.verdict.note:
            graded = replace(graded, verdict=replace(graded.verdict, note=f"the agent ended as {record.ending}"))
        return StepResult(replace(self, work=work).result(graded), work, pins=pins)

    def _pins_to_add(self, supply: ImageSupply, image: str) -> dict[str, Pin]:
        pins = supply.pins.to_add(self.task, image)
        if wanted := verifier_image(self.task):
            pins |= supply.pins.to_add(wanted, supply.for_verifier(wanted))
        return pins

    def _with_the_tasks_deadline(self) -> AgentSettings:
        agent, seconds = self.version.agent, self.spec.agent.seconds
        # A stored version spells out every limit, so only another value than the default shows that one was set.
        if seconds is None or agent.limits.seconds != AgentLimits().seconds:
            return agent
        return agent.model_copy(update={"limits": agent.limits.model_copy(update={"seconds": seconds})})

    def _as_box(self, machine: Machine) -> Box:
        environment = machine.shell({}).encode(errors="surrogateescape")
        kept = machine.settings.limits.output_mb * 2**20
        return Box(
            machine.box, machine.workdir, self.task.problem_statement, [], environment, None, kept,
            user=machine.user_of(self.spec.agent), solve=partial(run_solution, machine, self.spec),
        )  # fmt: skip

    def _observe(
        self, verifier: RewardVerifier, image: str, machine: Machine, box: Box, record: AgentRecord
    ) -> tuple[AgentWork, Observed]:
        work = AgentWork(b"", record)
        try:
            # A fault of ours that the agent met, even one that it caught, makes its work no measure.
            with machine.box.no_faults_so_far():
                machine.box.require_within_disk_limit()
        except DiskLimitPassed as error:
            return work, Observed(Tested(problem=str(error)), failure=Status.AGENT_FAILED)
        patterns = [*self.version.agent.artifacts, *(artifact.path for artifact in self.spec.artifacts)]
        work = with_artifacts(work, box, patterns)
        return work, verifier.observe(self.task, image, machine)
