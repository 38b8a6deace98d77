"""A config's judge, and how it comes to a ruling on all that a check is about."""

import json
import math
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen, TimeoutExpired
from typing import Self

import psutil
from pydantic import BaseModel, ConfigDict, Field, model_validator

from harness.agents.gateway.upstream import Api, Upstream
from harness.agents.gateway.usage import Price, Usage, total_of
from harness.agents.judge.case import Case, Exhibit, Material
from harness.agents.judge.model import TooLong, ask_model
from harness.agents.judge.ruling import Ruling, ruling_in_text
from harness.agents.keys import upstream_of
from harness.agents.settings import HostPath, Url, Variable
from harness.errors import InfraError, PermanentFault
from harness.grading.verifiers.protocol import Answer, AssertionResult, Judging
from harness.redaction import hide_secrets_in, redact
from harness.retry import retry
from harness.tasks.task import Task
from harness.tasks.verification.kinds import Assertion

MAX_CHARACTERS = 4_000_000
"""Of a case that goes to a model: about the longest context that one has."""
_MOST_ROUNDS = 12


class Judge(BaseModel):
    """A config's `judge` section: a command or a model that rules on assertions."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    command: str | None = None
    folder: HostPath = Field(Path(), validate_default=True)
    """Where the command runs. By default, the config's."""
    api: Api = "openai"
    model: str | None = None
    base_url: Url | None = None
    api_key_env: Variable | None = None
    price: Price | None = None
    seconds: float = Field(300, gt=0, le=86_400)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.command) == bool(self.model):
            raise ValueError("give either a command or a model")
        return self

    def upstream(self) -> Upstream | None:
        """None for a command. Raises InputError if the model's key is not set."""
        if not self.model:
            return None
        return upstream_of(self.api, self.model, self.base_url, self.api_key_env, self.price)

    def for_trial(self, task: Task, answer: Answer) -> "JudgeAtWork":
        return JudgeAtWork(self, Material(task, answer))


class JudgeAtWork:
    """Rules on the assertions of one trial, and counts what that takes."""

    def __init__(self, judge: Judge, material: Material) -> None:
        self._judge, self._material, self._upstream = judge, material, judge.upstream()
        self._name = judge.model or "the judge's command"
        self._ruled: list[str] = []
        self._calls: list[Usage | None] = []

    def rule(self, assertion: Assertion) -> AssertionResult:
        """Whether its check holds. A judge that gives no ruling is an InfraError, never a failed assertion."""
        ruling, case = self._ruling(assertion.check)
        self._ruled.append(assertion.name)
        evidence = ruling.evidence or ""
        if case.missing:
            evidence += f" (It was not shown {_names(case.missing)}, and said that the check does not rest on that.)"
        return AssertionResult(
            name=assertion.name, passed=bool(ruling.passed), evidence=evidence.strip(), ruled_by=self._name
        )

    def account(self) -> Judging:
        price = self._judge.price
        tokens = [usage.tokens if usage else None for usage in self._calls]
        costs = [price.of(usage) if price else None for usage in self._calls]
        return Judging(
            judge=self._name,
            is_model=self._upstream is not None,
            assertions=self._ruled,
            tokens=total_of(tokens),
            cost=total_of(costs),
        )

    def _ruling(self, check: str) -> tuple[Ruling, Case]:
        """Asks until the judge has what it needs, within what it can take."""
        room = MAX_CHARACTERS if self._upstream else math.inf
        needed: list[Exhibit] = []
        absent: list[str] = []
        for _ in range(_MOST_ROUNDS):
            case = self._material.case(check, needed, room, absent)
            if too_long := [exhibit for exhibit in needed if exhibit not in case.shown]:
                raise PermanentFault(f"the judge needs {_names(too_long)}, which is more than it can take")
            try:
                ruling = retry(partial(self._ask, case))
            except TooLong:
                if not case.shown:
                    raise
                room = case.less_room()
                continue
            more = self._still_needed(ruling, case)
            unknown = [name for name in ruling.needs or () if not self._material.find(name)]
            if again := [name for name in unknown if name in absent]:
                raise PermanentFault(f"the judge needs {again[0][:200]!r}, which it cannot be shown")
            if not (more or unknown):
                if ruling.passed is None:
                    raise PermanentFault("the judge gave no ruling, though it was shown all that it asked for")
                return ruling, case
            needed += more
            absent += unknown
        raise PermanentFault(f"the judge gave no ruling in {_MOST_ROUNDS} rounds")

    def _still_needed(self, ruling: Ruling, case: Case) -> list[Exhibit]:
        """What to show it next. Raises PermanentFault if its ruling cannot stand, and nothing would help."""
        if ruling.needs is None:
            # It has not said that it can do without anything.
            unseen = [picture for picture in self._material.pictures if picture not in case.shown]
            if case.missing and not unseen:
                raise PermanentFault(
                    f"the judge was not shown {_names(case.missing)}, and did not say if it needs that"
                )
            return unseen
        more = []
        for name in ruling.needs:
            named = self._material.find(name)
            readable = [exhibit for exhibit in named if exhibit.can_be_shown]
            if named and not readable:
                raise PermanentFault(f"the judge needs {name[:200]!r}, which it cannot be shown")
            more += [exhibit for exhibit in readable if exhibit not in case.shown]
        return more

    def _ask(self, case: Case) -> Ruling:
        if self._upstream:
            return ask_model(self._upstream, case, self._judge.seconds, self._calls.append)
        return ruling_in_text(self._run(hide_secrets_in(self._judge.command or ""), case), case.text)

    def _run(self, command: str, case: Case) -> str:
        attached = {"attachments": [file._asdict() for file in case.attachments]} if case.attachments else {}
        stdin, seconds = json.dumps(case.fields | attached).encode(), self._judge.seconds
        folder = self._judge.folder if self._judge.folder.is_dir() else None  # a cluster's node may lack it
        with Popen(command, shell=True, stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd=folder) as shell:
            try:
                output, errors = shell.communicate(stdin, timeout=seconds)
            except TimeoutExpired:
                _kill_with_children(shell.pid)
                raise InfraError(f"the judge took more than {seconds:g} s") from None
        if shell.returncode:
            said = redact(errors.decode(errors="replace"))
            raise InfraError(f"the judge exited with {shell.returncode}: {said[-200:]}")
        return output.decode("utf-8-sig", errors="replace")


def _kill_with_children(pid: int) -> None:
    """They may be spending money. They have no process group of their own, so that Ctrl-C reaches them."""
    parent = psutil.Process(pid)
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.Error):
            process.kill()


def _names(exhibits: list[Exhibit]) -> str:
    more = f" and {len(exhibits) - 1:,} more" if len(exhibits) > 1 else ""
    return repr(exhibits[0].name[:200]) + more
