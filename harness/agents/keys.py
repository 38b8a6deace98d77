"""Providers' keys: they are read from the host's environment, and kept out of stored settings."""

import os
from collections.abc import Iterator

from pydantic import JsonValue

from harness.agents.gateway.upstream import API_URLS, Api, Upstream
from harness.agents.gateway.usage import Price
from harness.agents.settings import AgentSettings
from harness.errors import InputError
from harness.redaction import hide, secret_in_setting

_ADVICE = "No secret goes into a box. Keep a provider's key in the host's environment, and name it in api_key_env"


def read_key(variable: str) -> str:
    """A provider's key from the environment. It is then blanked out of all that is printed or stored."""
    key = os.environ.get(variable, "").strip()
    if not key or not key.isprintable():
        raise InputError(f"agent: set the environment variable {variable} to the model provider's key")
    if not key.isascii():
        raise InputError(f"agent: the key in {variable} has a character that is not ASCII, such as a curly quote")
    hide(key, f"the value of {variable}")
    return key


def upstream_of(api: Api, model: str, base_url: str | None, api_key_env: str | None, price: Price | None) -> Upstream:
    """With the API's usual address and variable, where a config names none. Raises InputError if the key is not set."""
    key = read_key(api_key_env or f"{api.upper()}_API_KEY")
    return Upstream(api, base_url or API_URLS[api], model, key, price)


def refuse_secret_settings(settings: AgentSettings, section: str) -> None:
    if variable := getattr(settings, "api_key_env", None):
        hide(os.environ.get(variable, ""), f"the value of {variable}")
    for place, text in _texts(settings.model_dump(mode="json"), section):
        if secret := secret_in_setting(place.rpartition(".")[2], text):
            raise InputError(f"{place} holds {secret}, and settings are stored. {_ADVICE}")


def _texts(value: JsonValue, place: str) -> Iterator[tuple[str, str]]:
    """Every string in the value, with its place in the config."""
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield f"{place} (a name)", name
            yield from _texts(inner, f"{place}.{name}")
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner, place)
        # Such as ["--api-key", "..."], or a header and its value.
        yield place, " ".join(inner for inner in value if isinstance(inner, str))
