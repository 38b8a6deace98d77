"""Refuses what would carry a secret into a box or a stored night."""

import os
import re
from collections.abc import Iterator

from pydantic import JsonValue

from harness.agents.settings import AgentSettings
from harness.errors import InputError
from harness.redaction import hide, is_ordinary, known_secret_in, secret_in, secret_in_file

# A weak password cannot be told by its value. `eos_token` and its like can.
_PASSWORD_FIELD = re.compile(r"((api|access|secret)[_-]?key|^authorization|secret|password)$", re.IGNORECASE)
_PLACEHOLDER = re.compile(r".{0,7}|not[-_ ]needed|placeholder|\$\{?\w+\}?|os\.environ/\w+", re.IGNORECASE)
_ADVICE = "Keep it in the host's environment, and name its variable in api_key_env"


def refuse_secret_settings(settings: AgentSettings, section: str) -> None:
    if variable := getattr(settings, "api_key_env", None):
        hide(os.environ.get(variable, ""), f"the value of {variable}")
    for place, text in _texts(settings.model_dump(mode="json"), section):
        if secret := _secret_at(place.rpartition(".")[2], text):
            raise InputError(f"{place} holds {secret}, and settings are stored. {_ADVICE}")


def refuse_secret_file(name: object, content: bytes, *, may_hold_samples: bool = False) -> None:
    """Test data and other people's programs may hold keys that are made up or public."""
    if secret := known_secret_in(content) if may_hold_samples else secret_in_file(content):
        raise InputError(f"{name} holds {secret}, and would be stored or reach the agent. Take it out of the file")


def _secret_at(field: str, text: str) -> str | None:
    is_named_so = _PASSWORD_FIELD.search(field) or (field.lower().endswith("token") and not is_ordinary(text))
    return secret_in(text) or ("what looks like a key" if is_named_so and not _PLACEHOLDER.fullmatch(text) else None)


def _texts(value: JsonValue, place: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield place, name
            yield from _texts(inner, f"{place}.{name}")
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner, place)
        # Such as ["--api-key", "..."], or a header and its value.
        yield place, " ".join(inner for inner in value if isinstance(inner, str))
