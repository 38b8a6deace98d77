"""A short document, written once and shown in a terminal or as Markdown. All of it is escaped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness.reports.text import markdown, markdown_table, one_line, terminal_table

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
