"""The table of agents.

To add one, write its file in this folder, add its settings to `AgentSettings` in ../settings.py, and list it here.
tests/agents/adapters/test_conformance.py then asks for a sample config.
"""

import importlib.util
import os
import pkgutil
import threading
from collections.abc import Callable
from typing import Any

from harness.agents.adapters.controls import GoldAgent, IdleAgent, ScriptedAgent
from harness.agents.adapters.offline import prefer_bundled_data
from harness.agents.adapters.python import PythonAgent
from harness.agents.gateway.policy import check_model_name
from harness.agents.protocol import Agent
from harness.agents.settings import AgentSettings, InBoxSettings, MiniSettings
from harness.errors import needs_extra
from harness.tasks.task import Task

AGENTS: dict[str, Callable[[Any, Task], Agent]] = {
    "claude-code": lambda settings, task: _in_box("named.claude_code:ClaudeCode", settings),
    "codex": lambda settings, task: _in_box("named.codex:Codex", settings),
    "aider": lambda settings, task: _in_box("named.aider:Aider", settings),
    "openhands": lambda settings, task: _in_box("named.openhands:OpenHands", settings),
    "mini-swe-agent": lambda settings, task: _mini(settings),
    "command": lambda settings, task: _in_box("command:CommandAgent", settings),
    "python": lambda settings, task: PythonAgent(settings),
    "gold": lambda settings, task: GoldAgent(task.gold),
    "nothing": lambda settings, task: IdleAgent(),
    "scripted": ScriptedAgent,
}
"""By the `type` of the settings. The task holds the answer, so only a control may be given it."""

# Trials start together in threads, and neither litellm nor a user's file need be safe to import twice at once.
_IMPORTING = threading.Lock()


def make_agent(settings: AgentSettings, task: Task) -> Agent:
    """An agent for one trial. Raises InputError before anything is spent."""
    if settings.model:
        # Not in the settings' own checks, since a stored run with such a model must still open.
        check_model_name(settings.model)
    with _IMPORTING:
        return AGENTS[settings.type](settings, task)


def _mini(settings: MiniSettings) -> Agent:
    if not importlib.util.find_spec("minisweagent"):
        raise needs_extra("the agent mini-swe-agent", "mini")
    prefer_bundled_data()
    os.environ.setdefault("MSWEA_SILENT_STARTUP", "1")  # or it prints a banner as it is imported
    from harness.agents.adapters.mini import MiniAgent

    return MiniAgent(settings)


def _in_box(name: str, settings: InBoxSettings) -> Agent:
    """The class of that name in this folder. It is imported only now, since its gateway is slow to import."""
    agent: Agent = pkgutil.resolve_name(f"{__package__}.{name}")(settings)
    return agent
