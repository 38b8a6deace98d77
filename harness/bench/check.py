"""Tries a config on one task, for a few calls of its model, before a night is spent on it. Nothing is stored."""

from dataclasses import dataclass, replace
from typing import cast

from harness.agents.record import AgentEnding, AgentRecord
from harness.bench.plan import NightPlan, draw, make_plan
from harness.errors import Exit
from harness.runs.config import Config
from harness.runs.driver import Driver
from harness.runs.pools.pool import open_pool
from harness.runs.settings import RunSettings
from harness.runs.trial import AgentTrial, StepResult, Trial
from harness.runs.versions import AgentVersion
from harness.workflows.results.aggregate import check_previous

# The second call shows that the provider also takes a tool's result.
STEPS = 2
SECONDS = 45


@dataclass(frozen=True)
class Checked:
    """How one arm's agent did."""

    arm: str
    agent: str
    task: str
    status: Exit
    found: str


def check(config: Config, settings: RunSettings) -> list[Checked]:
    """Runs each arm's agent once, as a night would, and grades nothing. Raises InputError for a bad config."""
    plan = make_plan(config, settings)
    check_previous(plan.config)
    plan.log_left_out()
    if plan.config.sample:
        plan = replace(plan, tasks=draw(plan.tasks, plan.config.sample, ()))
    steps: dict[str, Checked] = {}

    def record(trial: Trial, step: StepResult) -> None:
        steps.setdefault(trial.arm, _outcome(cast(AgentTrial, trial), step))
        driver.cancel(trial)  # its next step would be the grading

    with open_pool(plan.settings, threads=len(plan.versions)) as pool, Driver(pool, record) as driver:
        at_hand = pool.images(plan.tasks.tasks)
        short = _shortened(plan, next(iter(at_hand or plan.tasks.by_id)))
        driver.submit(*short.trials(short.describe(), seed=""))
        driver.wait()
    return [steps[arm] for arm in plan.versions]


def _shortened(plan: NightPlan, instance_id: str) -> NightPlan:
    def limited(version: AgentVersion) -> AgentVersion:
        limits, seconds = version.agent.limits, SECONDS + version.agent.SLOW_START_SECONDS
        short = {"steps": min(STEPS, limits.steps or STEPS), "seconds": min(seconds, limits.seconds)}
        return replace(version, agent=version.agent.model_copy(update={"limits": limits.model_copy(update=short)}))

    versions = {arm: limited(version) for arm, version in plan.versions.items()}
    return replace(plan, tasks=plan.tasks.only([instance_id]), versions=versions, trials_per_task=1)


def _outcome(trial: AgentTrial, step: StepResult) -> Checked:
    if not step.work:
        status, found = Exit.INCOMPLETE, step.result.row.note if step.result else "it was stopped"
    elif step.work.record.refusal:
        status, found = Exit.FAILED, f"its last call was refused: {step.work.record.refusal}"
    elif step.work.record.ending is AgentEnding.CRASHED:
        status, found = Exit.FAILED, f"the agent crashed: {step.work.record.text[-1000:]}"
    elif step.work.record.ending is AgentEnding.TIMEOUT and not step.work.record.steps:
        seconds = trial.version.agent.limits.seconds
        status, found = Exit.INCOMPLETE, f"the agent neither ended nor showed a call of its model in {seconds:g} s"
    else:
        status, found = Exit.DONE, _spending(step.work.record)
    return Checked(trial.arm, trial.version.agent.label, trial.task.instance_id, status, found)


def _spending(record: AgentRecord) -> str:
    parts = [f"it ran for {record.seconds:.0f} s"]
    if record.steps:
        parts.append(f"{record.steps} model call(s)")
        parts.append("tokens unknown" if record.tokens is None else f"{record.tokens:,} tokens")
        parts.append("cost unknown" if record.cost is None else f"${record.cost:.4f}")
    return ", ".join(parts)
