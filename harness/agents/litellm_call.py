"""One call of a mini-swe-agent model, with what the provider really answered.

litellm turns an error inside a 200 into a bad request, or into an answer that ends with "stop".
"""

import json
from contextlib import suppress
from typing import Any

import litellm
from minisweagent.exceptions import FormatError

from harness.agents.failures import Cause, Failure, outage, refusal, reported_failure
from harness.agents.gateway.reading import Reply
from harness.agents.offline import TemplateNeeded
from harness.agents.usage import Usage, as_count, read_usage
from harness.errors import InputError

_PASSING_STATUSES = (408, 409, 429)
_INVENTED_STATUSES = (400, 422)


class LitellmCall:
    def __init__(self) -> None:
        self.message: dict[str, Any] = {}
        self.format_error: Exception | None = None
        """Set if the model answered, but not as the agent wants."""
        self.failure: Failure | None = None
        self.is_hopeless = False
        """Whether another try would fail in the same way."""
        self._body: dict[str, Any] = {}
        self._response: dict[str, Any] = {}

    @property
    def usage(self) -> Usage | None:
        told = (read_usage(answer.get("usage")) for answer in (self._response, self._body))
        return max(filter(None, told), key=lambda usage: usage.tokens, default=None)

    def make(self, model: Any, messages: list[dict[str, Any]]) -> None:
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
        reply = Reply()
        if isinstance(response, dict):
            self._response = response
            reply.read_whole(json.dumps(response, default=str))
        self.failure = reported_failure(self._body) or reply.failure

    def cost(self, model: str) -> float | None:
        """At litellm's prices."""
        usage = self.usage
        if usage is None or usage.unsorted:
            return None
        counted = self._response.get("usage") or {}
        names = ("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens")
        if sum(as_count(counted.get(name)) or 0 for name in names) == usage.tokens:
            return self.message["extra"].get("cost") or None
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
        self.is_hopeless = status < 500 and status not in _PASSING_STATUSES and not is_invented
        if reported and reported.cause is not Cause.BAD_REQUEST:
            return reported
        return refusal(status, reason)
