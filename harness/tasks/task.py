"""One task, and a set of them."""

import difflib
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from harness.errors import InputError
from harness.files import ID_PATTERN, digest
from harness.tar import File
from harness.tasks.bug import PlantedBug
from harness.tasks.hosts import ANY
from harness.tasks.recipe import Recipe
from harness.tasks.rules import SWE_BENCH, RuleName
from harness.tasks.verification.kinds import TRIGGER, ByAssertions, ByTests, Eval, Verification
from harness.tasks.verification.reward import ByReward

START_MARKER = ">>>>> Start Test Output"
END_MARKER = ">>>>> End Test Output"

MAX_LABEL_CHARACTERS = 100
Label = str | bool | int | float
"""A column's value that is short enough to group tasks by."""

_GRADED_BY = {
    "instance_id", "base_commit", "patch", "test_patch", "fail_to_pass", "pass_to_pass",
    "eval_script", "log_parser", "eval_type", "junit_xml", "workdir",
}  # fmt: skip
_MAY_DIFFER_IN_A_COPY = {"patch", "eval_script", "fail_to_pass", "pass_to_pass"}
_SET_COLUMNS = {
    "instance_id", "repo", "version", "base_commit", "problem_statement", "difficulty", "patch", "test_patch",
    "eval_script", "log_parser", "eval_type", "image",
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
    empty_folders: tuple[str, ...] = ()
    """Those among its inputs."""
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
    leaderboard_rule: RuleName = SWE_BENCH
    """Its set's own rule. A run records it beside `digest`, since it changes nothing that runs."""
    planted_bug: PlantedBug | None = Field(None, repr=False)
    """For a task whose image holds the working code."""
    missing_input: str = ""
    """What the user must supply before it can be graded. It can be listed, imported and audited without."""
    workdir: str = "/testbed"
    image: str = ""
    recipe: Recipe | None = None
    needs_network: bool = False
    network_hosts: tuple[str, ...] = ()
    """What it needs of the network. With none, that is any public host."""
    columns: dict[str, Any] = Field({}, repr=False)
    """The row's other columns, such as `created_at`. They decide nothing."""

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
        if isinstance(self.verification, ByReward):
            return digest(self.instance_id, self.verification.digest)
        fields = self.model_dump(include=_GRADED_BY | ({"planted_bug"} if self.planted_bug else set()))
        if isinstance(self.verification, ByAssertions):
            # Stored runs know an eval by this hash, so its form is fixed.
            entry = self.verification.entry
            left_out = {"eval_name"} if entry.expected_output else {"eval_name", "expected_output"}
            fields["fail_to_pass"] = [assertion.name for assertion in entry.assertions] or [TRIGGER]
            fields["eval_script"] = json.dumps([entry.model_dump(exclude=left_out), self._input_digests()])
        return digest(fields)

    @property
    def grading_digest(self) -> str | None:
        """A hash that two copies of a set share where they grade a task alike, however their scripts set it up."""
        _, found, rest = self.eval_script.rpartition(START_MARKER)
        if not (found and isinstance(self.verification, ByTests)):
            return None
        command, lists = rest.partition(END_MARKER)[0].strip(), (sorted(self.fail_to_pass), sorted(self.pass_to_pass))
        bug = [self.planted_bug.patch] if self.planted_bug else []
        return digest(self.model_dump(include=_GRADED_BY - _MAY_DIFFER_IN_A_COPY), command, lists, *bug)

    def require_gradable(self) -> None:
        if self.missing_input:
            raise InputError(f"{self.instance_id} cannot be graded: {self.missing_input}")

    @property
    def row(self) -> dict[str, Any]:
        """Its columns, under the names that sets give them."""
        own = self.model_dump(include=_SET_COLUMNS)
        return own | {"FAIL_TO_PASS": list(self.fail_to_pass), "PASS_TO_PASS": list(self.pass_to_pass)} | self.columns

    @property
    def content(self) -> str | None:
        """For an eval: a hash of what it asks and checks, whatever its number and name."""
        if not isinstance(self.verification, ByAssertions):
            return None
        return digest(self.verification.entry.content, self._input_digests())

    def _input_digests(self) -> list[tuple[str, str]]:
        files = [(name, digest(file.content)) for name, file in sorted((self.inputs or {}).items())]
        return files + [(name, "folder") for name in self.empty_folders]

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
    """The tasks of a set, in its order."""

    name: str
    tasks: tuple[Task, ...]

    @cached_property
    def by_id(self) -> dict[str, Task]:
        return {task.instance_id: task for task in self.tasks}

    @cached_property
    def evals(self) -> dict[str, Eval]:
        """By instance id, the tasks that are verified by assertions."""
        kinds = {task.instance_id: task.verification for task in self.tasks}
        return {name: kind.entry for name, kind in kinds.items() if isinstance(kind, ByAssertions)}

    @cached_property
    def is_by_reward(self) -> bool:
        return any(isinstance(task.verification, ByReward) for task in self.tasks)

    @cached_property
    def labels(self) -> dict[str, dict[str, Label]]:
        """By instance id, `version` and those of the other columns that are short in every row. A run keeps them."""
        rows = {task.instance_id: {"version": task.version or None, **task.columns} for task in self.tasks}
        given = {name: {key: value for key, value in row.items() if value is not None} for name, row in rows.items()}
        long = {key for row in given.values() for key, value in row.items() if not _is_label(value)}
        return {name: {key: value for key, value in row.items() if key not in long} for name, row in given.items()}

    def require_swe_bench(self, command: str) -> None:
        """For a command whose claims hold only under SWE-bench's own rule."""
        if others := sorted({task.leaderboard_rule for task in self.tasks} - {SWE_BENCH}):
            raise InputError(
                f"`harness {command}` is for SWE-bench's leaderboard, and {self.name} is graded by the rule of "
                f"{others[0]}. `harness regrade` checks its logs, and `harness export` writes its predictions"
            )

    def only(self, ids: Sequence[str] | None) -> "TaskSet":
        """The set with only these tasks, in its own order. With no ids, it keeps all."""
        if not ids:
            return self
        require_known(ids, list(self.by_id), self.name)
        wanted = set(ids)
        return TaskSet(self.name, tuple(task for task in self.tasks if task.instance_id in wanted))


def require_set(tasks: object) -> None:
    """For what a program has passed: a set's name is the likely slip."""
    if not isinstance(tasks, TaskSet):
        raise InputError(f"tasks: give what `load_set` returns, not a {type(tasks).__name__}")


def require_known(ids: Sequence[str], known: list[str], set_name: str) -> None:
    if unknown := sorted(set(ids).difference(known)):
        more = f" and {len(unknown) - 5} more" if len(unknown) > 5 else ""
        close = difflib.get_close_matches(unknown[0], known, n=1, cutoff=0.8)
        hint = f". Did you mean {close[0]}?" if close else ""
        raise InputError(f"not in {set_name}: {', '.join(unknown[:5])}{more}{hint}")


def _is_label(value: object) -> bool:
    if not isinstance(value, str):
        return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    # A run may be shared, so it holds no path of this machine and no address with a password.
    is_a_place = value.startswith(("/", "~")) or "://" in value
    return len(value) <= MAX_LABEL_CHARACTERS and value.isprintable() and not is_a_place
