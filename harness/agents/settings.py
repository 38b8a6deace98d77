"""A config's `agent` section. It is stored with the run, so it names a key's variable and never holds the key."""

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self, cast

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, HttpUrl, JsonValue, field_validator, model_validator

from harness.agents.gateway.upstream import API_URLS, Api
from harness.agents.gateway.usage import Price
from harness.agents.prompt import checked_template
from harness.agents.record import AgentLimits
from harness.agents.tools.packages import Packages
from harness.agents.trajectory.atif import AgentInfo
from harness.documents import ConfigPath, matching
from harness.errors import InputError
from harness.programs import Program, module_beside, read_program


def _plain_url(text: str) -> str:
    url = HttpUrl(text)
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("give an address with no password or query, and name the key's variable in api_key_env")
    return str(url).rstrip("/")


def _artifact(pattern: str) -> str:
    if not pattern.strip("/") or "\0" in pattern or ".." in pattern.split("/"):
        raise ValueError("give a path or a glob, with no `..` in it, from the work tree or from / in the box")
    return pattern


HostPath = Annotated[ConfigPath, AfterValidator(Path.absolute)]
Url = Annotated[str, AfterValidator(_plain_url)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Options = dict[str, JsonValue]
Argument = Annotated[str, Field(max_length=20_000, pattern=r"^[^\x00]*$")]
Release = Annotated[str, matching(r"\d+(\.\d+)+((a|b|rc|\.post|\.dev)\d+)*", 'an exact version, such as "1.2.3"')]
SkillDelivery = Literal["pointer", "listed", "handed"]
"""The prompt says where the skill is; or the agent's own program lists it; or its model is given it unasked."""


class CommonSettings(BaseModel):
    """What every type of agent has, and all that a run asks about one. A type overrides what applies to it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)
    UNHASHED: ClassVar[tuple[str, ...]] = ()
    """Fields that change no result, or that go into a run's identity in another form, as a path must."""
    SKILL_DELIVERY: ClassVar[SkillDelivery] = "pointer"
    SLOW_START_SECONDS: ClassVar[float] = 0
    """How much longer than others it may need before its first call, which `bench --check` waits for."""

    type: str
    model: str | None = None
    limits: AgentLimits = AgentLimits()
    prompt: Annotated[str, AfterValidator(checked_template)] = "{{task}}"
    artifacts: tuple[Annotated[str, AfterValidator(_artifact)], ...] = ()

    @property
    def label(self) -> str:
        """The agent's name in reports."""
        return self.type

    @property
    def about(self) -> AgentInfo:
        """How a trajectory names it."""
        return AgentInfo(name=self.label, model_name=self.model)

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

    @property
    def packages(self) -> Packages | None:
        """What is installed for its box, in place of such a folder."""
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

    @property
    def about(self) -> AgentInfo:
        return AgentInfo(name=self.label, version=version("mini-swe-agent"), model_name=self.model)

    def own_files(self) -> dict[str, Path]:
        return {"config": self.config} if isinstance(self.config, Path) else {}

    def further_inputs(self) -> dict[str, str | bytes]:
        config = self.config.read_bytes() if isinstance(self.config, Path) else self.config
        inputs: dict[str, str | bytes] = {"config": config}
        with suppress(PackageNotFoundError):  # with Ray, only the nodes need it
            inputs["mini-swe-agent"] = version("mini-swe-agent")
        return inputs


class InBoxSettings(CommonSettings):
    """Of an agent that runs in its box, and reaches its model through the gateway."""

    env: dict[Variable, str] = {}
    api: Api | None = None
    base_url: Url | None = None
    api_key_env: Variable | None = None
    price: Price | None = None

    @property
    def gateway_model(self) -> tuple[Api, str] | None:
        """The provider's API and its name for the model. With none, there is no gateway."""
        return (self.api, self.model) if self.api and self.model else None

    @model_validator(mode="after")
    def _priced(self) -> Self:
        if self.gateway_model and self.limits.cost and not self.price:
            raise ValueError("a limit on cost needs the model's price")
        return self


class CommandSettings(InBoxSettings):
    UNHASHED = ("api_key_env", "price", "tools")

    type: Literal["command"] = "command"
    command: Argument = Field(min_length=1)
    tools: HostPath | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.api) != bool(self.model) or (not self.api and (self.base_url or self.api_key_env or self.price)):
            raise ValueError("the gateway needs both api (openai or anthropic) and model")
        return self

    @property
    def tools_folder(self) -> Path | None:
        return self.tools


class NamedSettings(InBoxSettings):
    """Of an agent that the harness installs. Each has the version that it is tested with as its default."""

    UNHASHED = ("api_key_env", "price", "version")
    SKILL_DELIVERY: ClassVar[SkillDelivery] = "listed"
    PACKAGES: ClassVar[tuple[str, ...]]
    """Its maker's, all of which are released under `version`."""
    RUNS_ON_PYTHON: ClassVar[bool] = False

    model: Argument = Field(min_length=1)
    version: Release
    args: tuple[Argument, ...] = ()

    @field_validator("model")
    @classmethod
    def _has_a_name(cls, model: str) -> str:
        if not model.rpartition("/")[2].strip():
            raise ValueError("the model's name is missing")
        return model

    @property
    def about(self) -> AgentInfo:
        return AgentInfo(name=self.label, version=self.version, model_name=self.model)

    @property
    def gateway_model(self) -> tuple[Api, str]:
        provider, _, name = self.model.partition("/")
        # A router has names like openai/NAME of its own.
        is_a_routers = self.api and self.base_url
        if name and provider in API_URLS and self.api in (None, provider) and not is_a_routers:
            return cast(Api, provider), name
        return self.api or ("anthropic" if self.model.startswith("claude") else "openai"), self.model

    @property
    def packages(self) -> Packages:
        return Packages(tuple(f"{name}=={self.version}" for name in self.PACKAGES), self.RUNS_ON_PYTHON)

    def further_inputs(self) -> dict[str, str | bytes]:
        return {"version": self.version}


class ClaudeCodeSettings(NamedSettings):
    PACKAGES = ("claude-agent-sdk",)

    type: Literal["claude-code"] = "claude-code"
    version: Release = "0.2.205"
    api: Literal["anthropic"] = "anthropic"

    @field_validator("version")
    @classmethod
    def _is_the_packages(cls, version: str) -> str:
        if version.startswith("2."):
            raise ValueError("give the version of claude-agent-sdk, which bundles it: 0.2.205 has Claude Code 2.1.358")
        return version


class CodexSettings(NamedSettings):
    PACKAGES = ("openai-codex-cli-bin",)

    type: Literal["codex"] = "codex"
    version: Release = "0.173.0"
    api: Literal["openai"] = "openai"


class AiderSettings(NamedSettings):
    SKILL_DELIVERY = "handed"
    SLOW_START_SECONDS = 135  # it maps the repository first
    PACKAGES = ("aider-chat",)
    RUNS_ON_PYTHON = True

    type: Literal["aider"] = "aider"
    version: Release = "0.86.2"


class OpenHandsSettings(NamedSettings):
    PACKAGES = ("openhands-sdk", "openhands-tools")
    RUNS_ON_PYTHON = True

    type: Literal["openhands"] = "openhands"
    version: Release = "1.58.2"
    args: tuple[Annotated[Argument, matching(r"(?s)\w+=.*", "a field of its LLM, as NAME=VALUE")], ...] = ()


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
    ClaudeCodeSettings
    | CodexSettings
    | AiderSettings
    | OpenHandsSettings
    | MiniSettings
    | CommandSettings
    | PythonSettings
    | ControlSettings
    | ScriptedSettings,
    Field(discriminator="type"),
]
