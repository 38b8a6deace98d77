"""One task, and a set of them."""

import difflib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from harness.errors import InputError
from harness.files import ID_PATTERN, digest
from harness.tar import File
from harness.tasks.hosts import ANY
from harness.tasks.recipe import Recipe
from harness.tasks.verification import TRIGGER, ByAssertions, ByTests, Verification

START_MARKER = ">>>>> Start Test Output"
END_MARKER = ">>>>> End Test Output"

_GRADED_BY = {
    "instance_id", "base_commit", "patch", "test_patch", "fail_to_pass", "pass_to_pass",
    "eval_script", "log_parser", "eval_type", "junit_xml", "workdir",
}  # fmt: skip


class Task(BaseModel):
    """One problem for an agent: what it is told, where it works, and how its work is verified."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    instance_id: str = Field(pattern=ID_PATTERN)
    repo: str = ""
    version: str = ""
    base_commit: str
    problem_statement: str = ""
    difficulty: str | None = None
    inputs: dict[str, File] | None = Field(None, repr=False)
    """For a task with no repository: the files that `workdir` starts with."""
    verification: Verification = ByTests()
    patch: str = ""
    """The gold patch."""
    test_patch: str = ""
    fail_to_pass: tuple[str, ...] = ()
    pass_to_pass: tuple[str, ...] = ()
    eval_script: str = ""
    log_parser: str = ""
    junit_xml: str | None = None
    """A file that the test command writes, relative to `workdir`. It is read in place of the log."""
    eval_type: Literal["pass_and_fail", "fail_only"] = "pass_and_fail"
    workdir: str = "/testbed"
    image: str = ""
    recipe: Recipe | None = None
    needs_network: bool = False
    network_hosts: tuple[str, ...] = ()
    """What it needs of the network. With none, that is any public host."""

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if isinstance(self.verification, ByTests) and not self.fail_to_pass:
            raise ValueError("a task that is verified by tests needs at least one in fail_to_pass")
        if self.eval_script.count("\0") > self.test_patch.count("\0"):
            raise ValueError("a command holds a NUL character, which no shell can take")
        return self

    @property
    def digest(self) -> str:
        """A hash of all that decides a verdict, except the image."""
        fields = self.model_dump(include=_GRADED_BY)
        if isinstance(self.verification, ByAssertions):
            # Stored runs know an eval by this hash, so its form is fixed.
            entry = self.verification.entry
            inputs = [(name, digest(file.content)) for name, file in sorted((self.inputs or {}).items())]
            fields["fail_to_pass"] = [assertion.name for assertion in entry.assertions] or [TRIGGER]
            fields["eval_script"] = json.dumps([entry.model_dump(exclude={"eval_name"}), inputs])
        return digest(fields)

    @property
    def hosts(self) -> tuple[str, ...]:
        """The hosts that its tests may reach."""
        return self.network_hosts or ((ANY,) if self.needs_network else ())

    def reaching(self, hosts: Iterable[str]) -> Self:
        """The task, with these hosts beside those that it names."""
        named = tuple(sorted({*self.network_hosts, *hosts}))
        return self.model_copy(update={"needs_network": True, "network_hosts": named}) if named else self

    @property
    def gold(self) -> bytes:
        return self.patch.encode(errors="surrogateescape")


@dataclass(frozen=True)
class TaskSet:
    name: str
    tasks: tuple[Task, ...]

    @cached_property
    def by_id(self) -> dict[str, Task]:
        return {task.instance_id: task for task in self.tasks}

    def only(self, ids: Sequence[str] | None) -> "TaskSet":
        """The set with only these tasks, in its own order. With no ids, it keeps all."""
        if not ids:
            return self
        require_known(ids, list(self.by_id), self.name)
        wanted = set(ids)
        return TaskSet(self.name, tuple(task for task in self.tasks if task.instance_id in wanted))


def require_known(ids: Sequence[str], known: list[str], set_name: str) -> None:
    if unknown := sorted(set(ids).difference(known)):
        more = f" and {len(unknown) - 5} more" if len(unknown) > 5 else ""
        close = difflib.get_close_matches(unknown[0], known, n=1, cutoff=0.8)
        hint = f". Did you mean {close[0]}?" if close else ""
        raise InputError(f"not in {set_name}: {', '.join(unknown[:5])}{more}{hint}")
