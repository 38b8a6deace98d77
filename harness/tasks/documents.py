"""Settings in JSON, YAML or TOML, within limits that all later code can rely on."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from harness.errors import InputError
from harness.files import read_text
from harness.yaml_loader import MAX_DEPTH, Loader

MAX_MARKUP_BYTES = 2**24
"""For YAML and TOML, whose parsers take seconds and much memory for each MiB."""
_TOO_DEEP = f"nested too deeply: the limit is {MAX_DEPTH} levels"
_TOO_LONG = "a number has too many digits"
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+{_KEY_PART}[ \t]*+){{{MAX_DEPTH}}}")


def read_fields(path: Path, max_bytes: int) -> dict[str, Any]:
    """The file's suffix gives its format."""
    suffix = path.suffix.lower()
    if suffix not in _PARSERS:
        raise InputError(f"{path}: expected a file whose name ends in one of {', '.join(_PARSERS)}")
    text = read_text(path, max_bytes if suffix == ".json" else min(max_bytes, MAX_MARKUP_BYTES))
    try:
        fields = _PARSERS[suffix](text)
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path}: not valid {suffix[1:].upper()}: {' '.join(str(error).split())}") from error
    except MemoryError as error:
        raise InputError(f"{path}: too large for the memory that this process may use") from error
    if not isinstance(fields, dict):
        raise InputError(f"{path}: expected keys with their values")
    return fields


def parse_toml(text: str) -> Any:
    """Raises ValueError."""
    # tomllib takes quadratic time and memory over a.a.a...
    if _DEEP_KEY.search(text):
        raise ValueError(_TOO_DEEP)
    return _parse_within_limits(tomllib.loads, text)


def _parse_json(text: str) -> Any:
    return _parse_within_limits(json.JSONDecoder(object_pairs_hook=_json_object).decode, text)


def _json_object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(members)
    if len(fields) < len(members):
        repeated = Counter(key for key, _ in members).most_common(1)[0][0]
        raise ValueError(f"the key {repeated[:200]!r} is given twice")
    return fields


def _parse_within_limits(parse: Callable[[str], Any], text: str) -> Any:
    try:
        document = parse(text)
    except RecursionError as error:
        raise ValueError(_TOO_DEEP) from error
    except ValueError as error:
        raise ValueError(parse_problem(error)) from error
    _check_limits(document, 0)
    return document


def parse_problem(error: ValueError) -> str:
    """A parser's message, without Python's advice to programmers."""
    return _TOO_LONG if "set_int_max_str_digits" in str(error) else str(error)


def _check_limits(value: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, int) and abs(value) >= 10**100:
        raise ValueError(_TOO_LONG)
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            _check_limits(member, depth + 1)


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".json": _parse_json,
    ".yaml": lambda text: yaml.load(text, Loader),
    ".yml": lambda text: yaml.load(text, Loader),
    ".toml": parse_toml,
}
