"""What an arm runs: an agent, and perhaps a skill. An iteration keeps a copy, so that a later one can run it again."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from harness.agents.settings import AgentSettings, MiniSettings, PythonSettings
from harness.agents.skill import Skill, load_skill
from harness.errors import InputError
from harness.files import digest, read_text, write_atomic, write_json
from harness.runs.config import Config, read_document
from harness.runs.records import Arm
from harness.runs.workspace import BASELINE, WITH_SKILL

PLAIN = "agent"
"""The arm under test, where there is no skill."""


class _Stored(BaseModel):
    format_version: Literal[1] = 1
    agent: AgentSettings
    skill: str | None = None


@dataclass(frozen=True)
class Version:
    agent: AgentSettings
    skill: Skill | None = None

    @property
    def digest(self) -> str:
        own = [read_text(path) for path in self._own_files().values()]
        return digest(self.agent.model_dump(mode="json"), own, self.skill and self.skill.digest)

    def arm(self, name: str, trials: int) -> Arm:
        label = self.agent.label + (f" with skill {self.skill.name} ({self.skill.digest[:8]})" if self.skill else "")
        return Arm(name=name, model=self.agent.model, agent=label, trials=trials, gold=self.agent.type == "gold")

    def save(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        agent = self.agent.model_dump(mode="json")
        for field, path in self._own_files().items():
            write_atomic(folder / "agent" / path.name, path.read_bytes())
            agent[field] = f"agent/{path.name}"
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


def load_version(folder: Path) -> Version:
    stored = read_document(folder / "version.json", _Stored)
    return Version(stored.agent, load_skill(folder / stored.skill) if stored.skill else None)


def versions_of(config: Config) -> dict[str, Version]:
    """By arm, the one under test first."""
    if not config.agent:
        raise InputError("the config has no `agent` section: see docs/agents.md")
    needed = {"previous_version": "baseline_skill_path", "agent": "baseline_agent"}
    for kind, field in needed.items():
        if (config.baseline_type == kind) != bool(getattr(config, field)):
            raise InputError(f'`{field}` and "baseline_type": "{kind}" go together')
    skill = load_skill(config.skill_path) if config.skill_path else None
    versions = {WITH_SKILL if skill else PLAIN: Version(_capped(config.agent, config), skill)}
    if config.baseline_agent:
        versions[BASELINE] = Version(_capped(config.baseline_agent, config))
    elif config.baseline_skill_path or (skill and config.baseline_type == "no_skill"):
        older = load_skill(config.baseline_skill_path) if config.baseline_skill_path else None
        versions[BASELINE] = Version(_capped(config.agent, config), older)
    return versions


def _capped(agent: AgentSettings, config: Config) -> AgentSettings:
    """With a limit on cost, an agent stops at a call whose cost is unknown. A run's limit needs just that."""
    if config.max_cost is None or agent.limits.cost:
        return agent
    return agent.model_copy(update={"limits": agent.limits.model_copy(update={"cost": float(10**9)})})
