"""The gateway's policy, held against the request types of the installed SDKs."""

import functools
import re
from typing import Literal, get_args, get_origin

import pytest
from anthropic.types import message_create_params as messages
from anthropic.types.beta import message_create_params as beta_messages
from openai.types.beta import response_create_params as beta_responses
from openai.types.chat import completion_create_params as chat
from openai.types.responses import response_create_params as responses
from typing_extensions import get_type_hints, is_typeddict

from harness.agents.gateway.policy import objection

REQUESTS = (
    messages.MessageCreateParamsBase,
    beta_messages.MessageCreateParamsBase,
    responses.ResponseCreateParamsBase,
    beta_responses.ResponseCreateParamsBase,
    chat.CompletionCreateParamsBase,
)
LINK = "https://example.invalid/fix.diff"
FUNCTION = {"type": "function", "name": "f", "parameters": {}}
SEARCH = {"type": "web_search"}

# When an SDK gains a name, a test below fails. Read what it does, and add it here. Dates are left off.
TOOLS_PASSED = """apply_patch bash browser_toolset clock computer computer_toolset computer_use_preview custom function
    local_shell memory namespace shell text_editor tool_search tool_search_tool_bm25 tool_search_tool_regex wait"""
TOOLS_REFUSED = """advisor code_execution code_interpreter file_search image_generation mcp mcp_toolset
    programmatic_tool_calling video_read web_fetch web_search web_search_preview"""
FIELDS_PASSED = """access_programs audio background_options betas billing_policy cache_control compaction
    context_management diagnostics fallback_credit_token frequency_penalty function_call functions image include
    inference_geo input instructions logit_bias logprobs max_completion_tokens max_output_tokens max_tokens
    max_tool_calls messages metadata modalities model moderation n output_config parallel_tool_calls prediction
    presence_penalty previous_response_id prompt_cache_key prompt_cache_options prompt_cache_retention reasoning
    reasoning_effort response_format resumption safety_identifier seed server_timeout_minutes service_tier speed stop
    stop_sequences storage_routing store stream_options system temperature text thinking thread top_logprobs top_p
    truncation user user_profile_id verbosity workspace_id"""
FIELDS_REFUSED = """background container conversation fallbacks mcp_servers multi_agent prompt tool_choice tools
    web_search_options"""
BLOCKS_PASSED = """additional_tools agent_message apply_patch_call apply_patch_call_output browser_state clock_call
    clock_call_output compaction compaction_trigger computer_call computer_call_output configuration_update
    current_time_reminder custom_tool_call custom_tool_call_output document encrypted_content file function_call
    function_call_output image image_url input_audio input_file input_image input_text input_video_reference
    item_reference local_shell_call local_shell_call_output message output_text reasoning reasoning_deadline
    reasoning_text redacted_thinking refusal search_result shell_call shell_call_output text thinking tool_addition
    tool_reference tool_removal tool_result tool_search_call tool_search_output tool_search_tool_result
    tool_search_tool_result_error tool_search_tool_search_result tool_use video_metadata_call video_metadata_call_output
    video_read_call video_read_call_output"""
BLOCKS_REFUSED = """advisor_.* .*code_execution_.* code_interpreter_call container_upload fallback
    file_search_call image_generation_call mcp_.* multi_agent_call.* program program_output server_tool_use web_.*"""

hints = functools.cache(get_type_hints)


def shapes(annotation):
    if is_typeddict(annotation):
        return [annotation]
    return [shape for part in get_args(annotation) for shape in shapes(part)]


def literals(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [word for part in get_args(annotation) for word in literals(part)]


def types_under(*fields):
    """Each `type` that the SDKs allow in these fields, and in the same fields of what they hold."""
    seen, pending = set(), list(REQUESTS)
    while pending:
        found = {shape for field in fields for shape in shapes(hints(pending[-1]).get(field))}
        pending[-1:] = found - seen
        seen |= found
    return {word for shape in seen for word in literals(hints(shape).get("type"))}


def says(*blocks):
    return {"messages": [{"role": "user", "content": list(blocks)}]}


def item(kind, **fields):
    return {"input": [{"type": kind, **fields}]}


def everywhere(tool):
    """A request for each place where a tool can be defined or named."""
    addition = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}}
    return [
        {"tools": [tool]},
        {"tools": [{"type": "namespace", "tools": [tool]}]},
        {"tool_choice": tool},
        {"tool_choice": {"type": "allowed_tools", "tools": [tool]}},
        {"tool_choice": {"type": "allowed_tools", "allowed_tools": {"tools": [tool]}}},
        {"extra_body": {"tools": [tool]}},
        {"messages": [{"role": "system", "tools": [tool]}]},
        says(addition),
        says({"type": "compaction", "tool_changes": [addition]}),
        says({"type": "invented_next_year", "tool": tool}),
        item("additional_tools", tools=[tool]),
        item("tool_search_output", tools=[tool]),
        item("configuration_update", tools={"add": [{"definition": tool}]}),
        item("configuration_update", tools={"replace": [{"reference": tool}]}),
    ]


def test_each_tool_of_the_sdks_has_one_decision_wherever_it_stands():
    kinds = types_under("tools")
    assert len(kinds) > 30
    for kind in [*kinds, "invented_next_year"]:
        name = re.sub(r"_\d{4}_?\d\d_?\d\d$", "", kind)
        assert name in [*TOOLS_PASSED.split(), *TOOLS_REFUSED.split(), "invented_next_year"]
        passed = {objection(request) is None for request in everywhere({"type": kind})}
        assert passed == {name in TOOLS_PASSED.split()}, kind


def test_each_field_of_the_sdks_has_a_decision():
    fields = {field for request in REQUESTS for field in hints(request)}
    refused = {field for field in fields if objection({field: "something"})}
    assert refused == set(FIELDS_REFUSED.split())
    assert fields - refused <= set(FIELDS_PASSED.split())


def test_each_block_of_the_sdks_has_a_decision():
    kinds = types_under("messages", "input", "content")
    refused = {kind for kind in kinds if objection(item(kind))}
    assert refused == {kind for kind in kinds if re.fullmatch("|".join(BLOCKS_REFUSED.split()), kind)}
    assert kinds - refused <= set(BLOCKS_PASSED.split())
    assert len(refused) > 20


REFUSED = [
    # Shapes that a lenient server might read as tools.
    {"tools": SEARCH},
    {"tools": '[{"type": "web_search"}]'},
    {"tools": ["web_search"]},
    {"tools": [[SEARCH]]},
    {"tools": {"add": [SEARCH]}},
    {"tool_choice": "web_search"},
    {"tools": [FUNCTION | {"googleSearch": {}}]},
    {"tools": [{"input_schema": {}, "code_execution": {}}]},
    {"tools": [{"type": ["web_search"], "input_schema": {}}]},
    {"tools": [{"type": "mcp", "definition": FUNCTION}]},
    item("configuration_update", tools={"enable": [SEARCH]}),
    # Other spellings.
    {"tool\N{LATIN SMALL LETTER LONG S}": [SEARCH]},
    {"tools": [FUNCTION | {"Type": "web_search"}]},
    {"tools": [{"type": "shell", "Environment": {"type": "container_auto"}}]},
    {"tools": [{"type": "shell", "environment": "container_auto"}]},
    {"mcpServers": [{}]},
    says({"type": "image", "source": {"URL": LINK}}),
    # The names of the client's own data, in places where they are not that.
    {"type": "tool_use", "input": [{"type": "additional_tools", "tools": [SEARCH]}]},
    {"parameters": {"enable_search": True}},
    {"schema": {"tools": [SEARCH]}},
    {"request": {"metadata": {"tools": [SEARCH]}}},
    says({"type": "text", "input_schema": {"tools": [SEARCH]}}),
    # What is kept or run at the provider.
    says({"type": "tool_addition", "tool": {"type": "mcp_toolset_reference", "server_name": "s"}}),
    says({"type": "server_tool_use", "name": "web_fetch", "input": {}}),
    says({"type": "document", "source": {"type": "file", "file_id": "file_1"}}),
    item("shell_call", environment={"type": "container_reference"}),
    {"tools": [{"type": "video_read", "execution": "server"}]},
    {"multi_agent": {"enabled": True}},
    # Other vendors.
    {"venice_parameters": {"enable_web_search": "auto"}},
    {"compound_custom": {}},
    {"providerOptions": {"gateway": {"models": ["other"]}}},
    {"extra_body": {"model": "other"}},
    {"extra_body": {"extra_body": {"background": True}}},
    {"extra_body": "{}"},
    says({"type": "document_url", "document_url": LINK}),
    says({"type": "input_audio", "input_audio": {"data": LINK}}),
    says({"type": "video", "video": [LINK]}),
    says({"type": "file", "file": {"file_data": LINK}}),
]
SCHEMA = {"properties": {"tools": {"type": "string"}, "search": {}, "URL": {}, "file_id": {"type": "string"}}}
ARGUMENTS = {"url": LINK, "tools": "all", "Type": "web_search"}
ALLOWED = [
    {"tools": None, "tool_choice": "required", "multi_agent": {"enabled": False}},
    {"tools": [{"name": "f", "input_schema": SCHEMA, "input_examples": [ARGUMENTS]}]},
    {"tools": [FUNCTION | {"parameters": SCHEMA, "output_schema": SCHEMA}], "functions": [{"parameters": SCHEMA}]},
    {"tools": [{"type": "custom", "format": {"type": "grammar", "definition": "start: /.+/"}}]},
    {"tools": [{"type": "shell", "environment": {"type": "local", "skills": [{"name": "s", "path": "/s"}]}}]},
    {"tools": [{"type": "computer_use_preview", "environment": "linux"}]},
    {"tools": [{"type": "browser_toolset_20260801", "configs": {"type": {"enabled": False}}}]},
    {"tools": [{"type": "video_read", "execution": "client"}]},
    {"tool_choice": {"type": "tool", "name": "web_search"}},
    {"tool_choice": {"type": "function", "function": {"name": "web_search"}}},
    {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
    {"text": {"format": {"schema": SCHEMA}}, "output_config": {"format": {"schema": SCHEMA}}},
    {"output_format": {"type": "json_schema", "schema": SCHEMA}},
    {"context_management": {"edits": [{"type": "clear_tool_uses_20250919", "exclude_tools": ["web_search"]}]}},
    {"metadata": ARGUMENTS, "reasoning_effort": "low", "reasoningEffort": "low"},
    {"extra_body": {"use_beam_search": True, "top_k": 20, "guided_json": SCHEMA, "enable_search": False}},
    {"thread": {"type": "continue", "previous_message_id": "msg_1"}, "resumption": {"type": "enabled", "token": "t"}},
    says({"type": "tool_addition", "tool": {"type": "tool_reference", "name": "f"}}),
    says({"type": "server_tool_use", "name": "tool_search_tool_regex", "input": ARGUMENTS}),
    says({"type": "tool_result", "content": [{"type": "browser_state", "tabs": [{"url": LINK}]}]}),
    says({"type": "search_result", "source": LINK, "content": [{"type": "text", "text": "found"}]}),
    says({"type": "text", "citations": [{"type": "search_result_location", "search_result_index": 1}]}),
    says({"type": "document", "source": {"type": "text", "data": LINK}}),
    says({"type": "text", "text": LINK, "cache_control": {"type": "ephemeral", "ttl": "1h"}}),
    says({"type": "input_image", "image_url": "data:image/png;base64,AAAA"}),
    says({"type": "thinking", "thinking": LINK, "signature": "AAAA"}, {"type": "redacted_thinking", "data": "AAAA"}),
    says({"type": "input_file", "file_data": "AAAA", "file_id": None}),
    item("tool_search_call", arguments=ARGUMENTS),
    item("local_shell_call", action={"type": "exec", "env": ARGUMENTS}),
]


@pytest.mark.parametrize("request_", REFUSED, ids=str)
def test_refused(request_):
    assert objection(request_)


@pytest.mark.parametrize("request_", ALLOWED, ids=str)
def test_allowed(request_):
    assert objection(request_) is None


@pytest.mark.timeout(10)
def test_a_long_name_does_not_stall_the_gateway():
    assert objection({"search" * 200_000 + "\n": True})
    assert objection(item("code_execution" * 200_000 + "\n"))
