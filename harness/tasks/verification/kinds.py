"""How a task is verified. Each kind here has its verifier in `grading/verifiers/`."""

from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from harness.documents import Amount
from harness.files import digest
from harness.tasks.verification.reward import ByReward

TRIGGER = "should_trigger"
"""The name of the one check of an eval that has no assertions."""


class Assertion(BaseModel):
    """One thing that an eval's result must satisfy: a `command` that succeeds, or a `check` that a judge rules on."""

    name: str
    check: str = ""
    command: str | None = Field(None, max_length=20_000, pattern=r"^[^\x00]*$")
    weight: Amount = 1.0


class Eval(BaseModel):
    """An entry of evals.json, and the content of eval_metadata.json. Other tools add fields, so any are allowed."""

    eval_id: int | str
    eval_name: str | None = None
    prompt: str = ""
    expected_output: str = ""
    """What success looks like, for the judge."""
    input_files: list[str] = []
    assertions: list[Assertion] = []
    should_trigger: bool | None = None

    @property
    def content(self) -> str:
        """A hash of all but its number, its name, and the order of its files and assertions."""
        assertions = sorted(digest(assertion.model_dump()) for assertion in self.assertions)
        return digest(self.prompt, self.expected_output, sorted(self.input_files), assertions, self.should_trigger)

    def weighted_share(self, passed: dict[str, bool]) -> float | None:
        """A trial's pass_rate, from its verdict on each assertion. None unless they are this eval's assertions."""
        total = sum(assertion.weight for assertion in self.assertions)
        if not total or sorted(passed) != sorted(assertion.name for assertion in self.assertions):
            return None
        return sum(assertion.weight for assertion in self.assertions if passed[assertion.name]) / total


class ByTests(BaseModel):
    """The task's `eval_script` runs its tests, and `fail_to_pass` and `pass_to_pass` say which of them count."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["tests"] = "tests"
    sees_only_the_patch: ClassVar[bool] = True
    """If so, an empty patch fails with no container, and verdicts can be cached by patch."""


class ByAssertions(BaseModel):
    """Commands, or a judge, rule on the files and the last words that the agent left."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["assertions"] = "assertions"
    sees_only_the_patch: ClassVar[bool] = False
    entry: Eval


Verification = Annotated[ByTests | ByAssertions | ByReward, Field(discriminator="kind")]
