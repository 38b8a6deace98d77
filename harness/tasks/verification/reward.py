"""A task that its own script grades with a number, as Harbor's are. What counts is the state of the machine."""

import os
import re
from collections.abc import Collection, Mapping
from statistics import fmean
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from harness.errors import InputError
from harness.files import digest
from harness.redaction import hide, is_ordinary
from harness.tasks.recipe import Recipe
from harness.tasks.verification.folder import TaskFolder

_FROM_THE_HOST = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Phase(_Frozen):
    """How one party's commands run. None leaves it to the image, or to the run's limits."""

    seconds: float | None = None
    user: str | None = None
    env: dict[str, str] = {}
    """A value may be `${NAME}` or `${NAME:-default}`: see `filled_in`."""
    hosts: tuple[str, ...] = ()


class Hook(Phase):
    command: str


class HealthCheck(_Frozen):
    """A command that must succeed before the agent starts. Failures within `grace_seconds` do not count."""

    command: str
    seconds: float
    interval_seconds: float
    grace_seconds: float
    retries: int


class MachineSpec(_Frozen):
    """A container, apart from its image."""

    workdir: str | None = None
    env: dict[str, str] = {}
    hosts: tuple[str, ...] = ()
    cpus: float | None = None
    memory_mb: int | None = None
    disk_mb: int | None = None
    files: TaskFolder | None = None
    """For an image that is not built from them: copied into the working folder."""
    health_check: HealthCheck | None = None


class Artifact(_Frozen):
    path: str
    exclude: tuple[str, ...] = ()


class SeparateVerifier(_Frozen):
    """A fresh container for the tests, which gets only the artifacts. With no image or recipe, it is the task's."""

    machine: MachineSpec
    image: str = ""
    recipe: Recipe | None = None

    @property
    def holds_the_tests(self) -> bool:
        return bool(self.image or self.recipe)


class ByReward(_Frozen):
    """`tests/test.sh` runs after the agent, and the reward file that it writes decides."""

    kind: Literal["reward"] = "reward"
    sees_only_the_patch: ClassVar[bool] = False

    machine: MachineSpec = MachineSpec()
    agent: Phase = Phase()
    verifier: Phase = Phase()
    tests: TaskFolder | None = None
    solution: TaskFolder | None = None
    solution_env: dict[str, str] = {}
    collect: tuple[Hook, ...] = ()
    """These run between the agent and the tests."""
    artifacts: tuple[Artifact, ...] = ()
    separate: SeparateVerifier | None = None

    @property
    def digest(self) -> str:
        """A hash of all that decides a reward, except the image. A verifier's own Dockerfile is among the tests."""
        return digest(self.model_dump(mode="json", exclude={"separate": {"recipe"}}))

    @property
    def hosts(self) -> tuple[str, ...]:
        """All that any phase may reach."""
        separate = self.separate.machine.hosts if self.separate else ()
        return tuple(sorted({*self.machine.hosts, *self.agent.hosts, *self.verifier.hosts, *separate}))

    @property
    def variables(self) -> list[Mapping[str, str]]:
        """Those that every trial sets."""
        return [self.machine.env, self.verifier.env, *([self.separate.machine.env] if self.separate else [])]


def filled_in(env: Mapping[str, str], passed: Collection[str]) -> dict[str, str]:
    """The variables' values. One of the host's is read only if the user has `passed` its name."""
    values = {}
    for key, value in env.items():
        asked = _FROM_THE_HOST.fullmatch(value)
        if not asked:
            values[key] = value
        elif asked[1] in passed:
            values[key] = _passed(asked[1])
        elif asked[2] is not None:
            values[key] = asked[2]
        else:
            raise InputError(
                f"it asks for this machine's variable {asked[1]}. To hand it over, give --pass-env {asked[1]}"
            )
    return values


def _passed(name: str) -> str:
    if name not in os.environ:
        raise InputError(f"--pass-env {name}: no such variable is set")
    if not is_ordinary(os.environ[name]):
        hide(os.environ[name], f"the value of {name}")
    return os.environ[name]


def credit_of(rewards: Mapping[str, float]) -> float:
    """A trial's score from 0 to 1: its `reward`, or with none of that name the mean of them all. 1 resolves it."""
    counted = [rewards["reward"]] if "reward" in rewards else rewards.values()
    return fmean(min(1.0, max(0.0, reward)) for reward in counted)
