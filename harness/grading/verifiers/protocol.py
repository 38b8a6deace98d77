"""What a verifier is: it takes an answer to a task, and gives a verdict with its evidence."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pydantic import BaseModel, Field

from harness.grading.evidence import Evidence
from harness.grading.status import Prose
from harness.grading.verdict import Verdict
from harness.tasks.task import Task


class Answer(NamedTuple):
    """What is graded."""

    patch: bytes
    response: str = ""
    """The agent's last words."""
    skill_used: bool | None = None


class AssertionResult(BaseModel):
    name: str = ""
    passed: bool
    evidence: Prose | None = ""


@dataclass(frozen=True)
class Graded:
    """A verdict, with what it rests on."""

    verdict: Verdict
    evidence: Evidence | None = None
    """None if no container was needed, or none could be had."""
    image: str | None = None
    network: bool = False
    assertions: tuple[AssertionResult, ...] = ()


class Ruling(BaseModel):
    """A judge's decision on one assertion."""

    passed: bool = Field(strict=True)
    evidence: str = ""


class ProseJudge(Protocol):
    def rule(self, *, prompt: str, check: str, response: str, diff: str) -> Ruling:
        """Decides an assertion that is written in prose. Raises InfraError if it gets no ruling."""


class Verifier(Protocol):
    """Grades answers to one kind of task. One serves all the trials of a machine, from many threads."""

    def grade(self, task: Task, image: str, answer: Answer) -> Graded:
        """Grades in fresh containers of `image`. The verdict's `credit` is its score, from 0 to 1.

        Raises InfraError for a fault of ours that outlasts the retries: that is never a verdict.
        """
