"""A user's own agent: a class in a Python file, which runs on the host."""

import sys
from pathlib import Path
from types import ModuleType

from harness.agents.adapters.offline import prefer_bundled_data
from harness.agents.protocol import Agent, Job
from harness.agents.settings import PythonSettings
from harness.errors import HarnessError, InputError
from harness.files import digest, read_text


class PythonAgent:
    def __init__(self, settings: PythonSettings) -> None:
        prefer_bundled_data()  # the file may import litellm
        path, name, self._model = settings.path, settings.name, settings.model
        try:
            self._agent: Agent = getattr(_import(path), name)(**settings.options)
        except HarnessError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"{path}: cannot make {name}: {type(error).__name__}: {error}") from error
        if not callable(getattr(self._agent, "run", None)):
            raise InputError(f"{path}: {name} needs a method run(job)")

    def run(self, job: Job, /) -> str:
        if self._model:
            job.journal.expect_model(self._model, "call job.journal.charge after each answer of the model")
        return self._agent.run(job)


def _import(path: Path) -> ModuleType:
    """The file as a module. It is run once for each content that it has."""
    source = read_text(path, 2**24)
    name = f"harness_agent_{digest(str(path), source)[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        try:
            exec(compile(source, path, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
