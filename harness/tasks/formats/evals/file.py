"""The content of an evals.json, under skill-forge's keys or skill-creator's. A key of neither is an error."""

from collections import Counter
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PrivateAttr, field_validator, model_validator

from harness.documents import ConfigPath
from harness.tasks.verification.kinds import Assertion, Eval

_EVAL_KEYS = {"id": "eval_id", "name": "eval_name", "files": "input_files", "expectations": "assertions"}
_ASSERTION_KEYS = {"id": "name", "text": "check", "description": "check"}


class ListedAssertion(Assertion):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _in_our_keys(cls, given: Any) -> Any:
        """A sentence is a check, and is its own name."""
        fields = {"check": given} if isinstance(given, str) else _renamed(given, _ASSERTION_KEYS)
        if isinstance(fields, dict) and "name" not in fields:
            fields["name"] = fields.get("check") or fields.get("command") or ""
        return fields


class ListedEval(Eval):
    model_config = ConfigDict(extra="forbid")

    assertions: list[ListedAssertion] = Field([])  # type: ignore[assignment]
    _has_files_key: bool = PrivateAttr(False)

    @model_validator(mode="wrap")
    @classmethod
    def _in_our_keys(cls, given: Any, validate: Any) -> Self:
        entry: Self = validate(_renamed(given, _EVAL_KEYS))
        entry._has_files_key = isinstance(given, dict) and "files" in given
        return entry

    @field_validator("eval_id", mode="before")
    @classmethod
    def _no_boolean(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("expected a number or a name, not true or false")
        return value

    @model_validator(mode="after")
    def _gradable(self) -> Self:
        if self.expected_output.strip() and not self.assertions and self.should_trigger is None:
            # skill-creator's first draft of an eval has only this.
            self.assertions = [ListedAssertion(name="expected_output", check=self.expected_output)]
        _refuse_repeats([assertion.name for assertion in self.assertions], "the assertion")
        return self

    @property
    def statement(self) -> str:
        """What the agent is told. skill-creator names an eval's `files` to it, so prompts written for that may not."""
        unnamed = [name for name in self.input_files if name not in self.prompt] if self._has_files_key else []
        return f"{self.prompt}\n\nInput files: {', '.join(unnamed)}" if unnamed else self.prompt


class EvalSet(BaseModel):
    model_config = ConfigDict(extra="forbid")

    skill_name: str | None = None
    skill_path: ConfigPath | None = None
    evals: list[ListedEval] = Field(min_length=1)

    # skill-forge's generator writes the first two. They change nothing.
    generated_from: JsonValue = None
    metadata: JsonValue = None
    json_schema: JsonValue = Field(None, alias="$schema")

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        _refuse_repeats([str(entry.eval_id).lower() for entry in self.evals], "the eval's id")
        return self


def _renamed(given: Any, names: dict[str, str]) -> Any:
    """The keys under our names. Null is the same as no key, unless the key is unknown."""
    if not isinstance(given, dict):
        return given
    fields: dict[str, Any] = {}
    written: dict[str, str] = {}
    for key, value in given.items():
        ours = names.get(key) or str(key)
        if value in (None, []) and ours in {*names.values(), "expected_output"}:
            continue
        if ours in fields:
            raise ValueError(f"{written[ours]!r} and {key!r} mean the same; give only one")
        fields[ours], written[ours] = value, key
    return fields


def _refuse_repeats(names: list[str], kind: str) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"{kind} {repeated[0][:200]!r} is given twice")
