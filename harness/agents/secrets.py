"""Refuses what would carry a secret into a box or a stored night."""

import os
from collections.abc import Iterator
from contextlib import suppress

from pydantic import JsonValue

from harness.agents.archives import Unsearchable, contents
from harness.agents.settings import AgentSettings
from harness.errors import InputError
from harness.redaction import hide, known_secret_in, secret_in_code, secret_in_manual, secret_in_setting

_MANUALS = (".md", ".mdx", ".rst", ".txt", ".html", ".min.js")
_ADVICE = "No secret goes into a box. Keep a provider's key in the host's environment, and name it in api_key_env"


def refuse_secret_settings(settings: AgentSettings, section: str) -> None:
    if variable := getattr(settings, "api_key_env", None):
        hide(os.environ.get(variable, ""), f"the value of {variable}")
    for place, text in _texts(settings.model_dump(mode="json"), section):
        if secret := secret_in_setting(place.rpartition(".")[2], text):
            raise InputError(f"{place} holds {secret}, and settings are stored. {_ADVICE}")


def refuse_secret_file(name: str, content: bytes, *, may_hold_samples: bool = False) -> None:
    """Test data and other people's programs may hold keys that are made up or public."""
    with suppress(Unsearchable):  # such an archive stays on the host
        for path, data in contents(name, content):
            look = secret_in_manual if path.lower().endswith(_MANUALS) else secret_in_code
            if secret := known_secret_in(data) if may_hold_samples else look(data.decode(errors="replace")):
                raise InputError(f"{path} holds {secret}, and would be stored or reach the agent. Take it out")


def _texts(value: JsonValue, place: str) -> Iterator[tuple[str, str]]:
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
