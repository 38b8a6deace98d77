"""What an arm runs: an agent, and perhaps a skill. An iteration keeps a copy, so that a later one can run it again."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from harness.agents.keys import refuse_secret_settings
from harness.agents.settings import AgentSettings, InBoxSettings
from harness.agents.skill import Skill, load_skill
from harness.agents.tools.folder import gather_tools, tools_digest
from harness.documents import read_document
from harness.errors import InputError
from harness.files import read_text, write_atomic, write_json
from harness.runs.config import Config
from harness.runs.identity import content_hash
from harness.runs.store.records import BASELINE, WITH_SKILL, Arm
from harness.uploads.gather import Upload
from harness.uploads.private import refuse_secret_file

_ARM_WITHOUT_SKILL = "agent"
_ANY_COST = 1e9
"""A limit on cost that is never reached, and is no part of a run's identity."""

GatherTools = Callable[[Path], Upload]
"""`gather_tools`, or a cache of it: a tools folder may be large, and a night that starts asks for it several times."""


class _VersionFile(BaseModel):
    format_version: Literal[1] = 1
    agent: AgentSettings
    skill: str | None = None


@dataclass(frozen=True)
class AgentVersion:
    """What an arm runs."""

    agent: AgentSettings
    skill: Skill | None = None

    def inputs(self, gather: GatherTools = gather_tools) -> dict[str, str]:
        """The arm's share of a run's identity, from the files as they are now."""
        agent = self.agent
        unhashed = {"type", "model", "limits", "artifacts", *agent.UNHASHED}
        stated = agent.model_dump(mode="json", exclude=unhashed, exclude_defaults=True)
        inputs = {"type": agent.type, **{name: content_hash(value) for name, value in stated.items()}}
        limits = agent.limits.model_dump(exclude_none=True)
        inputs |= {f"limits.{name}": f"{value:g}" for name, value in limits.items() if value != _ANY_COST}
        if "limits.cost" in inputs:
            inputs["price"] = content_hash(agent.model_dump(include={"price"}))
        if program := agent.program():
            inputs["code"] = content_hash(program.code_digest)
            for path, name in sorted(program.prompts.items()):
                inputs[f"file {name}"] = content_hash(inputs.get(f"file {name}"), path.read_bytes())
        for name, value in agent.further_inputs().items():
            inputs[name] = content_hash(value) if isinstance(value, bytes) else value
        if agent.tools_folder:
            inputs["tools"] = content_hash(tools_digest(gather(agent.tools_folder)))
        if self.skill:
            inputs["skill"] = content_hash(self.skill.name, self.skill.digest)
        return inputs

    def arm(self, name: str, trials: int, gather: GatherTools = gather_tools) -> Arm:
        agent, label = self.agent, self.agent.label
        if self.skill:
            label += f" with skill {self.skill.name} ({self.skill.digest[:8]})"
        inputs = self.inputs(gather)
        return Arm(name=name, model=agent.model, agent=label, trials=trials, inputs=inputs, gold=agent.is_gold)

    def refuse_secrets(self, section: str, gather: GatherTools) -> None:
        """Raises InputError if a secret would be stored or reach the box.

        It is no check of the settings' own, since a night that was stored with one must still open.
        """
        refuse_secret_settings(self.agent, section)
        for path in self.agent.own_files().values():
            refuse_secret_file(str(path), read_text(path).encode())
        if self.skill:
            for name, file in self.skill.files.items():
                refuse_secret_file(f"the skill's {name}", file.content)
        if self.agent.tools_folder:
            for name, path in gather(self.agent.tools_folder).paths.items():
                if path.is_file() and not path.is_symlink():
                    # A CLI keeps its login in a hidden file.
                    refuse_secret_file(str(path), path.read_bytes(), may_hold_samples=not name.startswith("."))

    def save(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        agent = self.agent.model_dump(mode="json")
        for field, path in self.agent.own_files().items():
            agent[field] = f"agent/{path.name}"
            write_atomic(folder / agent[field], path.read_bytes())
        if self.agent.tools_folder:  # too large to copy each night
            agent["tools"] = os.path.relpath(self.agent.tools_folder.resolve(), folder.resolve())
        skill = None
        if self.skill:
            skill = f"skill/{self.skill.name}"
            for name, file in self.skill.files.items():
                write_atomic(folder / skill / name, file.content)
                (folder / skill / name).chmod(file.mode)
        write_json(folder / "version.json", {"format_version": 1, "agent": agent, "skill": skill})


def load_version(folder: Path) -> AgentVersion:
    stored = read_document(folder / "version.json", _VersionFile)
    return AgentVersion(stored.agent, load_skill(folder / stored.skill) if stored.skill else None)


def versions_of(config: Config, gather: GatherTools = gather_tools) -> dict[str, AgentVersion]:
    """What the config's arms run, by arm, the one under test first."""
    if not config.agent:
        raise InputError("the config has no `agent` section: see docs/agents.md")
    needed = {"previous_version": "baseline_skill_path", "agent": "baseline_agent"}
    for kind, field in needed.items():
        if (config.baseline_type == kind) != bool(getattr(config, field)):
            raise InputError(f'`{field}` and "baseline_type": "{kind}" go together')
    skill = load_skill(config.skill_path) if config.skill_path else None
    versions = {WITH_SKILL if skill else _ARM_WITHOUT_SKILL: AgentVersion(_within_budget(config.agent, config), skill)}
    if config.baseline_agent:
        versions[BASELINE] = AgentVersion(_within_budget(config.baseline_agent, config))
        config.agent.refuse_clash(config.baseline_agent)
    elif config.baseline_skill_path or (skill and config.baseline_type == "no_skill"):
        older = load_skill(config.baseline_skill_path) if config.baseline_skill_path else None
        versions[BASELINE] = AgentVersion(_within_budget(config.agent, config), older)
    for arm, chosen in versions.items():
        if chosen.skill and chosen.agent.SKILL_DELIVERY == "listed" and not chosen.skill.description:
            raise InputError(
                f"{chosen.agent.label} offers a skill by its description: "
                f"give the SKILL.md of {chosen.skill.name} front matter with `name` and `description`"
            )
        chosen.refuse_secrets("baseline_agent" if arm == BASELINE and config.baseline_agent else "agent", gather)
    return versions


def _within_budget(agent: AgentSettings, config: Config) -> AgentSettings:
    """Under a run's `max_cost`, gives the agent some limit on cost, so that a call of unknown cost stops it."""
    if config.max_cost is None or agent.limits.cost:
        return agent
    if isinstance(agent, InBoxSettings) and agent.gateway_model and not agent.price:
        raise InputError(f"`max_cost` needs a `price` for the model of {agent.label}")
    return agent.model_copy(update={"limits": agent.limits.model_copy(update={"cost": _ANY_COST})})
