"""What an agent is. `adapters/registry.py` lists the implementations, and docs/agents.md shows a user's own."""

from dataclasses import dataclass
from typing import Protocol

from harness.agents.box import Box
from harness.agents.journal import Journal


@dataclass(frozen=True)
class Job:
    """What an agent is handed for one trial."""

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
