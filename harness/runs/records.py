"""The records in run.json and trials.jsonl."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import BaseModel, Field

from harness import __version__
from harness.files import digest
from harness.grading.status import Finding, Stage, Status
from harness.sandbox.limits import Limits
from harness.tasks.task import Task

FORMAT_VERSION = 1
MAX_FAILED_TESTS = 10
Kind = Literal["eval", "regrade", "import", "validate", "bench"]


def utc_now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Trial(BaseModel):
    """One attempt of one arm at one task. Unknown figures are None, never 0."""

    instance_id: str
    arm: str
    trial: int = Field(ge=1)
    status: Status
    resolved: bool
    credit: float | None = None
    stage: Stage | None = None
    """None for an ungraded trial, and for an imported failure whose cause was not published."""
    failed_tests: list[str] = []
    """The first few, FAIL_TO_PASS before PASS_TO_PASS. report.json has them all."""
    note: str = ""
    findings: list[Finding] = []
    seconds: dict[str, float] = {}
    """By phase. `agent` is the time spent writing the patch; the other phases are grading."""
    tokens: int | None = None
    cost: float | None = None
    steps: int | None = None
    skill_used: bool | None = None
    """Whether the agent used the skill. None where its trajectory does not show."""
    folder: str | None = None
    """Where the patch, log and report are, relative to the run."""
    image: str | None = None
    network: bool = False
    cached: bool = False
    key: str = ""
    """A hash of the task, patch, limits, network and rule. With `image`, it decides reuse."""


class TaskInfo(BaseModel):
    instance_id: str
    repo: str = ""
    difficulty: str | None = None
    digest: str = ""


class SetInfo(BaseModel):
    name: str
    hash: str
    tasks: list[TaskInfo]
    """The tasks asked for: the denominator of every score."""

    @classmethod
    def of(cls, name: str, tasks: Iterable[Task]) -> Self:
        infos = [
            TaskInfo(instance_id=task.instance_id, repo=task.repo, difficulty=task.difficulty, digest=task.digest)
            for task in tasks
        ]
        return cls.from_infos(name, infos)

    @classmethod
    def from_infos(cls, name: str, infos: list[TaskInfo]) -> Self:
        return cls(name=name, hash=digest(sorted(info.digest for info in infos)), tasks=infos)


class Arm(BaseModel):
    name: str
    model: str | None = None
    agent: str | None = None
    trials: int = Field(1, ge=1)
    gold: bool = False
    """Its rate is a check of the environment, not a score."""
    published_percent: float | None = None
    warnings: list[str] = []


class Environment(BaseModel):
    """Empty where the trials ran elsewhere, as in an imported run."""

    images: dict[str, str] = {}
    """Image digest by instance id."""
    limits: Limits | None = None
    network: Literal["auto", "never", "always"] | None = None


class Rule(BaseModel):
    name: str
    version: int | None = None


class RunInfo(BaseModel):
    format_version: int = FORMAT_VERSION
    harness_version: str = __version__
    created: str = Field(default_factory=utc_now)
    kind: Kind = "eval"
    set: SetInfo
    arms: list[Arm]
    environment: Environment = Environment()
    rule: Rule
    shard: tuple[int, int] | None = None
    """(I, N): this folder holds only the I-th of N parts of the plan."""
    whole_set: str | None = None
    """In a part, the hash of the set that was split."""
    stopped_early: bool = False
    """A run that was stopped once its gate was decided is partial, and never serves as a reference."""
