"""What a provider's answer says about tokens, and what they cost."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field

Figure = TypeVar("Figure", int, float)
_LARGEST_COUNT = 10**12

# Where providers put each count. The first that is not 0 is taken, so two names for one count do not add up.
_PROMPT = ("prompt_tokens", "input_tokens", "promptTokenCount")
_OUTPUT = ("completion_tokens", "output_tokens", "candidatesTokenCount")
_TOTAL = ("total_tokens", "totalTokenCount")
_REASONING = (
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "reasoning_tokens",
)
_READ_IN_PROMPT = (
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "prompt_cache_hit_tokens",
    "cached_tokens",
    "cachedContentTokenCount",
)
_WRITTEN_IN_PROMPT = (
    "prompt_tokens_details.cache_write_tokens",
    "prompt_tokens_details.cache_creation_tokens",
    "prompt_tokens_details.cache_creation_input_tokens",
    "input_tokens_details.cache_write_tokens",
)
_READ = (*_READ_IN_PROMPT, "cache_read_input_tokens")
_WRITTEN = (*_WRITTEN_IN_PROMPT, "cache_creation_input_tokens")
_WRITTEN_FOR_AN_HOUR = (
    "cache_creation.ephemeral_1h_input_tokens",
    "prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens",
)
# Anthropic's top-level counts cover these entries of `iterations`, and no others.
_MESSAGE_ITERATIONS = (None, "message", "fallback_message")


class Usage(NamedTuple):
    """One call's tokens. Each is in exactly one field."""

    input: int = 0
    """Neither read from the cache nor written to it."""
    output: int = 0
    """With reasoning."""
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    unsorted: int = 0
    """Known from the provider's total alone, so they have no price."""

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
    cache_write_1h: float | None = Field(None, ge=0)
    """For Anthropic's cache of an hour. By default as `cache_write`."""

    def of(self, usage: Usage | None) -> float | None:
        if usage is None or usage.unsorted:
            return None
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        write_1h = write if self.cache_write_1h is None else self.cache_write_1h
        plain = usage.input * self.input + usage.output * self.output
        cached = usage.cache_read * read + usage.cache_write * write + usage.cache_write_1h * write_1h
        return (plain + cached) / 1e6


def read_usage(usage: object) -> Usage | None:
    """Reads the `usage` of Chat Completions, Responses, Messages, Gemini or litellm. None if it tells nothing."""
    if not isinstance(usage, dict):
        return None
    found = _with_iterations(_counts(usage), usage)
    total = _first(usage, _TOTAL)
    if not total:
        is_whole = _stated(usage, _PROMPT) and _stated(usage, _OUTPUT)
        # litellm fills in zeros where a server sent nothing.
        return found if is_whole and found.tokens else None
    rest = max(0, total - found.tokens)
    if found.tokens == found.output:
        return found._replace(unsorted=rest)
    # With the input known, what only the total shows is reasoning.
    return found._replace(output=found.output + rest)


def as_count(value: object) -> int | None:
    """The value as a number of tokens, or None if it cannot be one."""
    if isinstance(value, bool):
        return None
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return round(number) if 0 <= number <= _LARGEST_COUNT else None


def total_of(figures: Sequence[Figure | None]) -> Figure | None:
    """The sum of each call's tokens or cost. It is unknown with no call, or if one figure is."""
    known = [figure for figure in figures if figure is not None]
    if not known or len(known) < len(figures):
        return None
    return sum(known)


def _counts(usage: dict[str, Any]) -> Usage:
    prompt, output = _first(usage, _PROMPT), _first(usage, _OUTPUT)
    read, reasoning = _first(usage, _READ), _first(usage, _REASONING)
    for_an_hour = _first(usage, _WRITTEN_FOR_AN_HOUR)
    by_lifetime = for_an_hour + _first(usage, ["cache_creation.ephemeral_5m_input_tokens"])
    written = max(_first(usage, _WRITTEN), by_lifetime)

    if read > prompt or _lists_cache_apart(usage, read + written, reasoning):
        fresh = prompt
    elif read + written > prompt:
        fresh = prompt - read
    else:
        fresh = prompt - read - written
    # Most providers count reasoning as part of the output. A larger count cannot be such a part.
    if reasoning > output:
        output += reasoning
    fresh += _first(usage, ["toolUsePromptTokenCount"])
    output += _first(usage, ["thoughtsTokenCount"])
    return Usage(fresh, output, read, written - for_an_hour, for_an_hour)


def _lists_cache_apart(usage: dict[str, Any], cached: int, reasoning: int) -> bool:
    """Whether the input count lacks the cached tokens, as Anthropic's does. Of a proxy, only the total shows it."""
    if _first(usage, [*_READ_IN_PROMPT, *_WRITTEN_IN_PROMPT]):
        return False
    prompt = _first(usage, ["prompt_tokens"])
    if not prompt:
        return True
    surplus = _first(usage, _TOTAL) - prompt - _first(usage, _OUTPUT)
    return surplus != reasoning and surplus in (cached, cached + reasoning)


def _with_iterations(top: Usage, usage: dict[str, Any]) -> Usage:
    """Adds what is listed under `iterations`: a call that compacts its context samples several times."""
    listed = usage.get("iterations")
    entries = [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []
    messages = _sum(_counts(entry) for entry in entries if entry.get("type") in _MESSAGE_ITERATIONS)
    others = _sum(_counts(entry) for entry in entries if entry.get("type") not in _MESSAGE_ITERATIONS)
    if _first(usage, ["prompt_tokens"]):
        # litellm has added them up already.
        return _larger(top, _sum([messages, others]))
    return _sum([_larger(top, messages), others])


def _sum(parts: Iterable[Usage]) -> Usage:
    return Usage(*map(sum, zip(*parts, strict=True)))


def _larger(first: Usage, second: Usage) -> Usage:
    return second if second.tokens > first.tokens else first


def _first(usage: dict[str, Any], paths: Iterable[str]) -> int:
    """The first count above 0, or else 0."""
    return next(filter(None, _stated(usage, paths)), 0)


def _stated(usage: dict[str, Any], paths: Iterable[str]) -> list[int]:
    """The counts at those of the paths that hold one."""
    counts = []
    for path in paths:
        value: object = usage
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        counts.append(as_count(value))
    return [count for count in counts if count is not None]
