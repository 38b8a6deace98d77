"""What the providers' APIs offer, sorted by where it runs. tests/agents/test_policy.py holds it against their SDKs."""

import re

CLIENT_TOOL = re.compile(
    r"function|custom|namespace|shell|local_shell|apply_patch|computer(_use(_preview)?)?|video_read"
    r"|(bash|text_editor|memory|computer|computer_toolset|browser_toolset|wait)_\d+"
    # These run at the provider, but see only the request and the time of day.
    r"|tool_search|tool_search_tool_(bm25|regex)(_\d+)?|tool_reference|clock"
)
"""The types of tool that pass. Any other is refused, known or not."""

TOOL_CHOICES = ("auto", "none", "any", "required", "tool", "allowed_tools")

PROVIDER_BLOCK = re.compile(
    r"(mcp|container|web|file_search|image_generation|advisor|multi_agent|program|skill)(_.*)?"
    r"|.*code_(execution|interpreter).*|fallback",
    re.DOTALL,
)
"""The types of block that start, approve or continue the work of a tool of the provider's."""

# The names of fields below are folded: in lower case, with no `_` or `-`.

PROVIDER_OPTION = re.compile(
    r"(?!disable).*(?<!re)(?<!beam)search.*|.*(deepresearch|webfetch|scraping|browsing|grounding|urlcontext).*"
    r"|(enable)?code(execution|interpreter)|googlemaps|retrieval|(builtin|server|hosted|enabled)tools"
    r"|mcpservers|plugins|connectors|datasources|compoundcustom|cachedcontent|models|.*fallback(s|dict)",
    re.DOTALL,  # or a long name with a line break in it takes quadratic time
)
"""Refused at any depth of the options, since each vendor nests its own in its own way."""

PROVIDER_FIELD = re.compile(
    r"container|conversation|background|multiagent|prompt|promptid|preset|vectorstoreids"
    # A proxy reads these as orders to call another model.
    r"|apibase|baseurl|customllmprovider|deploymentid|modellist|modelaliasmap|silentmodel|userconfig|litellmparams"
)
"""Refused at the top of a request. Deeper down, such words mean other things."""

OWN_DATA = {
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

OWN_DATA_OF_BLOCK = {
    "text": {"citations"},
    "output_text": {"annotations"},
    "tool_use": {"input"},
    "server_tool_use": {"input"},
    "tool_search_call": {"arguments"},
    "browser_state": {"tabs", "statechanges"},
}
"""The same by the type of a block, with the fields that only tell where some text came from."""
