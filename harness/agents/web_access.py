"""Refuses settings with which the model itself could look the answer up on the web."""

import re
from typing import Any

from harness.agents.gateway.policy import objection
from harness.errors import InputError

# The rest of one part of a name, so that an owner such as `code-search-lab/` does not count.
_TO_THE_END = r"([-:_@][^/]*)?$"
_SEARCHING_MODEL = re.compile(
    "|".join(
        (
            rf"[-:_](web|deep|deeper)?search{_TO_THE_END}",  # gpt-5-search-api, jina-deepsearch-v1
            rf"(^|[-/_])deep-research{_TO_THE_END}",  # OpenAI, Gemini, Qwen
            rf"(^|[-/_.])sonar{_TO_THE_END}",  # Perplexity's, whoever resells them
            r"(^|/)(perplexity|perplexity_orchestrator|parallel_ai|manus)/",
            r"(^|/)exa(-pro|-research(-\w+)?)?$",
            r"(^|/)compound(-beta)?(-mini)?$",  # Groq
            r":online\b|-online$|(^|/)openrouter/fusion\b",
            r"@preset/",  # OpenRouter's presets hold plugins that no request shows
            r"[:&]enable_\w*(search|scraping)=(?!off|false)",  # Venice
        )
    )
)
# These tell litellm where to send the call, and as whom. They are no part of the request's body.
_ADDRESSING = re.compile(r"api_base|\w+_url|custom_llm_provider|deployment_id|(extra_)?headers|\w+_credentials")


def check_model_name(model: str) -> None:
    if _SEARCHING_MODEL.search(model.strip().casefold()):
        raise InputError(f"agent.model: {model} can search the web, where the answers are; choose a model that cannot")


def check_model_kwargs(model: str, kwargs: dict[str, Any]) -> None:
    """Holds litellm's arguments to the gateway's policy."""
    if provider := kwargs.get("custom_llm_provider"):
        check_model_name(f"{provider}/{model}")
    for name in ("model", "deployment_id"):
        check_model_name(str(kwargs.get(name, "")))
    sent = {name: value for name, value in kwargs.items() if not _ADDRESSING.fullmatch(str(name))}
    if reason := objection(sent):
        raise InputError(f"agent: model_kwargs, in the settings or in the YAML config, are refused: {reason}")
