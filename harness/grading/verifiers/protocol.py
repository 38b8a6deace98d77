"""What a verifier is: it takes an answer to a task, and gives a verdict with its evidence."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from pydantic import BaseModel

from harness.errors import InfraError
from harness.files import without_own_folders
from harness.grading.evidence import Evidence
from harness.grading.status import Prose, Status
from harness.grading.verdict import Verdict, without_tests
from harness.redaction import redact
from harness.tasks.task import Task
from harness.tasks.verification.kinds import Assertion
from harness.tasks.verification.outputs import Outputs


class Answer(NamedTuple):
    """What is graded."""

    patch: bytes
    response: str = ""
    """The agent's last words."""
    skill_used: bool | None = None
    outputs: Outputs | None = None
    """For an eval: what the agent left in its workspace. `patch` then only shows that to people."""
    steps: str = ""
    """For an eval: the trajectory, as text."""


class AssertionResult(BaseModel):
    name: str = ""
    passed: bool
    evidence: Prose | None = ""
    ruled_by: str | None = None
    """`command`, `trajectory`, or the name of a judge."""


class Judging(BaseModel):
    """Who ruled on a trial's prose assertions, and what that took. Unknown figures are None, never 0."""

    judge: str
    """The model's name, or `the judge's command`."""
    is_model: bool
    assertions: list[str] = []
    """The names of those that it ruled on."""
    tokens: int | None = None
    cost: float | None = None


@dataclass(frozen=True)
class Graded:
    """A verdict, with what it rests on."""

    verdict: Verdict
    evidence: Evidence | None = None
    """None if no container was needed, or none could be had."""
    image: str | None = None
    network: bool = False
    assertions: tuple[AssertionResult, ...] = ()
    judging: Judging | None = None
    rewards: dict[str, float] = field(default_factory=dict)


class TrialJudge(Protocol):
    def rule(self, assertion: Assertion) -> AssertionResult:
        """Decides an assertion that is written in prose. Raises InfraError if it gets no ruling."""

    def account(self) -> Judging:
        """What it has ruled on and spent so far."""


class ProseJudge(Protocol):
    def for_trial(self, task: Task, answer: Answer) -> TrialJudge: ...


class Verifier(Protocol):
    """Grades answers to one kind of task. One serves all the trials of a machine, from many threads."""

    def grade(self, task: Task, image: str, answer: Answer) -> Graded:
        """Grades in fresh containers of `image`. The verdict's `credit` is its score, from 0 to 1.

        Raises InfraError for a fault of ours that outlasts the retries: that is never a verdict.
        """


def ungraded(cause: InfraError | str) -> Graded:
    """The outcome of a fault that is not the arm's: neither a pass nor a failure."""
    return Graded(without_tests(Status.INFRA_ERROR, without_own_folders(redact(str(cause)))))
