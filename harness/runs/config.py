"""A benchmark's config file, and the evals.json that it may name."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from harness.agents.judge import Judge
from harness.agents.settings import AgentSettings
from harness.errors import InputError, first_problem
from harness.tasks.documents import read_fields

MAX_DOCUMENT_BYTES = 2**28
MAX_CONFIG_BYTES = 2**20
Model = TypeVar("Model", bound=BaseModel)


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "")) / path.expanduser()


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


ConfigPath = Annotated[Path, AfterValidator(_beside_file)]
"""A relative path starts at the folder of the file that states it."""
Amount = Annotated[float, BeforeValidator(_not_boolean), Field(ge=0, allow_inf_nan=False)]
Share = Annotated[Amount, Field(le=1)]
Count = Annotated[int, BeforeValidator(_not_boolean), Field(ge=1)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Thresholds(Settings):
    """One that is left out has its default, for a skill. One that is null is off."""

    min_pass_rate: Share | None = None
    max_avg_tokens: Amount | None = None
    max_avg_duration_seconds: Amount | None = None
    min_improvement_ratio: Amount | None = None

    @field_validator("*", mode="before")
    @classmethod
    def _none_is_null(cls, value: Any) -> Any:
        """TOML has no null."""
        return None if isinstance(value, str) and value.strip().lower() == "none" else value

    @property
    def stated(self) -> dict[str, float]:
        return {name: limit for name, limit in self if limit is not None}

    @property
    def for_a_skill(self) -> dict[str, float]:
        return SKILL_THRESHOLDS.model_copy(update=self.as_written()).stated

    @model_serializer
    def as_written(self) -> dict[str, float | None]:
        """A stored config must not turn "left out" into null."""
        return {name: limit for name, limit in self if name in self.model_fields_set}


SKILL_THRESHOLDS = Thresholds(
    min_pass_rate=0.8, max_avg_tokens=100_000, max_avg_duration_seconds=120, min_improvement_ratio=1.0
)


class Sample(Settings):
    size: Count
    seed: int = 0


class Config(Settings):
    format_version: Literal[1] = 1
    skill_name: str | None = None
    skill_path: ConfigPath | None = None
    eval_set_path: str | None = None
    """A set's name, or a path."""
    trials_per_eval: Count = Field(3, le=1000)
    baseline_type: Literal["no_skill", "previous_version", "agent", "none"] = "no_skill"
    previous_benchmark: ConfigPath | None = None
    thresholds: Thresholds = Thresholds()
    reference: list[ConfigPath] = []
    """Pinned runs, pooled. The gate fails on a significant regression against them."""
    fail_on_regression: bool | None = None
    """With no `reference`, against the workspace's. Where it is not stated, `bench` watches once there is one."""

    agent: AgentSettings | None = None
    baseline_agent: AgentSettings | None = None
    baseline_skill_path: ConfigPath | None = None
    ids: list[str] = []
    sample: Sample | None = None
    parallel: Count = Field(4, le=1024)
    """Agents at work at once on a machine."""
    count_at_limit: bool = False
    """Whether the patch that an agent left when it hit a limit can resolve its task."""
    max_cost: Amount | None = None
    keep_logs: Count | None = None

    # For an evals.json
    judge: Judge | None = None
    environment: ConfigPath | None = None
    image: str | None = None

    @field_validator("eval_set_path")
    @classmethod
    def _path_or_name(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value and ((path := _beside_file(Path(value), info)).exists() or value.startswith((".", "~"))):
            return str(path.absolute())
        return value

    @field_validator("thresholds", mode="before")
    @classmethod
    def _null_states_none(cls, value: Any) -> Any:
        return {} if value is None else value

    @field_validator("reference", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [] if value is None else [value] if isinstance(value, str | Path) else value


class Assertion(BaseModel):
    name: str
    check: str = ""
    command: str | None = Field(None, max_length=20_000, pattern=r"^[^\x00]*$")
    weight: Amount = 1.0


class Eval(BaseModel):
    """An entry of evals.json, and the content of eval_metadata.json. Other tools add fields, so any are allowed."""

    eval_id: int | str
    eval_name: str | None = None
    prompt: str = ""
    input_files: list[str] = []
    assertions: list[Assertion] = []
    should_trigger: bool | None = None

    def weighted_share(self, passed: dict[str, bool]) -> float | None:
        """A trial's pass_rate, from its verdict on each assertion. None unless they are this eval's assertions."""
        total = sum(assertion.weight for assertion in self.assertions)
        if not total or sorted(passed) != sorted(assertion.name for assertion in self.assertions):
            return None
        return sum(assertion.weight for assertion in self.assertions if passed[assertion.name]) / total


class EvalSet(BaseModel):
    skill_name: str | None = None
    skill_path: ConfigPath | None = None
    evals: list[Eval] = Field(min_length=1)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        _refuse_repeats([str(entry.eval_id) for entry in self.evals], "eval_id")
        for entry in self.evals:
            _refuse_repeats([assertion.name for assertion in entry.assertions], f"eval {entry.eval_id}: assertion")
        return self


def load_config(path: Path) -> Config:
    return read_document(path, Config, MAX_CONFIG_BYTES)


def read_document(path: Path, model: type[Model], max_bytes: int = MAX_DOCUMENT_BYTES) -> Model:
    """A JSON, YAML or TOML file, by its suffix."""
    fields = read_fields(path, max_bytes)
    try:
        return model.model_validate(fields, context={"folder": path.parent})
    except ValidationError as error:
        problem = first_problem(error).replace("Extra inputs are not permitted", "unknown key")
        raise InputError(f"{path}: {problem}") from error
    except (OSError, RuntimeError) as error:
        raise InputError(f"{path}: a path in it cannot be used: {str(error)[:200]}") from error


def _refuse_repeats(names: list[str], kind: str) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"{kind} {repeated[0]!r} is given twice")
