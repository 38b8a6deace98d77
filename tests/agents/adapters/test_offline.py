import json
import os
import select
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from harness.agents.adapters.offline import prefer_bundled_data
from tests.model_server import KEY, SUBMIT, ModelServer, Say

# Each takes another road through litellm: prices, beta headers, a tokenizer on the hub, a model's config on the hub.
MODELS = ("openai/gpt-4o", "anthropic/claude-sonnet-4-5", "hosted_vllm/meta-llama/llama-3-8b", "huggingface/org/model")


def test_mini_contacts_its_provider_and_nobody_else(tmp_path):
    # An audit hook does not see native code. That obeys the proxy variables, so its calls would end here.
    with ModelServer(lambda call: Say("Done.", SUBMIT)) as server, socket.create_server(("127.0.0.1", 0)) as trap:
        proxy = f"http://127.0.0.1:{trap.getsockname()[1]}"
        env = {"HOME": str(tmp_path), "SCRIPTED": KEY, "HTTPS_PROXY": proxy, "HTTP_PROXY": proxy}
        env |= {"NO_PROXY": "127.0.0.1", "PATH": os.environ["PATH"]}
        urls = {model: server.url + ("" if "anthropic" in model else "/v1") for model in MODELS}
        urls["triton/org/model"] = f"{server.url}/generate"
        common = {"type": "mini-swe-agent", "api_key_env": "SCRIPTED", "retries": 0}
        agents = [common | {"model": model, "base_url": url} for model, url in urls.items()]
        port = server.url.rpartition(":")[2]
        command = [sys.executable, "-m", "tests.agents.adapters.watched_run", port, json.dumps(agents)]
        done = subprocess.run(command, env=env, cwd=Path(__file__).parents[3], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert select.select([trap], [], [], 0)[0] == []
    report = json.loads(done.stdout)  # so mini-swe-agent printed no banner
    assert report["tried"] == []
    *chats, template = report["endings"]
    assert [chat["text"] for chat in chats] == ["Done."] * len(MODELS)
    assert [bool(chat["cost"]) for chat in chats] == [True, True, False, False]
    assert template["text"].startswith("InputError: agent.model: litellm would fetch the chat template")


@pytest.mark.parametrize(
    "asked",
    [
        {"LITELLM_LOCAL_MODEL_COST_MAP": "False"},
        {"LITELLM_MODEL_COST_MAP_URL": "http://localhost/prices.json"},
        {"LITELLM_OFFLINE_MODE": "false"},
    ],
)
def test_a_user_can_ask_for_the_current_prices(asked):
    with patch.dict(os.environ, asked, clear=True):
        prefer_bundled_data()
        assert asked.items() <= os.environ.items()
        assert os.environ.get("LITELLM_LOCAL_MODEL_COST_MAP") != "True"
        assert os.environ.get("LITELLM_OFFLINE_MODE") != "true"


@pytest.mark.parametrize("value", ["", "1", "True"])
def test_only_false_turns_fetching_on(value):
    with patch.dict(os.environ, {"LITELLM_OFFLINE_MODE": value}, clear=True):
        prefer_bundled_data()
        assert os.environ["LITELLM_OFFLINE_MODE"] == "true"
