"""An agent that is any command in the box, such as a coding CLI."""

import threading
from contextlib import ExitStack, suppress

from harness.agents.adapters.tools import gather_tools, pack_tools
from harness.agents.gateway.server import TOOLS, Upstream, open_gateway, start_relay
from harness.agents.protocol import AgentFailed, Job
from harness.agents.record import AgentEnding
from harness.agents.settings import API_URLS, CommandSettings, read_key
from harness.errors import InfraError
from harness.threads import start_thread

_PROMPT = "/opt/harness/prompt.md"
_PID = "/opt/harness/command.pid"
_CANNOT_START = (126, 127)


class CommandAgent:
    def __init__(self, settings: CommandSettings) -> None:
        self._settings = settings
        self._upstream = None
        if settings.api and settings.model:
            key = read_key(settings.api_key_env or f"{settings.api.upper()}_API_KEY")
            url = settings.base_url or API_URLS[settings.api]
            self._upstream = Upstream(settings.api, url, settings.model, key, settings.price)

    def run(self, job: Job, /) -> str:
        if self._upstream:
            job.journal.expect_model(self._upstream.model)
        try:
            return self._run(job)
        except (OSError, RuntimeError) as error:
            # Only our code runs on the host, so this is no crash of the agent's.
            raise InfraError(f"could not run the agent's command: {error}") from error

    def _run(self, job: Job) -> str:
        box, journal, prompt = job.box, job.journal, job.prompt.encode(errors="backslashreplace")
        env = {"HARNESS_PROMPT": _PROMPT, "HARNESS_SKILL": job.skill or "", "HARNESS_MODEL": self._settings.model or ""}
        with ExitStack() as stack:
            with journal.setting_up():
                box.sandbox.put({_PROMPT: prompt})
                if self._settings.tools:
                    box.add_tools(TOOLS, pack_tools(gather_tools(self._settings.tools)))
                if self._upstream:
                    url = stack.enter_context(open_gateway(start_relay(box.sandbox), self._upstream, journal))
                    env |= _client_settings(self._upstream, url)
            journal.check()
            ended = threading.Event()
            start_thread(lambda: _kill_once_over(job, ended))
            script = f'echo $$ > {_PID}; PATH="$PATH:{TOOLS}/bin"\n{self._settings.command}'
            try:
                result = box.exec(script, timeout=journal.limits.seconds, env=env | self._settings.env, stdin=prompt)
            finally:
                ended.set()
        journal.log("output", result.text)
        if result.exit_code in _CANNOT_START and journal.steps is None:
            raise InfraError(f"the agent's command could not start in this image: {result.text[-500:].strip()}")
        if not result.ok and not journal.over.is_set():
            raise AgentFailed(f"the command exited with status {result.exit_code}\n{result.text}".strip())
        return result.text


def _client_settings(upstream: Upstream, url: str) -> dict[str, str]:
    # Clients refuse to start without some key. The gateway ignores it.
    if upstream.api == "openai":
        return {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_BASE": f"{url}/v1", "OPENAI_API_KEY": "none"}
    return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none"}


def _kill_once_over(job: Job, ended: threading.Event) -> None:
    """Kills the command at a limit or a stop. One that runs out of time is killed by the box itself."""
    job.journal.over.wait()
    if job.journal.ending is not AgentEnding.TIMEOUT and not ended.is_set():
        with suppress(InfraError):
            job.box.sandbox.signal(f'read -r group < {_PID} && kill -9 -- "-$group"')
