"""The records in run.json and trials.jsonl."""

from datetime import UTC, datetime
from pathlib import PurePath
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from harness import __version__
from harness.files import digest
from harness.grading.status import Finding, Prose, Stage, Status
from harness.grading.verifiers.protocol import Judging
from harness.sandbox.settings import Limits
from harness.tasks.rules import SWE_BENCH
from harness.tasks.task import Label, Task, TaskSet

FORMAT_VERSION = 2
MAX_TRIALS = 2_000_000
MAX_FAILED_TESTS = 10
PUBLISHED = "as published"
"""The name of an imported run's rule, which is taken to be the leaderboard's."""
ASSERTIONS = "assertions"
"""The name of the rule under which a trial scores its `credit`, the weighted share of assertions passed."""
REWARD = "reward"
"""The name of the rule under which a trial scores the reward that its task's own script gave it."""
WITH_SKILL, BASELINE = "with_skill", "baseline"
"""The arms of a skill's benchmark."""
NOT_RUN = "not_run"
"""Shown as the status of a planned trial that has no record."""
Kind = Literal["eval", "regrade", "import", "validate", "bench"]


def utc_now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class TrialRecord(BaseModel):
    """One attempt of one arm at one task. Unknown figures are None, never 0."""

    instance_id: str
    arm: str
    trial: int = Field(ge=1)
    status: Status
    resolved: bool | None
    """None for an ungraded trial, which is neither a pass nor a failure."""
    leaderboard_resolved: bool | None = None
    """The official rule's verdict. None where that is ungraded or unknown, or the task has no tests."""
    proved: bool | None = None
    """Whether each FAIL_TO_PASS test was shown to run to its end with working assertions. None unless resolved."""
    no_proof: str = ""
    """Why a resolved trial is not proved."""
    would_resolve: bool | None = None
    """By the run's rule, of the patch that an agent left when it hit a limit, where such a patch does not count."""
    credit: float | None = Field(None, ge=0, le=1)
    stage: Stage | None = None
    """None for an ungraded trial, and for an imported failure whose cause was not published."""
    failed_tests: list[str] = []
    """The first few that count against it, FAIL_TO_PASS before PASS_TO_PASS. report.json has them all."""
    failed_count: int | None = None
    """How many count against it. None where no test's result is known, or only the first few were stored."""
    unfixed_count: int | None = None
    """How many of them are FAIL_TO_PASS tests."""
    fixed_count: int | None = None
    """The FAIL_TO_PASS tests that do not count against it."""
    kept_count: int | None = None
    """The same of the PASS_TO_PASS tests."""
    absent_tests: list[str] = []
    """The first few of them that gave no result at all."""
    absent_count: int | None = None
    note: Prose = ""
    findings: list[Finding] = []
    seconds: dict[str, float] = {}
    """By phase. `agent` is the time spent writing the patch; the other phases are grading."""
    tokens: int | None = None
    cost: float | None = None
    steps: int | None = None
    skill_used: bool | None = None
    """Whether the agent used the skill. None where its trajectory does not show."""
    assertions: dict[str, bool] = {}
    """For an eval: whether each assertion held, by its name."""
    judging: Judging | None = None
    rewards: dict[str, float] = {}
    """For a Harbor task: the content of its reward file."""
    folder: str | None = None
    """Where the patch, log and report are, relative to the run."""
    patch_masked: bool = False
    """The stored patch has a secret masked, so it is not quite the one that was graded."""
    image: str | None = None
    network: bool = False
    reached: list[str] = []
    """The hosts that the relay connected it to."""
    refused: list[str] = []
    """Those that it asked for in vain, each with the cause."""
    cached: bool = False
    same_as: str | None = None
    """The folder of the run's trial that had the same patch, and was graded for both."""
    key: str = ""
    """A hash of the task, patch, limits, network and rule. With `image`, it decides reuse."""

    @model_validator(mode="after")
    def _ungraded_is_no_failure(self) -> Self:
        if not self.status.policy.graded:
            self.resolved = self.credit = None
        return self

    def by_leaderboard(self) -> Self:
        """A strict run's row, with the official rule's verdict in place of its own."""
        if self.leaderboard_resolved == self.resolved:
            return self
        status, note = (Status.RESOLVED if self.leaderboard_resolved else Status.UNRESOLVED), self.note
        if self.leaderboard_resolved is None:
            status, note = Status.INFRA_ERROR, "its verdict by the leaderboard's rule is unknown"
        verdict = {"status": status, "resolved": self.leaderboard_resolved, "note": note}
        unknown: dict[str, object] = {"credit": None, "stage": None, "failed_tests": [], "absent_tests": []}
        return self.model_copy(update=verdict | unknown)

    @property
    def cause(self) -> str:
        """Its status, with its note or else the first test that counts against it."""
        why = self.note or (f"{self.failed_tests[0]} fails" if self.failed_tests else "")
        return f"{self.status}: {why}" if why else self.status.value

    @property
    def grading_seconds(self) -> float | None:
        phases = [seconds for phase, seconds in self.seconds.items() if phase != "agent"]
        return sum(phases) if phases else None


class TaskInfo(BaseModel):
    """A task's share of the run's identity. None is a value that the run did not record."""

    instance_id: str
    repo: str = ""
    difficulty: str | None = None
    digest: str = ""
    content: str | None = None
    """For an eval: a hash of what it asks and checks, whatever its number and name."""
    tests: str | None = None
    """A hash of what is run: unlike `digest`, without the test lists and the parser's name."""
    grading: str | None = None
    """A hash that is the same in any copy of the set that grades it alike."""
    statement: str | None = None
    """A hash of what the agent was told."""
    wording: str | None = None
    """A hash of the set's statement, also where no agent ran. A certificate needs it, and the identity does not."""
    parser: str | None = None
    """A hash of the user's log parser. Empty for one of ours."""
    leaderboard_rule: str | None = None
    """The set's rule that gave `leaderboard_resolved`, unless that is SWE-bench's."""
    image: str | None = None
    """The image's name, or `built:` and a hash of its recipe."""
    network: bool | None = None
    hosts: list[str] | None = None
    """Those that the relay lets it reach."""
    columns: dict[str, Label] = {}
    """The set's short columns, such as `created_at`. They are no part of the identity."""

    @classmethod
    def of(cls, task: Task, within: TaskSet | None = None) -> Self:
        bug = [task.planted_bug.model_dump()] if task.planted_bug else []
        tests = digest(task.base_commit, task.test_patch, task.eval_script, task.junit_xml, task.workdir, *bug)
        hashes = {"digest": task.digest, "content": task.content, "tests": tests, "grading": task.grading_digest}
        hashes["wording"] = digest(task.problem_statement)
        columns = within.labels[task.instance_id] if within else {}
        rule = None if task.leaderboard_rule == SWE_BENCH else task.leaderboard_rule
        facts = {"repo": task.repo, "difficulty": task.difficulty, "columns": columns, "leaderboard_rule": rule}
        # What a task lacks is part of its content, which is then unknown.
        return cls(instance_id=task.instance_id, **facts, **({} if task.missing_input else hashes))

    @property
    def rule(self) -> str | None:
        """The name of its set's rule. None for a task that is known only by its id."""
        return self.leaderboard_rule or (SWE_BENCH if self.digest else None)


class SetInfo(BaseModel):
    name: str
    hash: str
    tasks: list[TaskInfo]
    """The tasks asked for: the denominator of every score."""

    @classmethod
    def from_infos(cls, name: str, infos: list[TaskInfo]) -> Self:
        name = PurePath(name).name if PurePath(name).is_absolute() else name
        return cls(name=name, hash=digest(sorted(info.digest for info in infos)), tasks=infos)


class Arm(BaseModel):
    """One of the things that a run measures: a model's predictions, or a version of an agent."""

    name: str
    model: str | None = None
    agent: str | None = None
    trials: int = Field(1, ge=1)
    repeat: int = Field(1, ge=1)
    """So many trials in a row grade the same patch."""
    inputs: dict[str, str] = {}
    """What makes the arm what it is: a hash of its `predictions`, or its agent's settings and files."""
    chosen_from: str | None = None
    """The arm among whose samples this one's patches were chosen."""
    chosen_by: str | None = None
    """The column that chose them, or the file that they came in."""
    gold: bool = False
    """Its rate is a check of the environment, not a score."""
    published_percent: float | None = None
    warnings: list[str] = []


class EnvironmentInfo(BaseModel):
    """What the trials ran in. Empty where they ran elsewhere, as in an imported run."""

    images: dict[str, str] = {}
    """Image digest by instance id."""
    limits: Limits | None = None
    """As they applied."""
    unenforced: list[str] = []
    """The limits, of "CPU", "memory" and "processes", that a machine of the run could not enforce."""
    cpus_asked: float | None = None
    set_to_default: list[str] = []
    """The limits that the user set to their default value, which then holds in place of a Harbor task's own."""
    network: Literal["auto", "never", "always"] | None = None

    def add_trials_of(self, other: "EnvironmentInfo") -> None:
        self.unenforced = sorted({*self.unenforced, *other.unenforced})


class Rule(BaseModel):
    """How evidence becomes a verdict."""

    name: str
    version: int | None = None
    fail_fast: bool | None = None
    count_at_limit: bool | None = None
    judge: str | None = None
    """A hash of what rules on prose assertions."""
    passed_env: str | None = None
    """The names of the variables that Harbor tasks could have from the host."""
    live: bool | None = None
    """True if some task's verifier ran in the container that the agent had worked in."""
    logs_only: bool | None = None
    """True for a strict regrade of trials that were never asked for proof, and False where they were."""

    @property
    def counts_partial_credit(self) -> bool:
        """Whether a trial scores its `credit`, and not just 0 or 1."""
        return self.name in (ASSERTIONS, REWARD)

    @property
    def is_for_evals(self) -> bool:
        return self.name == ASSERTIONS


class RunInfo(BaseModel):
    """run.json: a run's plan and its identity."""

    format_version: int = FORMAT_VERSION
    harness_version: str = __version__
    created: str = Field(default_factory=utc_now)
    kind: Kind = "eval"
    set: SetInfo
    arms: list[Arm]
    environment: EnvironmentInfo = EnvironmentInfo()
    rule: Rule
    shard: tuple[int, int] | None = None
    """(I, N): this folder holds only the I-th of N parts of the plan."""
    whole_set: str | None = None
    """In a part, the hash of the set that was split."""
    whole_conditions: str | None = None
    """In a part, a hash of how every task of that set is graded."""
    stopped_early: bool = False
    """A run that was stopped once its gate was decided is partial, and never serves as a reference."""
