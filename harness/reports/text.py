"""Untrusted words, made fit to print."""

import re
from collections.abc import Iterable, Sequence

from harness.files import printable

# An underscore inside a word, as in django__django-11099, starts no emphasis.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<!\w)_+|_+(?!\w)")
# A forge turns these into mentions, references, emoji and links even when they are escaped.
_AUTOMATIC = re.compile(r"@(?=\w)|#(?=\d)|:(?=//|[a-z0-9_+-]+:(?!:))|\bwww(?=\.)", re.IGNORECASE)


def one_line(text: str, limit: int = 300) -> str:
    """For a terminal: no control characters, no line breaks, at most `limit` characters."""
    line = printable(" ".join(text.split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def markdown(text: str, limit: int = 300) -> str:
    """For a Markdown cell, or the middle of a line."""
    escaped = _MARKUP.sub(lambda match: "".join("\\" + mark for mark in match[0]), one_line(text, limit))
    return _AUTOMATIC.sub(lambda match: match[0] + "&#8203;", escaped)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Escapes every cell."""
    lines = [[markdown(cell) for cell in row] for row in (header, *rows)]
    lines.insert(1, ["---"] * len(header))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def terminal_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Aligned columns of plain text. Escapes every cell."""
    lines = [[one_line(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
