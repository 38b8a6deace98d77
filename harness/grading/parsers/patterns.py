"""Regular expressions for untrusted text. RE2 never backtracks, so its time is linear in the text."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import re2

_SPACES = r"\t-\r\x1c-\x1f\x85\pZ"  # as for str.strip; RE2's own are ASCII alone


def find(pattern: str, text: str) -> Iterator[list[str]]:
    """The groups of each match, empty where a group took no part. A match never spans two lines.

    Start a branch with `^.*`, never a bare `.*`: that would read the rest of the line again for each match in it.
    """
    for match in _compiled(pattern).finditer(_encoded(text)):
        yield [group.decode() for group in match.groups(b"")]


def occurs(pattern: str, text: str) -> bool:
    return _compiled(pattern).search(_encoded(text)) is not None


def first(pattern: str, text: str) -> list[str] | None:
    """The groups of the first match, or None. The pattern must have a group."""
    return next(find(pattern, text), None)


def find_lines(pattern: str, text: str) -> Iterator[list[str]]:
    """As `find`, for the lines that match as a whole once their outer white space is cut."""
    return find(f"^(?:{pattern})$", "\n".join(map(str.strip, text.split("\n"))))


def remove(pattern: str, text: str) -> str:
    """The pattern must have no groups."""
    return b"".join(_compiled(pattern).split(_encoded(text))).decode()


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


@cache
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.never_nl, options.log_errors = True, False
    pattern = pattern.replace(r"\s", f"[{_SPACES}]").replace(r"\S", f"[^{_SPACES}]")
    return re2.compile(f"(?m){pattern}".encode(), options)
