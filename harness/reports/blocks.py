"""A short document, written once and shown in a terminal or as Markdown. All of it is escaped."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness.files import printable

# JOINED Untrusted words, made fit to print.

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


_LINE_LIMIT = 2000


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    terminal_rows: int | None = None
    """A terminal shows only so many, and counts the rest."""


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]


Block = str | Heading | Table | Bullets


def as_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_text, blocks))) + "\n"


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_markdown, blocks))) + "\n"


def shortened(header: Sequence[str], rows: Sequence[Sequence[str]], most: int | None) -> list[Block]:
    more = [f"And {len(rows) - most:,} more, which the JSON lists."] if most and len(rows) > most else []
    return [Table(header, rows[:most]), *more]


def _text(block: Block) -> str:
    match block:
        case Table(header, rows, most):
            if most and len(rows) > most:
                return f"{terminal_table(header, rows[:most])}\nAnd {len(rows) - most:,} more, which the JSON lists."
            return terminal_table(header, rows) if rows else ""
        case Bullets(lines):
            return "\n".join(f"- {one_line(line, _LINE_LIMIT)}" for line in lines)
        case Heading(text):
            return one_line(text, _LINE_LIMIT)
    return one_line(block, _LINE_LIMIT)


def _markdown(block: Block) -> str:
    match block:
        case Table(header, rows):
            return markdown_table(header, rows) if rows else ""
        case Bullets(lines):
            return "\n".join(f"- {_markdown(line)}" for line in lines)
        case Heading(text, level):
            return f"{'#' * level} {markdown(text, _LINE_LIMIT)}"
    line = markdown(block, _LINE_LIMIT)
    return "\\" + line if line.startswith(("#", "-", "+")) else line
