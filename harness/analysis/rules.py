"""A strict score beside the leaderboard's: how much of it is proved, and where the two rules differ."""

from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel

from harness.analysis.scores import ArmScores
from harness.analysis.wording import count, rate_range
from harness.runs.store.records import Rule, SetInfo, TrialRecord

BY_LEADERBOARD = (
    "Compared by the leaderboard's rule, as one side was scored by it: "
    "a strict run gives its leaderboard_resolved, and not its resolved."
)
LIVE = "Tests ran in the container that the work was done in, so an agent that sets out to forge a reward can."
LOGS_ONLY = "regraded from logs alone, so nothing in it is proved and a forged result can count as resolved"


class DifferingTrial(BaseModel):
    """A trial on which the two rules disagree."""

    instance_id: str
    trial: int
    status: str
    leaderboard_resolved: bool | None
    cause: str


class Tally(BaseModel):
    """An arm's score by one rule."""

    resolved: int
    rate: float
    highest: float
    """Above `rate` where trials are ungraded, or their verdict by this rule is unknown."""


class BothRules(BaseModel):
    """An arm's score by the strict rule and by the leaderboard's."""

    arm: str
    tasks: int
    trials: int
    strict: Tally
    leaderboard: Tally
    proved: int
    no_proof: dict[str, int]
    """The other resolved trials by their cause, the commonest first."""
    differing: list[DifferingTrial]

    def describe(self, tally: Tally) -> str:
        return f"{tally.resolved:,} of {self.trials:,} resolved ({rate_range(tally.rate, tally.highest)})"

    @property
    def disagreement(self) -> str:
        return f"{self.describe(self.leaderboard)}; the rules differ on {count(len(self.differing), 'trial')}"

    def __str__(self) -> str:
        line = f"{self.arm}: {self.describe(self.strict)}, of which proved: {self.proved:,}."
        return f"{line} By the leaderboard's rule: {self.disagreement}." if self.differing else line


def own_rules(tasks: SetInfo) -> list[str]:
    """The names of the sets' own rules that give these tasks their `leaderboard_resolved`, other than SWE-bench's."""
    return sorted({task.leaderboard_rule for task in tasks.tasks if task.leaderboard_rule})


def describe_rule(rule: Rule, own: Sequence[str]) -> str:
    """A run's rule with its version, and its `own_rules`."""
    words = rule.name if rule.version is None else f"{rule.name}, version {rule.version}"
    return f"{words}; the set's own rule: {', '.join(own)}" if own else words


def both_rules(scores: ArmScores) -> BothRules | None:
    """An arm's two scores, or None unless its run was scored by the strict rule."""
    if scores.rescored:
        scores = ArmScores(scores.run, scores.arm).only(scores.tasks)
    if not scores.is_strict:
        return None
    rows = list(scores.trials)
    unproved = Counter(row.no_proof or "no cause was recorded" for row in rows if row.resolved and not row.proved)
    differing = [
        DifferingTrial(
            instance_id=row.instance_id,
            trial=row.trial,
            status=row.status,
            leaderboard_resolved=row.leaderboard_resolved,
            cause=row.note or ", ".join(row.failed_tests[:3]),
        )
        for row in rows
        if _differs(row)
    ]
    return BothRules(
        arm=scores.arm.name,
        tasks=len(scores.tasks),
        trials=scores.requested,
        strict=_tally(scores),
        leaderboard=_tally(scores.by_leaderboard()),
        proved=scores.resolved - unproved.total(),
        no_proof=dict(unproved.most_common()),
        differing=differing,
    )


def _differs(row: TrialRecord) -> bool:
    if row.leaderboard_resolved is None:
        # It may only be unknown. A note on a pass says what kept the leaderboard's rule from grading it.
        return bool(row.resolved and row.note)
    return row.leaderboard_resolved != row.resolved


def _tally(scores: ArmScores) -> Tally:
    return Tally(resolved=scores.resolved, rate=scores.low, highest=scores.high)
