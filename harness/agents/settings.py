"""A config's `agent` section. It is stored with the run, so it names a key's variable and never holds the key."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    JsonValue,
    ValidationInfo,
    model_validator,
)

from harness.agents.gateway.usage import Price
from harness.agents.record import AgentLimits
from harness.errors import InputError
from harness.redaction import hide, secret_in_setting


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ""), path.expanduser()).absolute()


def _plain_url(text: str) -> str:
    url = HttpUrl(text)
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("give an address with no password or query, and name the key's variable in api_key_env")
    return str(url).rstrip("/")


HostPath = Annotated[Path, AfterValidator(_beside_config)]
"""Relative to the `folder` in the validation context, or else to the current folder."""
Url = Annotated[str, AfterValidator(_plain_url)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Options = dict[str, JsonValue]


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    type: str
    model: str | None = None
    limits: AgentLimits = AgentLimits()

    @property
    def label(self) -> str:
        """The agent's name in reports."""
        return self.type


class MiniSettings(_Settings):
    type: Literal["mini-swe-agent"] = "mini-swe-agent"
    model: str = Field(min_length=1)
    """As litellm names it."""
    base_url: Url | None = None
    api_key_env: Variable | None = None
    price: Price | None = None
    config: Literal["mini", "swebench"] | HostPath = Field("mini", union_mode="left_to_right")
    model_kwargs: Options = {}
    command_seconds: float = Field(60, gt=0)
    retries: int = Field(5, ge=0)


class CommandSettings(_Settings):
    type: Literal["command"] = "command"
    command: str = Field(min_length=1, max_length=20_000, pattern=r"^[^\x00]*$")
    tools: HostPath | None = None
    env: dict[Variable, str] = {}
    api: Literal["openai", "anthropic"] | None = None
    """With none, the command gets no gateway."""
    base_url: Url | None = None
    api_key_env: Variable | None = None
    price: Price | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.api) != bool(self.model) or (not self.api and (self.base_url or self.api_key_env or self.price)):
            raise ValueError("the gateway needs both api (openai or anthropic) and model")
        if self.api and self.limits.cost and not self.price:
            raise ValueError("a limit on cost needs the model's price")
        return self


class PythonSettings(_Settings):
    type: Literal["python"] = "python"
    path: HostPath
    name: str = "Agent"
    options: Options = {}

    @property
    def label(self) -> str:
        return f"{self.path.name}:{self.name}"


class ControlSettings(_Settings):
    type: Literal["gold", "nothing"]


class ScriptedSettings(_Settings):
    type: Literal["scripted"] = "scripted"
    seed: int = 0
    rate: float = Field(0.5, ge=0, le=1)
    rate_with_skill: float = Field(0.9, ge=0, le=1)

    @property
    def label(self) -> str:
        return "scripted demo agent (no model)"


AgentSettings = Annotated[
    MiniSettings | CommandSettings | PythonSettings | ControlSettings | ScriptedSettings, Field(discriminator="type")
]


def read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key or not key.isprintable():
        raise InputError(f"agent: set the environment variable {variable} to the model provider's key")
    hide(key, f"the value of {variable}")
    return key


def refuse_secret_settings(settings: AgentSettings, section: str) -> None:
    if variable := getattr(settings, "api_key_env", None):
        hide(os.environ.get(variable, ""), f"the value of {variable}")
    for place, text in _texts(settings.model_dump(mode="json"), section):
        if secret := secret_in_setting(place.rpartition(".")[2], text):
            raise InputError(f"{place} holds {secret}, and settings are stored. {_ADVICE}")


def _texts(value: JsonValue, place: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield f"{place} (a name)", name
            yield from _texts(inner, f"{place}.{name}")
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner, place)
        # Such as ["--api-key", "..."], or a header and its value.
        yield place, " ".join(inner for inner in value if isinstance(inner, str))


_ADVICE = "No secret goes into a box. Keep a provider's key in the host's environment, and name it in api_key_env"
