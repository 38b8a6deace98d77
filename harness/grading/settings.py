"""The conditions under which patches are graded."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from harness.sandbox.settings import Limits
from harness.tasks.hosts import reaches_out
from harness.tasks.task import Task

Network = Literal["auto", "never", "always"]
STRICT, LEADERBOARD = "strict", "leaderboard"


class GradingSettings(BaseModel):
    """The conditions of grading, as the grading flags give them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    limits: Limits = Limits()
    network: Network = "auto"
    strict: bool = True
    """Whether the score is the strict verdict. Otherwise it is the leaderboard's, and nothing else runs."""
    fail_fast: bool = False
    """Whether a trial stops at its first graded failure. Its credit is then unknown."""
    pass_env: tuple[str, ...] = ()
    """The names of this machine's variables that a Harbor task may have, if it asks for them."""
    warm: bool | None = None
    """Whether to make and use warm layers. By default one is made where it will pay back. They change no verdict."""

    @property
    def rule(self) -> str:
        return STRICT if self.strict else LEADERBOARD

    def gives_network(self, task: Task) -> bool:
        return self.network == "always" or bool(self.relayed_hosts(task))

    def relayed_hosts(self, task: Task) -> tuple[str, ...]:
        return task.hosts if self.network == "auto" else ()

    def gives_internet(self, task: Task) -> bool:
        return self.network == "always" or reaches_out(self.relayed_hosts(task))
