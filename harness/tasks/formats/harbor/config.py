"""The keys of a task.toml that decide how a task runs. Others are ignored, as Harbor ignores them."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from harness.documents import matching
from harness.tasks.formats.swebench.columns import Image
from harness.tasks.hosts import ANY, MAX_HOSTS, checked_host

CONFIG_FILE = "task.toml"
MAIN = "main"
"""The name of the agent's container among several."""
_MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024}


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _host(entry: str) -> str:
    if entry.strip() == ANY or entry.startswith("@") or "=" in entry:
        raise ValueError(f"{entry[:80]!r} is not a host's name")
    try:
        return checked_host(entry.rstrip(". "))
    except ValueError:
        raise ValueError(f"{entry[:80]!r} is not a host's name, and the relay takes no addresses") from None


def _path(path: str) -> str:
    if not path.strip("/.") or ".." in path.split("/") or not path.isprintable():
        raise ValueError(f"{path[:80]!r} is not the path of a file or folder below /")
    return path


Seconds = Annotated[float, Field(gt=0, le=7 * 24 * 3600)]
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
User = Annotated[str, BeforeValidator(str), matching(r"[\w.$-]{1,64}(:[\w.$-]{1,64})?", "a user's name or number")]
Variables = dict[Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name")], Text]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", allow_inf_nan=False)


class _WithNetwork(_Table):
    network_mode: Annotated[Literal["public", "no-network", "allowlist"] | None, BeforeValidator(_lower)] = None
    allowed_hosts: tuple[Annotated[str, AfterValidator(_host)], ...] = Field((), max_length=MAX_HOSTS)

    @model_validator(mode="after")
    def _hosts_need_their_mode(self) -> "_WithNetwork":
        if self.allowed_hosts and self.network_mode != "allowlist":
            raise ValueError('allowed_hosts needs network_mode = "allowlist"')
        return self

    def hosts_or(self, baseline: tuple[str, ...]) -> tuple[str, ...]:
        modes = {None: baseline, "public": (ANY,), "no-network": (), "allowlist": self.allowed_hosts}
        return modes[self.network_mode]


class HealthCheckTable(_Table):
    command: Text
    interval_sec: float = Field(5, ge=0, le=3600)
    timeout_sec: Seconds = 30
    start_period_sec: float = Field(0, ge=0, le=86_400)
    retries: int = Field(3, ge=0, le=10_000)


class EnvironmentTable(_WithNetwork):
    docker_image: Image = ""
    os: Annotated[str, BeforeValidator(_lower)] = "linux"
    workdir: Annotated[str, matching(r"/[^\x00\n]*", "an absolute path")] | None = None
    cpus: float | None = Field(None, ge=0.01)
    memory_mb: int | None = Field(None, ge=16)
    storage_mb: int | None = Field(None, ge=16)
    env: Variables = {}
    healthcheck: HealthCheckTable | None = None
    allow_internet: bool = True
    gpus: int | None = None
    tpu: Any = None
    mcp_servers: list[Any] = []
    skills_dir: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _older_sizes(cls, table: Any) -> Any:
        """`memory = "2G"` and `storage` came before the keys in megabytes."""
        if not isinstance(table, dict):
            return table
        sizes = {f"{key}_mb": _megabytes(key, table[key]) for key in ("memory", "storage") if key in table}
        if clash := next((key for key, size in sizes.items() if table.get(key, size) != size), None):
            raise ValueError(f"{clash} and {clash.removesuffix('_mb')} differ")
        return table | sizes

    @property
    def hosts(self) -> tuple[str, ...]:
        return self.hosts_or((ANY,) if self.allow_internet else ())

    def unsupported(self) -> Iterator[str]:
        if self.os != "linux":
            yield f"a container of {self.os[:40]}"
        if self.gpus or self.tpu:
            yield "a GPU" if self.gpus else "a TPU"
        if self.mcp_servers:
            yield "MCP servers for the agent"
        if self.skills_dir:
            yield "skills of its own installed in the agent (skills_dir)"


def _megabytes(key: str, size: object) -> int:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([KMG])I?B?", str(size).strip().upper())
    if not found:
        raise ValueError(f'{key}: give a size such as "2G" or "512M"')
    return int(float(found[1]) * _MEGABYTES[found[2]])


class AgentTable(_WithNetwork):
    timeout_sec: Seconds | None = None
    user: User | None = None


class CollectTable(_Table):
    command: Text
    service: str = MAIN
    timeout_sec: Seconds = 60
    user: User | None = None


class VerifierTable(_WithNetwork):
    timeout_sec: Seconds = 600
    user: User | None = None
    env: Variables = {}
    environment_mode: Annotated[Literal["shared", "separate"] | None, BeforeValidator(_lower)] = None
    environment: EnvironmentTable | None = None
    collect: tuple[CollectTable, ...] = ()

    @model_validator(mode="after")
    def _one_place(self) -> "VerifierTable":
        if self.environment and self.environment_mode == "shared":
            raise ValueError('environment_mode = "shared" cannot go with [verifier.environment]')
        return self

    @property
    def is_separate(self) -> bool:
        return self.environment is not None or self.environment_mode == "separate"


class ArtifactTable(_Table):
    source: Annotated[str, AfterValidator(_path)]
    exclude: tuple[Text, ...] = ()
    service: str = MAIN

    @model_validator(mode="before")
    @classmethod
    def _just_a_path(cls, given: Any) -> Any:
        return {"source": given} if isinstance(given, str) else given


class _SolutionTable(_Table):
    env: Variables = {}


class TaskConfig(_Table):
    metadata: dict[str, Any] = {}
    environment: EnvironmentTable = EnvironmentTable()
    agent: AgentTable = AgentTable()
    verifier: VerifierTable = VerifierTable()
    solution: _SolutionTable = _SolutionTable()
    artifacts: tuple[ArtifactTable, ...] = ()
    steps: list[Any] = []

    def unsupported(self) -> Iterator[str]:
        """What it asks for that cannot be given here."""
        if self.steps:
            yield "several steps"
        services = {artifact.service for artifact in self.artifacts} | {hook.service for hook in self.verifier.collect}
        if services - {MAIN}:
            yield "several containers"
        yield from self.environment.unsupported()
        if self.verifier.environment:
            yield from self.verifier.environment.unsupported()
