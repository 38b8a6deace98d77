"""Values as a table keeps them: lists and mappings as JSON or as Python or numpy prints them, and null as NaN."""

import ast
import json
import math
import re
import warnings
from contextlib import suppress
from typing import Any

MAX_LITERAL_CHARACTERS = 2**20
"""Python's parser takes some hundred bytes for each character. A test list does not go through it."""

_QUOTED = r"""[uUrR]?(?:'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+")"""
_ITEM = rf"(?:{_QUOTED}|\.\.\.)"
_WITH_COMMAS = re.compile(rf"(?:{_ITEM}\s*+(?:,\s*+|\Z))*+")
_WITH_SPACES = re.compile(rf"(?:{_ITEM}(?:\s++|\Z))*+")


def is_missing(value: Any) -> bool:
    """pandas writes NaN for null."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def literal(value: Any) -> Any:
    """The value that a text spells. Any other value is itself."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value.strip() or "[]")
    if len(value) > MAX_LITERAL_CHARACTERS:
        raise ValueError(f"not JSON text, and past the limit of {MAX_LITERAL_CHARACTERS:,} for a Python literal")
    return _evaluated(value.strip())


def names_in(value: Any) -> Any:
    """A list of test names."""
    names = value
    if isinstance(value, str):
        try:
            names = json.loads(value.strip() or "[]")
        except (ValueError, RecursionError):
            names = _printed_list(value.strip())
    if not isinstance(names, list | tuple):
        raise ValueError(f"expected a list of test names, found {str(value)[:40]!r}")
    if not all(isinstance(name, str) for name in names):
        raise ValueError("a test name is not text")
    return names


def _printed_list(text: str) -> list[str]:
    """numpy prints ['a' 'b'], which Python's own parser would read as ['ab']."""
    inside = text[1:-1].strip()
    is_bracketed = text[0] + text[-1] in ("[]", "()")
    if not (is_bracketed and (_WITH_COMMAS.fullmatch(inside) or _WITH_SPACES.fullmatch(inside))):
        raise ValueError(f"neither JSON text nor a Python literal of a list of test names: {text[:40]!r}")
    items = re.findall(_ITEM, inside)
    if "..." in items:
        raise ValueError("`...` stands for tests that were left out when the list was printed. Save it as JSON")
    return [item[1:-1] if item[0] in "'\"" and "\\" not in item else _evaluated(item) for item in items]


def _evaluated(text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"neither JSON text nor a Python literal: {text[:40]!r}") from error
