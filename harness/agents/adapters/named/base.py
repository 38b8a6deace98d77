"""What the agents that are known by name share."""

import shlex
from abc import ABC, abstractmethod
from pathlib import Path

from harness.agents.adapters.command import CommandAgent, Launch
from harness.agents.adapters.offline import BUNDLED_TABLES
from harness.agents.protocol import AgentFailed, Job
from harness.agents.settings import NamedSettings
from harness.agents.skill import HOME
from harness.agents.tools.packages import PYTHON
from harness.errors import InfraError


class NamedAgent(CommandAgent, ABC):
    """A command that the harness writes. It keeps its own files in HOME, and finds a skill in HOME/skills."""

    def __init__(self, settings: NamedSettings) -> None:
        super().__init__(settings)
        self._named = settings

    @abstractmethod
    def program(self, job: Job, url: str) -> Launch:
        """How to start it, with the gateway at `url`. The prompt is on its standard input."""

    def run(self, job: Job, /) -> str:
        try:
            return super().run(job)
        except AgentFailed as error:
            if job.box.tools_lost:
                lost = "; ".join(job.box.tools_lost)
                raise InfraError(f"it failed without what held the task's answer ({lost}): {error}") from error
            raise

    def launch(self, job: Job, url: str) -> Launch:
        script, env, files = self.program(job, url)
        prepare = f"mkdir -p {HOME}/skills"
        if job.skill:
            prepare += f" && ln -s {shlex.quote(job.skill)} {HOME}/skills"
        # Each of them takes a prompt that starts so for a command of its own.
        lead = "Task: " if job.prompt.lstrip().startswith(("/", "!")) else ""
        prompt = f'{{ printf %s "{lead}"; cat "$HARNESS_PROMPT"; }}'
        return Launch(f"{prepare} || exit 126\n{prompt} | {script}", env, files)

    def command(self, *words: str) -> str:
        """A line for the shell, with the user's own arguments last."""
        return shlex.join([*words, *self._named.args])

    def driven_by(self, driver: str, *words: str, env: dict[str, str]) -> Launch:
        """Runs a script of `drivers/` on the agent's own Python, which sees neither the work tree nor the task's."""
        path, source = f"{HOME}/driver.py", Path(__file__).with_name("drivers") / driver
        return Launch(self.command(PYTHON, "-I", path, *words), BUNDLED_TABLES | env, {path: source.read_bytes()})

    def litellm_model(self, url: str) -> tuple[str, str]:
        """The model and the gateway's address, as litellm wants them."""
        api, model = self._named.gateway_model
        return f"{api}/{model}", f"{url}/v1" if api == "openai" else url
