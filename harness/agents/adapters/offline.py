"""Keeps litellm from contacting anyone but the model's provider, unless the user's environment asks for it."""

import importlib
import os
from typing import Any, NoReturn

_OFFLINE = "LITELLM_OFFLINE_MODE"
# For each table: the switch for the bundled copy, and the variable that names another source.
_TABLES = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "LITELLM_MODEL_COST_MAP_URL",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "LITELLM_ANTHROPIC_BETA_HEADERS_URL",
}
BUNDLED_TABLES = dict.fromkeys(_TABLES, "True")
"""The variables that keep a litellm in a box from fetching them."""
_TEMPLATES = "litellm.litellm_core_utils.prompt_templates.huggingface_template_handler"


class TemplateNeeded(BaseException):
    """litellm wants a chat template from the hub. It would swallow an Exception, and send a malformed prompt."""


def prefer_bundled_data() -> None:
    """Has litellm use the tables that ship with it. Call it before litellm is imported."""
    if _is_fetching_asked():
        return
    for switch, source in _TABLES.items():
        if not os.environ.get(switch) and not os.environ.get(source):
            os.environ[switch] = "True"
    # This covers what has no switch of its own, but it would also override a table that the user asked for.
    if all(os.environ.get(switch, "").lower() == "true" for switch in _TABLES):
        os.environ[_OFFLINE] = "true"


def stop_hub_lookups() -> None:
    """Keeps litellm from asking the Hugging Face hub about a model, as it does even in its offline mode."""
    if _is_fetching_asked():
        return
    litellm: Any = importlib.import_module("litellm")
    litellm.disable_hf_tokenizer_download = True
    # The size of the context, which it looks up with every price and which we never use.
    litellm.utils._get_max_position_embeddings = lambda model_name: None
    templates: Any = importlib.import_module(_TEMPLATES)
    # Older releases have the names with the underscore.
    for name in ("get_tokenizer_config", "_get_tokenizer_config", "get_chat_template_file", "_get_chat_template_file"):
        setattr(templates, name, _refuse_template)


def _refuse_template(hf_model_name: str) -> NoReturn:
    raise TemplateNeeded(
        f"agent.model: litellm would fetch the chat template of {hf_model_name} from the Hugging Face hub; "
        f"use a provider's chat API, or set {_OFFLINE}=false"
    )


def _is_fetching_asked() -> bool:
    return os.environ.get(_OFFLINE, "").lower() == "false"
