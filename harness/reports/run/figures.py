"""What a report says. These records are its JSON form; shares run from 0 to 1, and None is unknown."""

from pydantic import BaseModel

from harness.analysis.rules import BothRules
from harness.grading.status import Stage
from harness.runs.store.records import EnvironmentInfo, Rule

CAUSE_UNKNOWN = "cause_unknown"
UNGRADED = "ungraded"

ENDINGS = {
    CAUSE_UNKNOWN: "failed, cause unknown",
    Stage.NO_PATCH.value: "no patch",
    Stage.DID_NOT_APPLY.value: "did not apply",
    Stage.TESTS_DID_NOT_RUN.value: "tests did not run",
    Stage.TAMPERED.value: "tampered",
    Stage.BROKE_PASS_TO_PASS.value: "broke PASS_TO_PASS",
    Stage.FIXED_NONE.value: "fixed none",
    Stage.FIXED_SOME.value: "fixed some",
    Stage.RESOLVED.value: "resolved",
    UNGRADED: "ungraded",
}
"""The funnel's steps, in order, with their labels. Each planned trial ends in exactly one."""


class Score(BaseModel):
    """An arm's rate on some tasks, with the counts behind it."""

    tasks: int
    trials: int
    resolved: int
    ungraded: int
    rate: float
    """Over every planned trial, so with ungraded trials it is the lowest still possible."""
    highest: float
    interval: tuple[float, float]
    """The 95% interval for tasks like these. From the lowest rate's lower end to the highest's upper end."""
    weighted: bool
    """A trial scores its weighted share of assertions, so the rate can be above the share that is resolved."""


class PassAtK(BaseModel):
    k: int
    pass_at_k: float | None
    pass_all_k: float | None


class UsageFigures(BaseModel):
    """What an arm spent of tokens, money, steps or time."""

    mean: float | None
    """Of a graded trial: averaged within a task, then across tasks."""
    total: float
    """With what ungraded trials spent."""
    trials: int
    """How many graded trials recorded the figure."""


class StepBand(BaseModel):
    """The trials that took from `fewest` to `most` steps."""

    fewest: int
    most: int
    trials: int
    rate: float
    implied: float | None
    """What the arm's per-step survival predicts for these trials."""


class Steps(BaseModel):
    """How the rate falls with the number of steps."""

    survival: float | None
    """The p for which rate = p ** mean steps, over the graded trials whose steps are known."""
    bands: list[StepBand]


class FlakyTask(BaseModel):
    instance_id: str
    resolved: int
    graded: int
    same_patch: bool
    """Every trial graded one patch, so the tests or the machine vary, and not the agent."""
    reason: str


class ArmFigures(BaseModel):
    name: str
    model: str | None
    agent: str | None
    gold: bool
    warnings: list[str]
    published_percent: float | None
    score: Score
    rules: BothRules | None
    """None unless the run was scored by the strict rule."""
    validated: Score | None
    credit: float | None
    trial_rates: list[float]
    """One for each attempt at the suite."""
    trial_std: float | None
    trials_completed: int
    rerun_spread: float | None
    attempts_regraded: int
    attempts_varied: int
    """The grader's noise: of the patches that were graded more than once, those whose verdict varied."""
    graded_at_limit: int
    would_resolve: int
    """Of the patches that the agent left when it hit a limit, which count as failures."""
    repeats: list[PassAtK]
    usage: dict[str, UsageFigures]
    """Of tokens, cost, steps, agent_seconds and grading_seconds, those that are known."""
    statuses: dict[str, int]
    funnel: dict[str, int]
    by_repo: dict[str, Score]
    by_difficulty: dict[str, Score]
    steps: Steps | None
    flaky: list[FlakyTask]
    resolved_with_serious_finding: int
    serious_finding_ids: list[str]


class TrendPoint(BaseModel):
    run: str
    same_set: bool
    arms: dict[str, Score]


class SetFigures(BaseModel):
    name: str
    hash: str
    tasks: int


class Report(BaseModel):
    """All of one run's figures."""

    format_version: int = 1
    run: str
    kind: str
    created: str
    harness_version: str
    set: SetFigures
    environment: EnvironmentInfo
    rule: Rule
    complete: bool
    warnings: list[str]
    network_ids: list[str]
    arms: list[ArmFigures]
    trend: list[TrendPoint]
    """Oldest first, and this run last. Empty if there is no other run."""
    trend_by_leaderboard: bool
    """A run in it has only the leaderboard's verdicts, so the strict runs show theirs."""
