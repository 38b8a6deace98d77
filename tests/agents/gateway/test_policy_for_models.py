"""The policy as it applies to a model's name, and to mini-swe-agent's arguments for litellm."""

import json

import pytest

from harness.agents.adapters.registry import make_agent
from harness.agents.gateway.policy import check_model_name
from harness.errors import InputError
from harness.tasks.formats.demo import load_demo
from tests.agents.working import settings

SEARCHING = """gpt-4o-search-preview openai/gpt-5-search-api-2025-10-14 azure/eu/o3-deep-research sonar kyma/Sonar-Pro
    gemini/deep-research-max-preview-04-2026 aihubmix/gemini-3-flash-preview-search perplexity/preset/fast
    openrouter/perplexity/any empiriolabs/perplexity-sonar openrouter/openai/gpt-5:online x/y:online:nitro
    pplx-70b-online groq/compound groq/groq/compound-mini compound-beta jina-deepsearch-v1 openrouter/openrouter/fusion
    openrouter/@preset/mine openai/exa-research llama-3.3-70b:strip_thinking_response=true&enable_web_search=auto"""
CLOSED = """gpt-5 anthropic/claude-sonnet-4-5 research-lab/model deepinfra/NousResearch/Hermes-3-Llama-3.1-70B
    gpt-rosalind-research code-search-lab/model sonar-lab/model hosted_vllm/Search-R1 firesearch-ocr-v6
    alibaba/tongyi-deepresearch-30b-a3b perplexity-ai/r1-1776 Llama-3-Online-DPO-R1 exaone-4 compound-ai/model
    openrouter/qwen/qwen3-coder:free groq/openai/gpt-oss-120b llama-3.3-70b:enable_web_search=off"""


@pytest.fixture(scope="module")
def task():
    return load_demo().tasks[0]


@pytest.fixture
def make_mini(task, tmp_path, provider_env):
    def make(kwargs, in_yaml):
        fields = {"model_kwargs": kwargs}
        if in_yaml:
            config = {"agent": {"system_template": "s", "instance_template": "i"}, "model": fields}
            (tmp_path / "own.yaml").write_text(json.dumps(config))
            fields = {"config": "own.yaml"}
        return make_agent(settings(tmp_path, type="mini-swe-agent", model="openai/scripted", **fields), task)

    return make


@pytest.mark.parametrize("model", SEARCHING.split())
def test_a_name_that_searches_is_refused(model):
    with pytest.raises(InputError, match="can search the web"):
        check_model_name(model)


@pytest.mark.parametrize("model", CLOSED.split())
def test_a_name_that_only_looks_alike_passes(model):
    check_model_name(model)


@pytest.mark.parametrize(
    "fields",
    [
        {"type": "mini-swe-agent"},
        {"type": "command", "command": "true", "api": "openai"},
        {"type": "python", "path": "never_read.py"},
    ],
)
def test_the_settings_open_but_no_agent_is_made(fields, task):
    chosen = settings(model="perplexity/sonar", **fields)
    with pytest.raises(InputError, match="can search the web"):
        make_agent(chosen, task)


@pytest.mark.parametrize("in_yaml", [False, True])
@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"web_search_options": {}}, "`web_search_options`"),
        ({"tools": [{"googleSearch": {}}]}, "`googleSearch`"),
        ({"extra_body": {"plugins": [{"id": "web"}]}}, "`plugins`"),
        ({"extra_body": {"model": "gpt-5:online"}}, "a model of its own"),
        ({"fallbacks": ["perplexity/sonar"]}, "`fallbacks`"),
        ({"custom_llm_provider": "perplexity"}, "can search the web"),
        ({"model": "perplexity/sonar"}, "can search the web"),
        ({"deployment_id": "o3-deep-research"}, "can search the web"),
    ],
)
def test_model_kwargs_are_held_to_the_gateways_policy(make_mini, kwargs, message, in_yaml):
    with pytest.raises(InputError, match=message) as caught:
        make_mini(kwargs, in_yaml)
    assert "not a mini-swe-agent config" not in str(caught.value)


@pytest.mark.parametrize("in_yaml", [False, True])
def test_the_options_of_a_local_server_pass(make_mini, in_yaml):
    sampling = {"top_k": 20, "use_beam_search": True, "chat_template_kwargs": {"enable_thinking": False}}
    make_mini({"api_base": "http://localhost/v1", "custom_llm_provider": "openai", "extra_body": sampling}, in_yaml)


def test_addresses_in_headers_and_credentials_pass(make_mini):
    url = "http://localhost/"
    make_mini({"extra_headers": {"X-Target-Url": url}, "vertex_credentials": {"auth_uri": url}}, in_yaml=True)
