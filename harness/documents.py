"""Reads a user's JSON, YAML or TOML into a model, within limits of size and depth that later code can rely on."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
)

from harness.errors import InputError, first_problem
from harness.files import read_text

MAX_DOCUMENT_BYTES = 2**28
MAX_MARKUP_BYTES = 2**24
"""For YAML and TOML, whose parsers take seconds and much memory for each MiB."""
MAX_DEPTH = 100
MAX_REPEATED = 2**24
"""What all the aliases of a file may stand for, in characters. Each value counts for `_VALUE_SIZE` more."""
_VALUE_SIZE = 64
_SUFFIXES = (".json", ".yaml", ".yml", ".toml")
_MAX_DIGITS = 100
_TAG = "tag:yaml.org,2002:"
_TOO_DEEP = f"nested too deeply: the limit is {MAX_DEPTH} levels"
_TOO_LONG = "a number has too many digits"
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+{_KEY_PART}[ \t]*+){{{MAX_DEPTH}}}")

Model = TypeVar("Model", bound=BaseModel)


def beside_file(path: Path, info: ValidationInfo) -> Path:
    """The path, taken from the folder of the document that is being read."""
    return Path((info.context or {}).get("folder", "")) / path.expanduser()


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


ConfigPath = Annotated[Path, AfterValidator(beside_file)]
"""A relative path starts at the folder of the file that states it."""
Amount = Annotated[float, BeforeValidator(_not_boolean), Field(ge=0, allow_inf_nan=False)]
Share = Annotated[Amount, Field(le=1)]
Count = Annotated[int, BeforeValidator(_not_boolean), Field(ge=1)]


def read_document(path: Path, model: type[Model], max_bytes: int = MAX_DOCUMENT_BYTES) -> Model:
    """A JSON, YAML or TOML file, by its suffix, checked against the model."""
    fields = read_fields(path, max_bytes)
    try:
        with validating(path):
            return model.model_validate(fields, context={"folder": path.parent})
    except (OSError, RuntimeError) as error:
        raise InputError(f"{path}: a path in it cannot be used: {str(error)[:200]}") from error


@contextmanager
def validating(where: object) -> Iterator[None]:
    """Turns pydantic's error into an InputError whose message starts with `where`."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{where}: {first_problem(error)}") from error


def read_fields(path: Path, max_bytes: int, *, suffix: str = "", as_text: bool = False) -> dict[str, Any]:
    """The top-level keys and values of a JSON, YAML or TOML file, by its own suffix unless one is given.

    With `as_text`, YAML is read by `TextLoader`.
    """
    suffix = suffix or path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"{path}: expected a file whose name ends in one of {', '.join(_SUFFIXES)}")
    try:
        text = read_text(path, max_bytes if suffix == ".json" else min(max_bytes, MAX_MARKUP_BYTES))
        fields = _parse(text, suffix, as_text)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        problem = _TOO_DEEP if isinstance(error, RecursionError) else parse_problem(error)
        raise InputError(f"{path}: not valid {suffix[1:].upper()}: {' '.join(problem.split())}") from error
    except MemoryError as error:
        raise InputError(f"{path}: too large for the memory that this process may use") from error
    if not isinstance(fields, dict):
        raise InputError(f"{path}: expected keys with their values")
    return fields


def json_object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that raises ValueError for a repeated key, where json would keep the last."""
    fields = dict(members)
    if len(fields) < len(members):
        repeated = Counter(key for key, _ in members).most_common(1)[0][0]
        raise ValueError(f"the key {repeated[:200]!r} is given twice")
    return fields


def parse_problem(error: Exception) -> str:
    """A parser's message, without Python's advice to programmers."""
    return _TOO_LONG if "set_int_max_str_digits" in str(error) else str(error)


def _parse(text: str, suffix: str, as_text: bool) -> Any:
    if suffix == ".json":
        document = json.JSONDecoder(object_pairs_hook=json_object).decode(text)
    elif suffix == ".toml":
        # tomllib takes quadratic time and memory over a.a.a...
        if _DEEP_KEY.search(text):
            raise ValueError(_TOO_DEEP)
        document = tomllib.loads(text)
    else:
        return yaml.load(text, TextLoader if as_text else Loader)
    _check_limits(document, 0)
    return document


def _check_limits(value: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, int) and abs(value) >= 10**_MAX_DIGITS:
        raise ValueError(_TOO_LONG)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for member in value:
            _check_limits(member, depth + 1)


class _Extent(NamedTuple):
    """The size and depth of a YAML value, with its aliases written out."""

    size: int
    depth: int


class Loader(yaml.SafeLoader):
    """A safe loader whose faults are all YAML errors with a line.

    Aliases and merge keys cannot multiply a small file without bound, and a second `thresholds:` does not silently
    replace the first.
    """

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._extents: dict[yaml.Node, _Extent] = {}
        self._depth = 0
        self._repeated = 0

    def fetch_more_tokens(self) -> None:
        try:
            super().fetch_more_tokens()
        except (ValueError, OverflowError) as error:
            mark = self.get_mark()
            raise yaml.MarkedYAMLError(problem="an escape or a version is out of range", problem_mark=mark) from error

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if self._depth > MAX_DEPTH:
            raise _fault(_TOO_DEEP, event)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node
        if isinstance(event, yaml.AliasEvent):
            self._count_alias(node, event)
        else:
            _refuse_repeated_keys(node)
            self._extents[node] = self._measure(node)
        return node

    def _count_alias(self, node: yaml.Node, alias: yaml.AliasEvent) -> None:
        if node not in self._extents:
            raise _fault("an alias stands inside the value that it names", alias)
        if self._depth + self._extents[node].depth > MAX_DEPTH:
            raise _fault(f"nested too deeply through its aliases: the limit is {MAX_DEPTH} levels", alias)
        self._repeated += self._extents[node].size
        if self._repeated > MAX_REPEATED:
            limit = f"{MAX_REPEATED // _VALUE_SIZE:,} values or {MAX_REPEATED:,} characters"
            raise _fault(f"its aliases repeat more than the limit of {limit}", alias)

    def _measure(self, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            return _Extent(_VALUE_SIZE + len(node.value), 0)
        children = node.value
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
        size = sum(self._extents[child].size for child in children)
        depth = max((self._extents[child].depth for child in children), default=0)
        return _Extent(_VALUE_SIZE + size, depth + 1)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        # YAML reads 1:1:1:... in base 60, in quadratic time.
        if node.tag in (f"{_TAG}int", f"{_TAG}float") and len(node.value) > _MAX_DIGITS:
            raise _fault(f"a number has more than {_MAX_DIGITS} digits", node)
        try:
            return super().construct_object(node, deep)
        except (LookupError, AttributeError, ValueError) as error:
            raise _fault(f"not a valid {node.tag}", node) from error


class TextLoader(Loader):
    """Keeps numbers and dates as text: to YAML, version 3.10 is 3.1, and a commit may look like a number."""

    yaml_constructors = yaml.SafeLoader.yaml_constructors | {
        f"{_TAG}{kind}": yaml.SafeLoader.construct_yaml_str for kind in ("int", "float", "timestamp")
    }


def _refuse_repeated_keys(node: yaml.Node) -> None:
    if not isinstance(node, yaml.MappingNode):
        return
    seen = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise _fault(f"the key {key.value[:200]!r} is given twice", key)
            seen.add(key.value)


def _fault(problem: str, place: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)


def matching(pattern: str, what: str) -> AfterValidator:
    """A check of a whole text against the pattern, whose complaint is that the text is not `what`."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text[:80]!r} is not {what}")
        return text

    return AfterValidator(check)
