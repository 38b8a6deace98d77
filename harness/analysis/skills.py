"""What a skill's benchmark shows beside its rate: use of the skill, assertions that measure nothing, and judges."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from harness.analysis.scores import ArmScores, AssertionTally
from harness.analysis.wording import count
from harness.grading.verifiers.protocol import Judging
from harness.runs.store.records import TrialRecord
from harness.tasks.verification.kinds import TRIGGER


class SkillUse(NamedTuple):
    """Trials, by whether they used the skill."""

    trials: int
    used: int
    not_used: int
    not_measured: int


def skill_use(scores: ArmScores, expected: bool) -> SkillUse:
    """Counts the planned trials of the evals whose `should_trigger` is `expected`."""
    tasks = [task for name, task in scores.tasks.items() if scores.describe(name).should_trigger is expected]
    seen = [trial.skill_used for task in tasks for trial in task.graded_trials]
    trials, used, not_used = sum(task.requested for task in tasks), seen.count(True), seen.count(False)
    return SkillUse(trials, used, not_used, trials - used - not_used)


class IdleAssertion(NamedTuple):
    """An assertion that passes as often without the skill as with it."""

    instance_id: str
    name: str
    with_skill: AssertionTally
    baseline: AssertionTally

    @property
    def outcome(self) -> str:
        return {1.0: "always passes", 0.0: "always fails"}.get(self.with_skill.rate, "sometimes passes")


def idle_assertions(candidate: ArmScores, baseline: ArmScores | None) -> list[IdleAssertion] | None:
    """The assertions on which the skill makes no difference. None unless the baseline is the same agent without it."""
    if not (baseline and candidate.info.rule.is_for_evals and _lacks_only_the_skill(baseline, candidate)):
        return None
    found = []
    for task_id, task in candidate.tasks.items():
        without = baseline.tasks[task_id].assertions
        for name, own in task.assertions.items():
            # With no skill there is none to use, so that arm says nothing of whether it is used rightly.
            if name != TRIGGER and name in without and without[name].rate == own.rate:
                found.append(IdleAssertion(task_id, name, own, without[name]))
    return found


def _lacks_only_the_skill(baseline: ArmScores, candidate: ArmScores) -> bool:
    own, other = candidate.arm, baseline.arm
    if other.name == baseline.run.old_skill_arm or other.model != own.model:
        return False
    if own.inputs or other.inputs:
        return "skill" in own.inputs and other.inputs == {key: own.inputs[key] for key in own.inputs if key != "skill"}
    # Release 0.1.0 recorded only a label, and other tools record nothing.
    return own.agent is None or own.agent.startswith(f"{other.agent} with skill ")


class JudgeTotals(NamedTuple):
    """What one judge ruled on, and what that took. A total is None unless every trial recorded its part."""

    judge: str
    model_judged: bool
    trials: int
    rulings: int
    tokens: int | None
    cost: float | None

    def __str__(self) -> str:
        who = f"model-judged by {self.judge}" if self.model_judged else f"judged by {self.judge}"
        tokens = "unknown" if self.tokens is None else f"{self.tokens:,}"
        cost = "unknown" if self.cost is None else f"${self.cost:,.4f}"
        return (
            f"{count(self.rulings, 'ruling')} in {count(self.trials, 'trial')}: {who}. "
            f"Apart from the agent's, the judge's tokens: {tokens}; its cost: {cost}."
        )


def judge_totals(trials: Iterable[TrialRecord]) -> list[JudgeTotals]:
    by_judge: dict[tuple[str, bool], list[Judging]] = defaultdict(list)
    for trial in trials:
        if trial.judging:
            by_judge[trial.judging.judge, trial.judging.is_model].append(trial.judging)
    totals = []
    for (judge, is_model), own in by_judge.items():
        tokens = [one.tokens for one in own if one.tokens is not None]
        costs = [one.cost for one in own if one.cost is not None]
        totals.append(
            JudgeTotals(
                judge,
                is_model,
                trials=len(own),
                rulings=sum(len(one.assertions) for one in own),
                tokens=sum(tokens) if len(tokens) == len(own) else None,
                cost=round(sum(costs), 10) if len(costs) == len(own) else None,
            )
        )
    return totals
