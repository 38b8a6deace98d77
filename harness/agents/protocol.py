"""What an agent is. Implement `Agent` in a file of your own: see docs/agents.md."""

from dataclasses import dataclass
from typing import Protocol

from harness.agents.box import Box
from harness.agents.journal import Journal


@dataclass(frozen=True)
class Job:
    box: Box
    prompt: str
    """The task's statement, followed by a pointer to the skill if this arm has one."""
    skill: str | None
    """The skill's folder in the box."""
    trial: int
    journal: Journal


class Agent(Protocol):
    def run(self, job: Job, /) -> str:
        """Change the files in `job.box.workdir`, and return some last words.

        InfraError leaves the trial ungraded, InputError blames the config, and any other exception is a crash.
        """


class AgentFailed(Exception):
    """A crash whose message says it all, so no traceback is kept."""
