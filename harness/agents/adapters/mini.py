"""mini-swe-agent, the real package. Its loop and its key stay on the host, and only its commands enter the box."""

import copy
import json
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import litellm
import litellm.cost_calculator  # mini-swe-agent counts on this being loaded, and litellm does not see to it
import yaml
from jinja2 import TemplateError
from minisweagent.agents.default import AgentConfig, DefaultAgent
from minisweagent.config import builtin_config_dir
from minisweagent.exceptions import FormatError, Submitted
from minisweagent.models import get_model

from harness.agents.adapters.offline import TemplateNeeded, stop_hub_lookups
from harness.agents.gateway.conversation import Conversation
from harness.agents.gateway.failures import Cause, Failure, outage, refusal, reported_failure
from harness.agents.gateway.outages import provider_failed
from harness.agents.gateway.policy import check_model_kwargs
from harness.agents.gateway.reading import Reply
from harness.agents.gateway.usage import Usage, as_count, read_usage
from harness.agents.keys import read_key
from harness.agents.protocol import AgentFailed, Job
from harness.agents.settings import MiniSettings
from harness.documents import Loader, validating
from harness.errors import InfraError, InputError, PermanentFault
from harness.files import read_text
from harness.retry import retry

_TRANSIENT_STATUSES = (408, 409, 429)
# What litellm makes of an error inside a 200.
_INVENTED_STATUSES = (400, 422)
_CONFIGS = {"mini": builtin_config_dir / "mini.yaml", "swebench": builtin_config_dir / "benchmarks/swebench.yaml"}
_SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
# The journal keeps the limits, and the harness stores the trajectory.
_AGENT_OVERRIDES = {"step_limit": 0, "cost_limit": 0, "wall_time_limit_seconds": 0, "output_path": None}
_OWN_SECONDS = 60

Message = dict[str, Any]


class MiniAgent:
    def __init__(self, settings: MiniSettings) -> None:
        litellm.suppress_debug_info = True
        stop_hub_lookups()
        self._settings = settings
        self._key = read_key(settings.api_key_env) if settings.api_key_env else None
        path = settings.config if isinstance(settings.config, Path) else _CONFIGS[settings.config]
        try:
            with validating(path):
                config = yaml.load(read_text(path, 2**20), Loader)
                self._agent = AgentConfig(**config["agent"] | _AGENT_OVERRIDES).model_dump()
                self._model = dict(config.get("model") or {})
                env = (config.get("environment") or {}).get("env") or {}
                # The box has activated the task's environment already.
                self._env = {name: str(value) for name, value in env.items() if name != "BASH_ENV"}
                self._new_model()
        except yaml.YAMLError as error:
            raise InputError(f"{path}: not YAML: {error}") from error
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
            raise InputError(f"{path}: not a mini-swe-agent config with an `agent` section ({error})") from error
        _check_model(settings)

    def run(self, job: Job, /) -> str:
        job.journal.expect_model(self._settings.model)
        model = _MeteredModel(self._new_model(), self._settings, job)
        environment = _BoxEnvironment(job, self._env, self._settings.command_seconds)
        agent = DefaultAgent(model, environment, **self._agent)
        try:
            agent.run(job.prompt)
        except TemplateError as error:
            raise InputError(f"{self._settings.config}: a template cannot be filled in: {error}") from error
        finally:
            model.log_told(agent.messages)  # the last results, which no call followed
        # It returns normally however it ended.
        info = agent.serialize()["info"]
        if info["exit_status"] != "Submitted":
            raise AgentFailed(f"mini-swe-agent ended with {info['exit_status']}")
        submission = str(info["submission"])
        if environment.remove_submission(submission):
            return model.last_words or submission
        return "\n\n".join(filter(None, (model.last_words, submission)))

    def _new_model(self) -> Any:
        config = copy.deepcopy(self._model)
        if not config.get("model_class", "litellm").startswith("litellm"):
            raise ValueError("model_class must be litellm, litellm_textbased or litellm_response")
        access = {"api_base": _api_base(self._settings), "api_key": self._key}
        config["cost_tracking"] = "ignore_errors"
        config["model_kwargs"] = (
            (config.get("model_kwargs") or {})
            | self._settings.model_kwargs
            | {name: value for name, value in access.items() if value}
            | {"max_retries": 0}
        )
        check_model_kwargs(self._settings.model, config["model_kwargs"])
        model = get_model(self._settings.model, config)
        # Its own retries sleep for minutes and cannot be interrupted.
        model.abort_exceptions = [BaseException]
        return model


def _api_base(settings: MiniSettings) -> str | None:
    """The address as litellm wants it. It adds the version for Anthropic's API, whether or not that is there."""
    if settings.base_url and settings.model.startswith(("anthropic/", "claude")):
        return settings.base_url.removesuffix("/v1")
    return settings.base_url


def _check_model(settings: MiniSettings) -> None:
    try:
        name = litellm.get_llm_provider(settings.model, api_base=settings.base_url)[0]
    except litellm.exceptions.BadRequestError as error:
        raise InputError(f"agent.model: start with the provider, as in openai/{settings.model}") from error
    if settings.limits.cost and not settings.price and not {name, settings.model} & litellm.model_cost.keys():
        raise InputError(f"agent: a limit on cost needs a price, and litellm has none for {settings.model}")


class _MeteredModel:
    """One of mini-swe-agent's models, with each call admitted, retried and charged by us."""

    def __init__(self, model: Any, settings: MiniSettings, job: Job) -> None:
        self.last_words = ""
        self._model = model
        self._settings = settings
        self._journal = job.journal
        self._conversation = Conversation(job.journal)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def log_told(self, messages: list[Message]) -> None:
        told = [message for message in messages if message.get("role") != "exit"]
        self._conversation.log({"messages": told})

    def query(self, messages: list[Message]) -> Message:
        self.log_told(messages)
        call = retry(lambda: self._call(messages), attempts=self._settings.retries + 1, sleep=self._journal.over.wait)
        if call.format_error:
            raise call.format_error
        self.last_words = call.reply.text
        return call.message

    def _call(self, messages: list[Message]) -> "_LitellmCall":
        self._journal.step()
        began, call = self._journal.seconds, _LitellmCall()
        with self._journal.waiting():
            call.make(self._model, messages)
        self._journal.call_ended(began, call.failure)
        usage, price = call.usage, self._settings.price
        call.reply.failure = call.failure
        call.reply.record(self._journal, began, usage, price.of(usage) if price else call.cost(self._settings.model))
        self._conversation.note_reply(call.reply.text)
        if call.failure is None:
            return call
        if call.failure.cause is not Cause.OUTAGE:
            raise AgentFailed(call.failure.text)
        fault = PermanentFault if call.is_permanent else InfraError
        raise fault(provider_failed(call.failure.text))


class _LitellmCall:
    """One call of the model, with what the provider really answered.

    litellm turns an error inside a 200 into a bad request, or into an answer that ends with "stop".
    """

    def __init__(self) -> None:
        self.message: Message = {}
        self.reply = Reply()
        self.format_error: Exception | None = None
        """Set if the model answered, but not as the agent wants."""
        self.failure: Failure | None = None
        self.is_permanent = False
        """Whether another try would fail in the same way."""
        self._body: dict[str, Any] = {}
        self._response: dict[str, Any] = {}

    @property
    def usage(self) -> Usage | None:
        told = (read_usage(answer.get("usage")) for answer in (self._response, self._body))
        return max(filter(None, told), key=lambda usage: usage.tokens, default=None)

    def make(self, model: Any, messages: list[Message]) -> None:
        try:
            self.message = model.query(messages, logger_fn=self._keep_body)
        except FormatError as error:
            self.message, self.format_error = error.messages[0], error
        except TemplateNeeded as error:
            raise InputError(str(error)) from None
        except Exception as error:  # noqa: BLE001  litellm's errors share no base class of their own.
            self.failure = self._failure_of(error)
            return
        response = self.message["extra"].get("response", self.message)
        if isinstance(response, dict):
            self._response = response
            self.reply.read_whole(json.dumps(response, default=str))
        self.failure = reported_failure(self._body) or self.reply.failure

    def cost(self, model: str) -> float | None:
        """What the call cost at litellm's prices, if that is known."""
        usage = self.usage
        if usage is None or usage.unsorted:
            return None
        counted = self._response.get("usage") or {}
        names = ("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens")
        if sum(as_count(counted.get(name)) or 0 for name in names) == usage.tokens:
            return self.message.get("extra", {}).get("cost") or None
        # Its own figure lacks the tokens that the provider counts apart.
        written = usage.cache_write + usage.cache_write_1h
        whole = litellm.Usage(
            prompt_tokens=usage.tokens - usage.output,
            completion_tokens=usage.output,
            prompt_tokens_details={"cached_tokens": usage.cache_read, "cache_write_tokens": written},
        )
        with suppress(Exception):
            return float(sum(litellm.cost_per_token(model=model, usage_object=whole))) or None
        return None

    def _keep_body(self, details: dict[str, Any]) -> None:
        if details.get("log_event_type") == "post_api_call" and not self._body:
            with suppress(TypeError, ValueError, RecursionError):
                body = json.loads(details.get("original_response") or "")
                self._body = body if isinstance(body, dict) else {}

    def _failure_of(self, error: Exception) -> Failure:
        status, reason = as_count(getattr(error, "status_code", None)) or 500, str(error)
        if isinstance(error, litellm.exceptions.ContextWindowExceededError):
            return Failure(Cause.OVERFLOW, reason)
        if status == 200:
            return reported_failure(self._body or {"error": reason}) or outage(reason)
        reported = reported_failure(self._body)
        is_invented = reported is not None and status in _INVENTED_STATUSES
        self.is_permanent = status < 500 and status not in _TRANSIENT_STATUSES and not is_invented
        if reported and reported.cause is not Cause.BAD_REQUEST:
            return reported
        return refusal(status, reason)


class _BoxEnvironment:
    """The box, behind mini-swe-agent's Environment protocol."""

    config = None

    def __init__(self, job: Job, env: dict[str, str], timeout: float) -> None:
        self._box, self._journal = job.box, job.journal
        self._env, self._timeout = env, timeout
        facts = job.box.sandbox.exec("for flag in s r v m; do uname -$flag; done", timeout=_OWN_SECONDS)
        self._uname = dict(zip(("system", "release", "version", "machine"), facts.text.splitlines(), strict=False))

    def execute(self, action: Message, cwd: str = "") -> Message:
        self._journal.check()
        command = str(action.get("command", ""))
        call_id = action.get("tool_call_id")
        if not call_id:  # it stands in the model's text
            with self._journal.recording() as (recorder, _):
                recorder.note_command(command)
        result = self._box.exec(command, timeout=self._timeout, env=self._env)
        text = result.text
        first, _, submission = text.lstrip().partition("\n")
        if result.ok and first.strip() == _SUBMIT:
            with self._journal.recording() as (recorder, seconds):
                recorder.result(str(call_id), text, seconds)
            extra = {"exit_status": "Submitted", "submission": submission}
            raise Submitted({"role": "exit", "content": submission, "extra": extra})
        if result.timed_out:
            problem = f"The command was killed after {self._timeout:g} seconds."
            return {"output": text, "returncode": -1, "exception_info": problem}
        return {"output": text, "returncode": result.exit_code, "exception_info": ""}

    def remove_submission(self, submission: str) -> bool:
        """Removes the patch.txt that the SWE-bench prompt has the model write, and tells whether there was one."""
        path = f"{self._box.workdir}/patch.txt"
        if not submission or (self._box.sandbox.get(path) or b"").decode(errors="replace") != submission:
            return False
        self._box.sandbox.exec(f"rm {shlex.quote(path)}", timeout=_OWN_SECONDS)
        return True

    def get_template_vars(self, **extra: Any) -> Message:
        return {"cwd": self._box.workdir, "env": self._env, "timeout": self._timeout, **self._uname, **extra}

    def serialize(self) -> Message:
        return {}
