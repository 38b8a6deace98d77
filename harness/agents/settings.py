"""A config's `agent` section. It is stored with the run, so it names a key's variable and never holds the key."""

import os
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, HttpUrl, JsonValue, model_validator

from harness.agents.gateway.usage import Price
from harness.agents.record import AgentLimits
from harness.documents import ConfigPath
from harness.errors import InputError
from harness.programs import Program, module_beside, read_program
from harness.redaction import hide, secret_in_setting

API_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_ADVICE = "No secret goes into a box. Keep a provider's key in the host's environment, and name it in api_key_env"


def _plain_url(text: str) -> str:
    url = HttpUrl(text)
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("give an address with no password or query, and name the key's variable in api_key_env")
    return str(url).rstrip("/")


HostPath = Annotated[ConfigPath, AfterValidator(Path.absolute)]
Url = Annotated[str, AfterValidator(_plain_url)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Options = dict[str, JsonValue]


class CommonSettings(BaseModel):
    """What every type of agent has, and all that a run asks about one. A type overrides what applies to it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)
    UNHASHED: ClassVar[tuple[str, ...]] = ()
    """Fields that change no result, or that go into a run's identity in another form, as a path must."""

    type: str
    model: str | None = None
    limits: AgentLimits = AgentLimits()

    @property
    def label(self) -> str:
        """The agent's name in reports."""
        return self.type

    @property
    def is_gold(self) -> bool:
        """Whether it is the control that must resolve every task."""
        return False

    @property
    def sees_gold(self) -> bool:
        """Whether it is given the task's own fix, so that a copy of that is no sign of a leak."""
        return self.is_gold

    @property
    def tools_folder(self) -> Path | None:
        """The folder that goes into its box, from a field named `tools`."""
        return None

    def own_files(self) -> dict[str, Path]:
        """The user's files that are stored with a night, by the field that names each."""
        return {}

    def program(self) -> Program | None:
        """The user's code that runs on the host."""
        return None

    def further_inputs(self) -> dict[str, str | bytes]:
        """What else goes into a run's identity: text as it is, and bytes by their hash."""
        return {}

    def refuse_clash(self, baseline: "CommonSettings") -> None:
        """Raises InputError if the two agents cannot run in one process."""


class MiniSettings(CommonSettings):
    UNHASHED = ("api_key_env", "price", "config", "retries")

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

    def own_files(self) -> dict[str, Path]:
        return {"config": self.config} if isinstance(self.config, Path) else {}

    def further_inputs(self) -> dict[str, str | bytes]:
        config = self.config.read_bytes() if isinstance(self.config, Path) else self.config
        inputs: dict[str, str | bytes] = {"config": config}
        with suppress(PackageNotFoundError):  # with Ray, only the nodes need it
            inputs["mini-swe-agent"] = version("mini-swe-agent")
        return inputs


class CommandSettings(CommonSettings):
    UNHASHED = ("api_key_env", "price", "tools")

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

    @property
    def tools_folder(self) -> Path | None:
        return self.tools


class PythonSettings(CommonSettings):
    UNHASHED = ("path",)

    type: Literal["python"] = "python"
    path: HostPath
    name: str = "Agent"
    options: Options = {}

    @property
    def label(self) -> str:
        return f"{self.path.name}:{self.name}"

    def own_files(self) -> dict[str, Path]:
        return {"path": self.path}

    def program(self) -> Program:
        return read_program(self.path, [value for value in self.options.values() if isinstance(value, str)])

    def refuse_clash(self, baseline: CommonSettings) -> None:
        if not isinstance(baseline, PythonSettings):
            return
        # In one process, a module's name stands for the first file that was imported under it.
        for module in sorted(read_program(self.path).modules | read_program(baseline.path).modules):
            ours, theirs = module_beside(module, self.path.parent), module_beside(module, baseline.path.parent)
            if ours and theirs and ours != theirs:
                raise InputError(
                    f"the agent and the baseline's would both get {ours} for `import {module}`, and not {theirs}. "
                    "Give the two modules different names, or run the agents on separate nights and compare those"
                )


class ControlSettings(CommonSettings):
    type: Literal["gold", "nothing"]

    @property
    def is_gold(self) -> bool:
        return self.type == "gold"


class ScriptedSettings(CommonSettings):
    type: Literal["scripted"] = "scripted"
    seed: int = 0
    rate: float = Field(0.5, ge=0, le=1)
    rate_with_skill: float = Field(0.9, ge=0, le=1)

    @property
    def label(self) -> str:
        return "scripted demo agent (no model)"

    @property
    def sees_gold(self) -> bool:
        return True


AgentSettings = Annotated[
    MiniSettings | CommandSettings | PythonSettings | ControlSettings | ScriptedSettings, Field(discriminator="type")
]


def read_key(variable: str) -> str:
    """A provider's key from the environment. From now on it is blanked out of all that is printed or stored."""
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
    """Every string in the value, with its place in the config."""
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
