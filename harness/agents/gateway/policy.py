"""Refuses requests and models with which the provider would reach the web, or escape the meter, for the agent.

tests/agents/gateway/test_policy.py holds the lists below against the providers' SDKs.
"""

import re
from collections.abc import Iterator
from typing import Any

from harness.errors import InputError

_CLIENT_TOOL = re.compile(
    r"function|custom|namespace|shell|local_shell|apply_patch|computer(_use(_preview)?)?|video_read"
    r"|(bash|text_editor|memory|computer|computer_toolset|browser_toolset|wait)_\d+"
    # These run at the provider, but see only the request and the time of day.
    r"|tool_search|tool_search_tool_(bm25|regex)(_\d+)?|tool_reference|clock"
)
"""The types of tool that pass. Any other is refused, known or not."""

_TOOL_CHOICES = ("auto", "none", "any", "required", "tool", "allowed_tools")

_PROVIDER_BLOCK = re.compile(
    r"(mcp|container|web|file_search|image_generation|advisor|multi_agent|program|skill)(_.*)?"
    r"|.*code_(execution|interpreter).*|fallback",
    re.DOTALL,
)
"""The types of block that start, approve or continue the work of a tool of the provider's."""

# The names of fields below are folded: in lower case, with no `_` or `-`.

_PROVIDER_OPTION = re.compile(
    r"(?!disable).*(?<!re)(?<!beam)search.*|.*(deepresearch|webfetch|scraping|browsing|grounding|urlcontext).*"
    r"|(enable)?code(execution|interpreter)|googlemaps|retrieval|(builtin|server|hosted|enabled)tools"
    r"|mcpservers|plugins|connectors|datasources|compoundcustom|cachedcontent|models|.*fallback(s|dict)",
    re.DOTALL,  # or a long name with a line break in it takes quadratic time
)
"""Refused at any depth of the options, since each vendor nests its own in its own way."""

_PROVIDER_FIELD = re.compile(
    r"container|conversation|background|multiagent|prompt|promptid|preset|vectorstoreids"
    # A proxy reads these as orders to call another model.
    r"|apibase|baseurl|customllmprovider|deploymentid|modellist|modelaliasmap|silentmodel|userconfig|litellmparams"
)
"""Refused at the top of a request. Deeper down, such words mean other things."""

_OWN_DATA = {
    "request": {"metadata", "clientmetadata", "guidedjson", "jsonschema", "responseschema"},
    "tool": {"inputschema", "parameters", "outputschema", "inputexamples"},
    "function": {"parameters", "arguments"},
    "functions": {"parameters"},
    "jsonschema": {"schema"},
    "responseformat": {"schema", "responseschema"},
    "format": {"schema"},
    "outputformat": {"schema"},
    "structuredoutputs": {"json"},
    "action": {"env"},
}
"""By where they stand, the fields whose keys are the client's to choose, and mean nothing to the provider."""

_OWN_DATA_OF_BLOCK = {
    "text": {"citations"},
    "output_text": {"annotations"},
    "tool_use": {"input"},
    "server_tool_use": {"input"},
    "tool_search_call": {"arguments"},
    "browser_state": {"tabs", "statechanges"},
}
"""The same by the type of a block, with the fields that only tell where some text came from."""


_CONVERSATION = ("messages", "input", "system", "instructions")
_TOOL_CHANGES = {"add", "remove", "replace"}
# Some servers read a key in any case, so `Type` beside `type` could show them another tool than it shows us.
_DECIDING_KEYS = ("type", "environment", "execution", "enabled")
_OFF: tuple[object, ...] = (None, False, [], "off")
_LINK_FIELD = re.compile(r".*ur[li]s?")
_MEDIA_FIELD = re.compile(r"(image|video|audio|file)s?|data")
_ADDRESS = re.compile(r"\s*[a-z][a-z0-9+.-]{0,30}://", re.IGNORECASE)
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


def objection(request: dict[str, Any]) -> str | None:
    """Why this request may not go to the provider."""
    return next(_in_request(request), None)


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


def _in_request(request: dict[str, Any]) -> Iterator[str]:
    for key, value in request.items():
        name = _folded(key)
        if _PROVIDER_FIELD.fullmatch(name) and _is_on(value):
            yield f"`{key}` runs on the provider's side"
        elif name == "extrabody" and value:
            yield from _in_extra_body(value)
    yield from _in_value(request, "request", in_conversation=False)


def _in_extra_body(body: Any) -> Iterator[str]:
    """Clients and proxies lay it over the request."""
    if not isinstance(body, dict):
        yield "`extra_body` must be an object"
    elif "model" in map(_folded, body):
        yield "`extra_body` names a model of its own"
    else:
        yield from _in_request(body)


def _in_value(value: Any, place: str, in_conversation: bool) -> Iterator[str]:
    """The objections to a value. `place` is the folded name of its field, or `request` or `tool`."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _in_value(item, place, in_conversation)
    elif isinstance(value, dict):
        own_data = _OWN_DATA.get(place, set())
        if in_conversation:
            yield from _in_block(value)
            own_data = own_data | _OWN_DATA_OF_BLOCK.get(_type(value), set())
        for key in value:
            if _folded(key) not in own_data:
                yield from _in_field(value, key, place, in_conversation)


def _in_field(parent: dict[str, Any], key: str, place: str, in_conversation: bool) -> Iterator[str]:
    name, value = _folded(key), parent[key]
    if name in _DECIDING_KEYS and key != name:
        yield f"`{key}` must be written `{name}`"
    elif _PROVIDER_OPTION.fullmatch(name) and _is_on(value):
        yield f"`{key}` runs on the provider's side"
    elif name in ("fileid", "fileids") and value:
        yield f"`{key}` names a file from outside the trial; send the content itself"
    elif _is_link(name, value, parent):
        yield f"the provider would fetch the address in `{key}`; send the content itself"
    elif name == "tools":
        yield from _in_tools(value, parent)
    elif name in ("tool", "definition") and isinstance(value, dict | list):
        yield from _in_tool(value)
    elif name == "toolchoice":
        yield from _in_choice(value)
    elif place == "request" and name == "extrabody":
        return  # It has been read as a request.
    else:
        in_conversation = in_conversation or (place == "request" and name in _CONVERSATION)
        # A field that happens to be called `request` is not the request.
        yield from _in_value(value, "" if name == "request" else name, in_conversation)


def _in_block(block: dict[str, Any]) -> Iterator[str]:
    kind = _type(block)
    is_tool_search = str(block.get("name")).startswith("tool_search_tool_")
    if _PROVIDER_BLOCK.fullmatch(kind.casefold()) or (kind == "server_tool_use" and not is_tool_search):
        yield f"a block of type `{kind}` belongs to a tool on the provider's side"


def _in_tools(tools: Any, parent: dict[str, Any]) -> Iterator[str]:
    if isinstance(tools, list):
        for tool in tools:
            yield from _in_tool(tool)
    elif _type(parent) == "configuration_update" and isinstance(tools, dict) and tools.keys() <= _TOOL_CHANGES:
        for changed in tools.values():
            yield from _in_tools(changed, {})
    elif tools is not None:
        yield "`tools` must be a list"


def _in_tool(tool: Any) -> Iterator[str]:
    if not isinstance(tool, dict):
        yield "a tool must be an object"
        return
    wrapped = [tool[key] for key in ("definition", "reference") if key in tool]
    if wrapped and tool.keys() <= {"type", "definition", "reference"} and _type(tool) in ("", "tool_definition"):
        for inner in wrapped:
            yield from _in_tool(inner)
    elif _runs_in_the_box(tool):
        yield from _in_value(tool, "tool", in_conversation=False)
    else:
        yield f"the tool `{tool.get('type') or ', '.join(map(str, tool))}` runs on the provider's side"


def _in_choice(choice: Any) -> Iterator[str]:
    if isinstance(choice, dict) and choice.get("type") in _TOOL_CHOICES:
        yield from _in_value(choice, "toolchoice", in_conversation=False)
    elif isinstance(choice, dict):
        yield from _in_tool(choice)
    elif choice is not None and choice not in _TOOL_CHOICES:
        yield f"`tool_choice` asks for `{choice}`, which is not known to run in the client"


def _runs_in_the_box(tool: dict[str, Any]) -> bool:
    kind, environment = tool.get("type"), tool.get("environment")
    if kind is None:
        return "input_schema" in tool and environment is None
    if kind == "video_read":
        return tool.get("execution") == "client"
    # A computer's environment is the name of its operating system.
    is_named_system = kind == "computer_use_preview" and isinstance(environment, str)
    is_local = environment is None or is_named_system or _type(environment) == "local"
    return is_local and bool(_CLIENT_TOOL.fullmatch(str(kind)))


def _is_link(name: str, value: Any, parent: dict[str, Any]) -> bool:
    if isinstance(value, list):
        return any(_is_link(name, item, parent) for item in value)
    if not isinstance(value, str) or not value or value.startswith("data:"):
        return False
    if name == "filedata":
        return ":" in value
    if _MEDIA_FIELD.fullmatch(name):
        # A plain text document may well begin with an address.
        is_text = name == "data" and _type(parent) == "text"
        return not is_text and bool(_ADDRESS.match(value))
    return bool(_LINK_FIELD.fullmatch(name))


def _is_on(value: Any) -> bool:
    return value not in _OFF and not (isinstance(value, dict) and value.get("enabled") is False)


def _type(value: Any) -> str:
    kind = value.get("type") if isinstance(value, dict) else None
    return kind if isinstance(kind, str) else ""


def _folded(key: object) -> str:
    """One spelling for `mcp_servers`, `mcpServers` and `MCP-Servers`. A key from YAML need not be a string."""
    return str(key).casefold().replace("_", "").replace("-", "")
