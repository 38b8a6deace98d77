"""Find a parser by name, among ours and the user's.

A name is only ever a key in a table. The code behind it comes from the user's environment, never from a row.
"""

import inspect
import marshal
import os
import re
import runpy
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError
from harness.files import digest, read_text
from harness.grading.parsers.builtin import BUILT_IN
from harness.grading.parsers.outcome import Outcome, Parser, Results

ENVIRONMENT_VARIABLE = "HARNESS_PARSERS"
ENTRY_POINT_GROUP = "harness.parsers"
_PREFIX = "parse_log_"

# What a mistake in a user's code raises.
_MISTAKES = (
    *(ArithmeticError, AssertionError, AttributeError, ImportError, LookupError, NameError, OSError),
    *(RuntimeError, StopIteration, SyntaxError, SystemExit, TypeError, ValueError, re.error),
)

# A summary that counts zero tests is no evidence: Karma prints one when its browser never starts.
_COUNT = r"(?<!\d)0*+[1-9]\d*+"
_SUMMARIES = [
    rf"Executed {_COUNT} of \d",  # Karma
    rf"TOTAL: {_COUNT} (?:SUCCESS|FAILED)",  # Karma
    rf"{_COUNT} passing",  # Mocha
    rf"Tests:\s++{_COUNT}",  # Jest, PHPUnit
    rf"Test Suites:\s++(?:\d++ \w++, )*+{_COUNT} total",  # Jest
    rf"^# tests {_COUNT}",  # TAP
    rf"{_COUNT} specs?, \d++ failure",  # Jasmine
    r"': ok$",  # OpenLayers' rendering tests
]
_SUITE_RAN = re.compile("|".join(_SUMMARIES), re.MULTILINE)


class _Found(NamedTuple):
    parser: Parser
    fingerprint: str


_registered: dict[str, _Found] = {}
_loading = threading.RLock()


def get_parser(name: str) -> Parser:
    """`parse_log_django`, `django` and `Django` are one parser."""
    return _find(name).parser


def parser_fingerprint(name: str) -> str:
    """Empty for ours. For a user's, a hash of the file that defines it, so that stored verdicts follow an edit."""
    return _find(name).fingerprint


def register_parser(name: str, parser: Parser) -> None:
    """Add a parser to this process, or replace one."""
    _registered[_key(name)] = _adopt(name, parser)


def suite_ran(log: str) -> bool:
    """Whether a runner's summary shows that tests ran, for logs that name failures only."""
    return _SUITE_RAN.search(log) is not None


def _key(name: str) -> str:
    return name.strip().lower().removeprefix(_PREFIX)


def _find(name: str) -> _Found:
    key, users = _key(name), {}
    with _loading:
        for path in filter(None, os.environ.get(ENVIRONMENT_VARIABLE, "").split(os.pathsep)):
            users.update(_from_file(Path(path).expanduser().absolute()))
        users.update(_registered)
        if key in users:
            return users[key]
        if key in BUILT_IN:
            return _Found(BUILT_IN[key], "")
        if installed := _from_package(key):
            return installed
    known = {*users, *BUILT_IN, *(_key(point.name) for point in entry_points(group=ENTRY_POINT_GROUP))}
    raise InputError(
        f"unknown log parser {name[:100]!r}. Name one of: {', '.join(sorted(known))}. Or have the tests write JUnit "
        f"XML, or define {_PREFIX}<name>(log) in a Python file and set {ENVIRONMENT_VARIABLE} to its path "
        "(see docs/parsers.md)"
    )


@cache
def _from_file(path: Path) -> dict[str, _Found]:
    source, before = read_text(path), len(_registered)
    with _blame(f"{path} (from {ENVIRONMENT_VARIABLE})"):
        defined = runpy.run_path(str(path))
    found = {
        _key(name): _adopt(name, value, source)
        for name, value in defined.items()
        if name.lower().startswith(_PREFIX) and callable(value)
    }
    if not found and len(_registered) == before:
        raise InputError(f"{path} (from {ENVIRONMENT_VARIABLE}): defines no function named {_PREFIX}<name>")
    return found


@cache
def _from_package(key: str) -> _Found | None:
    for point in entry_points(group=ENTRY_POINT_GROUP):
        if _key(point.name) == key:
            with _blame(f"log parser {point.name!r} ({point.value})"):
                return _adopt(point.name, point.load())
    return None


def _adopt(name: str, parser: Parser, named_in: str = "") -> _Found:
    """A user's parser, made to fail with a message: a fault in it must not pass for a failed test."""

    def checked(log: str) -> Results:
        with _blame(f"log parser {name!r}"):
            results = parser(log)
            for test, outcome in results.items() if isinstance(results, Mapping) else results:
                if not isinstance(test, str):
                    raise TypeError(f"a test id must be a string, not {type(test).__name__}")
                yield test, Outcome(outcome.upper())

    return _Found(checked, digest(named_in, _source(parser)))


def _source(parser: object) -> bytes:
    function = getattr(parser, "func", parser)  # functools.partial
    code = getattr(function, "__code__", None) or getattr(
        inspect.getattr_static(function, "__call__"), "__code__", None
    )
    if code is None:
        return repr(parser).encode()
    path = Path(code.co_filename)
    return path.read_bytes() + code.co_qualname.encode() if path.is_file() else marshal.dumps(code)


@contextmanager
def _blame(what: str) -> Iterator[None]:
    try:
        yield
    except _MISTAKES as error:
        raise InputError(f"{what}: {type(error).__name__}: {error}") from error
