"""From settings to an agent."""

import importlib.util
import sys
import threading
from dataclasses import dataclass
from types import ModuleType

from harness.agents.adapters.controls import GoldAgent, IdleAgent
from harness.agents.adapters.offline import prefer_bundled_data
from harness.agents.gateway.policy import check_model_name
from harness.agents.protocol import Agent, Job
from harness.agents.settings import AgentSettings, CommandSettings, MiniSettings, PythonSettings, ScriptedSettings
from harness.errors import HarnessError, InputError
from harness.files import digest, read_text
from harness.tasks.task import Task

# Trials start together in threads, and neither litellm nor a user's file need be safe to import twice at once.
_IMPORTING = threading.Lock()


def make_agent(settings: AgentSettings, task: Task) -> Agent:
    """An agent for one trial. Only the controls see `task`. Raises InputError before anything is spent."""
    if settings.model:
        # Not in the settings' own checks, since a stored run with such a model must still open.
        check_model_name(settings.model)
    with _IMPORTING:
        if isinstance(settings, MiniSettings | PythonSettings):
            prefer_bundled_data()
        if isinstance(settings, MiniSettings):
            if not importlib.util.find_spec("minisweagent"):
                raise InputError("agent: mini-swe-agent is not installed; install swe-harness[mini]")
            from harness.agents.adapters.mini import MiniAgent

            return MiniAgent(settings)
        if isinstance(settings, CommandSettings):
            from harness.agents.adapters.command import CommandAgent

            return CommandAgent(settings)
        if isinstance(settings, ScriptedSettings):
            from harness.agents.adapters.controls import ScriptedAgent

            return ScriptedAgent(settings, task)
        if isinstance(settings, PythonSettings):
            return _users_agent(settings)
    return GoldAgent(task.gold) if settings.type == "gold" else IdleAgent()


def _users_agent(settings: PythonSettings) -> Agent:
    try:
        agent: Agent = getattr(_users_module(settings), settings.name)(**settings.options)
    except HarnessError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{settings.path}: cannot make {settings.name}: {type(error).__name__}: {error}") from error
    if not callable(getattr(agent, "run", None)):
        raise InputError(f"{settings.path}: {settings.name} needs a method run(job)")
    return _WithModel(agent, settings.model) if settings.model else agent


@dataclass(frozen=True)
class _WithModel:
    """A user's agent whose settings name a model."""

    agent: Agent
    model: str

    def run(self, job: Job, /) -> str:
        job.journal.expect_model(self.model, "call job.journal.charge after each answer of the model")
        return self.agent.run(job)


def _users_module(settings: PythonSettings) -> ModuleType:
    source = read_text(settings.path, 2**24)
    name = f"harness_agent_{digest(str(settings.path), source)[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(settings.path)
        if (folder := str(settings.path.parent)) not in sys.path:
            sys.path.append(folder)
        try:
            exec(compile(source, settings.path, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
