"""A trial's result.json, and the verdict that follows from it."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, Field, FiniteFloat

from harness.documents import MAX_DOCUMENT_BYTES, Amount, read_document
from harness.errors import InputError
from harness.files import digest
from harness.grading.status import Stage, Status
from harness.redaction import redact
from harness.runs.formats.results import PublishedVerdict, no_verdict
from harness.tasks.predictions.outages import MAX_CHARACTERS, outage
from harness.tasks.verification.reward import credit_of

RESULT_FILE = "result.json"

_CRASH = "NonZeroAgentExitCodeError"
_AGENTS_OWN = {
    _CRASH,
    "AgentTimeoutError",
    "AgentSafetyRefusalError",
    "ContentPolicyViolationError",
    "ContextLengthExceededError",
    "ContextWindowExceededError",
    "OutputLengthExceededError",
    "OutputTokenExceededError",
}
"""After one of these the reward still measures the agent. Any other exception, known or not, leaves it ungraded."""
_FOLDERS = re.compile(r"(?<![\w/:.])/(?:[^\s/]+/)+")
_ONLY_SCHEDULING = ("n_concurrent", "concurrency_group")

_Tokens = Annotated[int, Field(ge=0, lt=2**50)]
_Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]
_Number = TypeVar("_Number", int, float)


class _Span(BaseModel):
    started_at: _Time | None = None
    finished_at: _Time | None = None

    @property
    def seconds(self) -> float | None:
        if not (self.started_at and self.finished_at):
            return None
        return max(0.0, (self.finished_at - self.started_at).total_seconds())


class _Usage(BaseModel):
    n_input_tokens: _Tokens | None = None
    """With those of the cache."""
    n_output_tokens: _Tokens | None = None
    cost_usd: Amount | None = None
    metadata: dict[str, Any] | None = None


class _Rewards(BaseModel):
    rewards: dict[str, FiniteFloat] | None = None


class _Fault(BaseModel):
    exception_type: str
    exception_message: str = ""
    policy: dict[str, Any] | None = None
    """Only from the releases that give a provider's errors types of their own."""

    @property
    def is_the_agents(self) -> bool:
        if self.exception_type == _CRASH and self.policy is None:
            # The message begins with the command, which quotes the task.
            output = self.exception_message.rpartition("\nstdout: ")[2]
            return not outage(output[-MAX_CHARACTERS:], "", left_work=True)
        return self.exception_type in _AGENTS_OWN

    def __str__(self) -> str:
        """Its type and first line. A run may be shared, so of a path only the last part stays."""
        line = redact(self.exception_message.strip().partition("\n")[0][:MAX_CHARACTERS])
        return ": ".join(filter(None, [self.exception_type, _FOLDERS.sub("", line)[:300]]))


class _Phase(BaseModel):
    """An agent's run and its verification. A task with steps has one for each."""

    step_name: str = ""
    agent_result: _Usage | None = None
    verifier_result: _Rewards | None = None
    exception_info: _Fault | None = None
    agent_execution: _Span | None = None
    verifier: _Span | None = None


class _Model(BaseModel):
    name: str


class _Agent(BaseModel):
    name: str
    version: str | None = None
    model_info: _Model | None = None


class _TaskId(BaseModel):
    path: str | None = None


class _TrialConfig(BaseModel):
    agent: dict[str, Any] = {}


class HarborTrial(_Phase):
    """What is read of a trial's result.json."""

    task_name: str = Field(min_length=1)
    trial_name: str
    task_id: _TaskId = _TaskId()
    task_checksum: str | None = None
    config: _TrialConfig = _TrialConfig()
    agent_info: _Agent
    started_at: _Time | None = None
    step_results: list[_Phase] | None = None

    @property
    def instance_id(self) -> str:
        """The name of its task's folder. `task_name` is that only where task.toml gives no other."""
        return last_part(self.task_id.path or "") or last_part(self.task_name) or self.task_name

    @property
    def model(self) -> str | None:
        return self.agent_info.model_info.name if self.agent_info.model_info else None

    @property
    def agent(self) -> str:
        name, version = self.agent_info.name, self.agent_info.version
        return name if version in (None, "", "unknown") else f"{name} {version}"

    @property
    def system(self) -> str:
        """A hash that the trials of one agent with one model and the same settings share."""
        return system_of(self.config.agent or {"name": self.agent_info.name, "model_name": self.model})

    @property
    def phases(self) -> list[_Phase]:
        return [self, *(self.step_results or ())]

    def verdict(self, steps: int | None) -> PublishedVerdict:
        """With what was spent. `steps` is the count from its trajectory, if it has one."""
        usages = [phase.agent_result for phase in self.phases if phase.agent_result]
        if self.agent_result:
            usages = [self.agent_result]
        episodes = [(usage.metadata or {}).get("n_episodes") for usage in usages]
        if steps is None:
            steps = _total(count for count in episodes if type(count) is int and 0 <= count < 2**50)
        return self._outcome()._replace(
            tokens=_total(count for usage in usages for count in (usage.n_input_tokens, usage.n_output_tokens)),
            cost=_total(usage.cost_usd for usage in usages),
            steps=steps,
            agent_seconds=_total(phase.agent_execution.seconds for phase in self.phases if phase.agent_execution),
            test_seconds=_total(phase.verifier.seconds for phase in self.phases if phase.verifier),
        )

    def _outcome(self) -> PublishedVerdict:
        faults = [phase.exception_info for phase in self.phases if phase.exception_info]
        for fault in faults:
            if not fault.is_the_agents:
                return no_verdict(str(fault))
        note = str(faults[0]) if faults else ""
        rewards = self.verifier_result.rewards if self.verifier_result else None
        if not rewards:
            return no_verdict("; ".join(filter(None, ["the verifier gave no reward", note])))
        credit = credit_of(rewards)
        status = Status.RESOLVED if credit == 1 else Status.UNRESOLVED
        return PublishedVerdict(status, Stage.of_share(credit), note, credit, rewards=rewards)


def read_result(folder: Path) -> HarborTrial | None:
    """That of a trial's folder. None while the trial has not ended."""
    file = folder / RESULT_FILE
    if not file.exists():
        return None
    if not is_own_file(file, folder):
        raise InputError(f"{file}: is a link, or no plain file")
    # Harbor makes the file before it writes to it.
    return read_document(file, HarborTrial, MAX_DOCUMENT_BYTES) if file.stat().st_size else None


def is_own_file(file: Path, folder: Path) -> bool:
    """Whether it is a plain file in the folder. An agent writes there, and could leave a link to any of the host's."""
    try:
        return file.is_file() and file.resolve().is_relative_to(folder.resolve())
    except OSError:
        return False


def system_of(settings: dict[str, Any]) -> str:
    """A hash of an agent's settings. Some of Harbor's files spell out the defaults, and others leave them out."""
    return digest({name: value for name, value in settings.items() if value and name not in _ONLY_SCHEDULING})


def last_part(name: str) -> str:
    """Of a path, from any system, or of `org/name`. Empty for `.` and `..`."""
    part = name.replace("\\", "/").rstrip("/").rpartition("/")[2]
    return part if part.strip(".") else ""


def _total(amounts: Iterable[_Number | None]) -> _Number | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None
