"""Which requests would have the provider reach the network, or escape the meter, on the agent's behalf."""

import re
from typing import Any

# Tools that the client runs itself, and the search among their definitions. Any other is refused, known or not.
_CLIENT_TOOL = re.compile(
    r"function|custom|namespace|shell|local_shell|apply_patch|computer(_use_preview)?"
    r"|(bash|text_editor|memory|computer)_\d+|tool_search(_tool_\w+)?"
)
_PROVIDER_FEATURE = re.compile(
    r".*search.*|mcp_servers|container|plugins|data_sources|prompt|preset|background|models|fallbacks|extra_body"
    r"|api_base|base_url"
)
_CLIENT_DATA = {"input_schema", "parameters", "schema"}
_LINKS = {"image_url", "file_url", "video_url", "audio_url", "file_data"}


def objection(request: dict[str, Any]) -> str | None:
    """Why this request may not go to the provider."""
    for name, value in request.items():
        if _PROVIDER_FEATURE.fullmatch(name.lower()) and value not in (None, False, []):
            return f"`{name}` runs on the provider's side"
    pending: list[Any] = [request]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            for name, value in node.items():
                if reason := _objection_to_field(name.lower(), value):
                    return reason
                if name not in _CLIENT_DATA and not (name == "input" and node.get("type") == "tool_use"):
                    pending.append(value)
    return None


def _objection_to_field(name: str, value: Any) -> str | None:
    if name == "tools" and isinstance(value, list):
        for tool in value:
            if isinstance(tool, dict) and not _runs_in_the_box(tool):
                return f"the tool `{tool.get('type') or ', '.join(tool)}` runs on the provider's side"
    if name in _LINKS or (name == "source" and isinstance(value, dict)):
        link = value.get("url") if isinstance(value, dict) else value
        inline = not link or str(link).startswith("data:") or (name == "file_data" and ":" not in str(link))
        if not inline:
            return f"the provider would fetch the address in `{name}`; send the content itself"
    return None


def _runs_in_the_box(tool: dict[str, Any]) -> bool:
    kind = tool.get("type") or ("custom" if "input_schema" in tool else "")
    place = tool.get("environment")
    hosted = isinstance(place, dict) and place.get("type") != "local"
    return bool(_CLIENT_TOOL.fullmatch(str(kind))) and not hosted
