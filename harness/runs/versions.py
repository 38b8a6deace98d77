"""What an arm runs: an agent, and perhaps a skill. An iteration keeps a copy, so that a later one can run it again."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from harness.agents.adapters.tools import gather_tools, tools_digest
from harness.agents.settings import AgentSettings, CommandSettings, MiniSettings, PythonSettings, refuse_secret_settings
from harness.agents.skill import Skill, load_skill
from harness.documents import read_document
from harness.errors import InputError
from harness.files import read_text, write_atomic, write_json
from harness.programs import Program, module_beside, read_program
from harness.runs.config import Config
from harness.runs.formats.skill_forge import BASELINE, WITH_SKILL
from harness.runs.identity import content_hash
from harness.runs.store.records import Arm
from harness.uploads.private import refuse_secret_file

PLAIN = "agent"
"""The arm under test, where there is no skill."""
_ANY_COST = 1e9
# These change no result, or go into the identity in another form.
_NOT_SETTINGS = {"api_key_env", "retries", "type", "model", "limits", "price", "path", "config", "tools"}


class _Stored(BaseModel):
    format_version: Literal[1] = 1
    agent: AgentSettings
    skill: str | None = None


@dataclass(frozen=True)
class AgentVersion:
    agent: AgentSettings
    skill: Skill | None = None

    def inputs(self) -> dict[str, str]:
        """The arm's share of a run's identity, from the files as they are now."""
        agent = self.agent
        stated = agent.model_dump(mode="json", exclude=_NOT_SETTINGS, exclude_defaults=True)
        inputs = {"type": agent.type, **{name: content_hash(value) for name, value in stated.items()}}
        limits = agent.limits.model_dump(exclude_none=True)
        inputs |= {f"limits.{name}": f"{value:g}" for name, value in limits.items() if value != _ANY_COST}
        if "limits.cost" in inputs:
            inputs["price"] = content_hash(agent.model_dump(include={"price"}))
        if program := self.program():
            inputs["code"] = content_hash(program.code_digest)
            for path, name in sorted(program.prompts.items()):
                inputs[f"file {name}"] = content_hash(inputs.get(f"file {name}"), path.read_bytes())
        if isinstance(agent, MiniSettings):
            inputs["config"] = (
                content_hash(agent.config.read_bytes()) if isinstance(agent.config, Path) else agent.config
            )
            with suppress(PackageNotFoundError):  # with Ray, only the nodes need it
                inputs["mini-swe-agent"] = version("mini-swe-agent")
        if isinstance(agent, CommandSettings) and agent.tools:
            inputs["tools"] = content_hash(tools_digest(gather_tools(agent.tools)))
        if self.skill:
            inputs["skill"] = content_hash(self.skill.name, self.skill.digest)
        return inputs

    def program(self) -> Program | None:
        if not isinstance(self.agent, PythonSettings):
            return None
        return read_program(self.agent.path, [value for value in self.agent.options.values() if isinstance(value, str)])

    def arm(self, name: str, trials: int) -> Arm:
        agent = self.agent
        label = agent.label + (f" with skill {self.skill.name} ({self.skill.digest[:8]})" if self.skill else "")
        return Arm(
            name=name, model=agent.model, agent=label, trials=trials, inputs=self.inputs(), gold=agent.type == "gold"
        )

    def refuse_secrets(self, section: str) -> None:
        """Not a check of the settings' own, since a night that an earlier release stored with one must still open."""
        refuse_secret_settings(self.agent, section)
        for path in self._own_files().values():
            refuse_secret_file(str(path), read_text(path).encode())
        for name, file in self.skill.files.items() if self.skill else ():
            refuse_secret_file(f"the skill's {name}", file.content)
        if isinstance(self.agent, CommandSettings) and self.agent.tools:
            for name, path in gather_tools(self.agent.tools).paths.items():
                if path.is_file() and not path.is_symlink():
                    # A CLI keeps its login in a hidden file.
                    refuse_secret_file(str(path), path.read_bytes(), may_hold_samples=not name.startswith("."))

    def save(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        agent = self.agent.model_dump(mode="json")
        for field, path in self._own_files().items():
            write_atomic(folder / "agent" / path.name, path.read_bytes())
            agent[field] = f"agent/{path.name}"
        if agent.get("tools"):  # too large to copy each night
            agent["tools"] = os.path.relpath(Path(agent["tools"]).resolve(), folder.resolve())
        skill = self.skill and f"skill/{self.skill.name}"
        for name, file in self.skill.files.items() if self.skill else ():
            write_atomic(copy := folder / str(skill) / name, file.content)
            copy.chmod(file.mode)
        write_json(folder / "version.json", {"format_version": 1, "agent": agent, "skill": skill})

    def _own_files(self) -> dict[str, Path]:
        if isinstance(self.agent, PythonSettings):
            return {"path": self.agent.path}
        if isinstance(self.agent, MiniSettings) and isinstance(self.agent.config, Path):
            return {"config": self.agent.config}
        return {}


def load_version(folder: Path) -> AgentVersion:
    stored = read_document(folder / "version.json", _Stored)
    return AgentVersion(stored.agent, load_skill(folder / stored.skill) if stored.skill else None)


def versions_of(config: Config) -> dict[str, AgentVersion]:
    """By arm, the one under test first."""
    if not config.agent:
        raise InputError("the config has no `agent` section: see docs/agents.md")
    needed = {"previous_version": "baseline_skill_path", "agent": "baseline_agent"}
    for kind, field in needed.items():
        if (config.baseline_type == kind) != bool(getattr(config, field)):
            raise InputError(f'`{field}` and "baseline_type": "{kind}" go together')
    skill = load_skill(config.skill_path) if config.skill_path else None
    versions = {WITH_SKILL if skill else PLAIN: AgentVersion(_capped(config.agent, config), skill)}
    if config.baseline_agent:
        versions[BASELINE] = AgentVersion(_capped(config.baseline_agent, config))
        _refuse_modules_of_one_name(config.agent, config.baseline_agent)
    elif config.baseline_skill_path or (skill and config.baseline_type == "no_skill"):
        older = load_skill(config.baseline_skill_path) if config.baseline_skill_path else None
        versions[BASELINE] = AgentVersion(_capped(config.agent, config), older)
    for arm, chosen in versions.items():
        chosen.refuse_secrets("baseline_agent" if arm == BASELINE and config.baseline_agent else "agent")
    return versions


def _refuse_modules_of_one_name(one: AgentSettings, other: AgentSettings) -> None:
    """Both agents run in this process, where a module's name stands for the first file that was imported under it."""
    if not (isinstance(one, PythonSettings) and isinstance(other, PythonSettings)):
        return
    for module in sorted(read_program(one.path).modules | read_program(other.path).modules):
        first, second = (module_beside(module, agent.path.parent) for agent in (one, other))
        if first and second and first != second:
            raise InputError(
                f"the agent and the baseline's would both get {first} for `import {module}`, and not {second}. "
                "Give the two modules different names, or run the agents on separate nights and compare those"
            )


def _capped(agent: AgentSettings, config: Config) -> AgentSettings:
    """With a limit on cost, an agent stops at a call whose cost is unknown. A run's limit needs just that."""
    if config.max_cost is None or agent.limits.cost:
        return agent
    return agent.model_copy(update={"limits": agent.limits.model_copy(update={"cost": _ANY_COST})})
