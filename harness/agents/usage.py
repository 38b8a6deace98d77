"""What a provider's answer says about tokens, and about whose fault a failure is."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

_BAD_REQUEST = {400, 413, 422}
# Providers send these with status 400, though no request of the agent's could have succeeded.
_ACCOUNT_TROUBLE = re.compile(r"credit balance|billing|usage limits|quota|api.key.(not valid|invalid)", re.IGNORECASE)


class Usage(NamedTuple):
    input: int
    """Neither read from the cache nor written to it."""
    output: int
    cache_read: int
    cache_write: int

    @property
    def tokens(self) -> int:
        return sum(self)


class Price(BaseModel):
    """Dollars for a million tokens. Cached tokens cost as much as input unless stated."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)

    def of(self, usage: Usage) -> float:
        rates = (self.input, self.output, self.cache_read, self.cache_write)
        return (
            sum(count * (self.input if rate is None else rate) for count, rate in zip(usage, rates, strict=True)) / 1e6
        )


def read_usage(usage: Mapping[str, Any]) -> Usage | None:
    """From the `usage` of Chat Completions, Responses, Messages or litellm."""
    prompt = usage.get("prompt_tokens", usage.get("input_tokens"))
    output = usage.get("completion_tokens", usage.get("output_tokens"))
    # litellm fills in zeros where a server sent nothing.
    if not isinstance(prompt, int) or not isinstance(output, int) or prompt == output == 0:
        return None
    written = usage.get("cache_creation_input_tokens") or 0
    if "prompt_tokens" not in usage and "input_tokens_details" not in usage:
        # Anthropic alone leaves cached tokens out of its input count.
        return Usage(prompt, output, usage.get("cache_read_input_tokens") or 0, written)
    read = (usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}).get("cached_tokens") or 0
    return Usage(prompt - read - written, output, read, written)


def is_outage(status: int, message: str) -> bool:
    """Whether a refusal is the provider's or the account's doing, and not the request's."""
    return status not in _BAD_REQUEST or bool(_ACCOUNT_TROUBLE.search(message))
