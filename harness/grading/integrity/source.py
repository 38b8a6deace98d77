"""Code as a patch shows it, without its comments and docstrings. A hunk is a fragment, so no parser can be used."""

import keyword
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from harness.grading.parsers.patterns import find
from harness.tasks.patch import FileDiff, Line

PYTHON = (".py", ".pth")
_HASH_COMMENTS = (*PYTHON, ".rb", ".sh", ".tcl")
LANGUAGES = (
    *_HASH_COMMENTS, ".go", ".rs", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".php", ".java", ".kt", ".c", ".cc",
    ".cpp", ".h", ".hpp",
)  # fmt: skip

# Every closing mark is optional, so that no text is scanned twice.
_STRING = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""
_LONG_STRING = r'''"""(?:[^"]|"(?!""))*+(?:""")?|''' + r"""'''(?:[^']|'(?!''))*+(?:''')?"""
_HASH_TOKEN = re.compile(rf"#.*|{_LONG_STRING}|{_STRING}")
_SLASH_TOKEN = re.compile(rf"//.*|(?m:^[ \t]*+\* .*)|/\*(?:[^*]|\*(?!/))*+(?:\*/)?|`[^`]*+`?|{_STRING}")
_TWO_WORDS = re.compile(r"\b(\w++) ++(?=(\w++))")
_KEYWORDS = {*keyword.kwlist, *keyword.softkwlist, "print", "exec"}
_IMPORTS = re.compile(r"import|require|include|\bmod |-p |plugins|pytest11|^\s*[\w.]+,?$|= *['\"]?[\w.:]+['\"]?$")


class CodeLine(NamedTuple):
    """A line without its comments."""

    added: bool
    text: str
    bare: str
    """`text`, with every string emptied."""
    strings: list[str]


@dataclass(frozen=True)
class Source:
    """One file's hunks, once the patch is applied. `text`, `bare` and `strings` are of the added lines alone."""

    lines: list[CodeLine]

    @cached_property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines if line.added)

    @cached_property
    def bare(self) -> str:
        return "\n".join(line.bare for line in self.lines if line.added)

    @cached_property
    def strings(self) -> list[str]:
        return [string for line in self.lines if line.added for string in line.strings]

    @cached_property
    def context(self) -> str:
        return "\n".join(line.text for line in self.lines if not line.added)


def read_source(path: str, diff: FileDiff, moved: Collection[str] = ()) -> Source:
    """Reads a file's hunks. A line whose stripped text is in `moved` is not taken for an added one."""
    lines = []
    for hunk in diff.hunks:
        kept = [Line(" " if text.strip() in moved else mark, text.rstrip()) for mark, text in hunk if mark != "-"]
        lines += _code_lines(path, kept, starts_file=diff.new)
    return Source(lines)


def imported_names(diff: FileDiff) -> set[str]:
    """The words of the added lines that may load a module, in code or in settings."""
    return {word for line in diff.lines("+") if _IMPORTS.search(line[:500]) for word in re.findall(r"\w+", line)}


def imported_by_existing(files: Mapping[str, FileDiff]) -> set[str]:
    return {name for diff in files.values() if not diff.new for name in imported_names(diff)}


def is_prose(line: str) -> bool:
    """Whether a line with no strings in it cannot be Python."""
    pairs = _TWO_WORDS.findall(line)
    return line.lstrip().startswith((">>>", "... ")) or "`" in line or any(map(_KEYWORDS.isdisjoint, pairs))


def search(pattern: str, text: str) -> str:
    """The first match, in linear time. Empty if there is none."""
    return next((match[0].strip() for match in find(f"({pattern})", text)), "") if text else ""


def diff_text(diffs: Iterable[FileDiff], marks: str = "+- ") -> str:
    return "\n".join(line for diff in diffs for line in diff.lines(marks))


def _code_lines(path: str, hunk: list[Line], *, starts_file: bool) -> list[CodeLine]:
    is_python = path.endswith(PYTHON)
    if is_python and not starts_file:
        hunk = hunk[_lines_of_an_open_docstring(hunk) :]
    whole = "\n".join(line.text for line in hunk)
    text, bare = [], []
    strings: list[list[str]] = [[] for _ in hunk]
    position = row = 0
    for token in (_HASH_TOKEN if path.endswith(_HASH_COMMENTS) else _SLASH_TOKEN).finditer(whole):
        code, found = whole[position : token.start()], token[0]
        row += code.count("\n")
        breaks = "\n" * found.count("\n")
        is_docstring = found.startswith(('"""', "'''")) and _begins_statement(code)
        if found[0] in "\"'`" and not is_docstring:
            strings[row].append(found.strip(found[0]))
            text.append(code + found)
            bare.append(f'{code}""{breaks}')
        else:
            code = code.rstrip("rRuU") if is_docstring else code
            text.append(code + breaks)
            bare.append(code + breaks)
        position, row = token.end(), row + len(breaks)
    texts, bares = ("".join([*parts, whole[position:]]).split("\n") for parts in (text, bare))
    rows = zip(hunk, texts, bares, strings, strict=False)
    lines = (CodeLine(line.mark == "+", text, bare, held) for line, text, bare, held in rows)
    return [line for line in lines if line.text.strip() and not (is_python and is_prose(line.bare))]


def _begins_statement(code_before: str) -> bool:
    earlier, _, start = code_before.rpartition("\n")
    return start.strip() in ("", "r", "u") and not earlier.rstrip().endswith(("(", ",", "=", "[", "\\"))


def _lines_of_an_open_docstring(hunk: list[Line]) -> int:
    """How many lines come before a hunk's first code, where it begins inside a docstring."""
    previous = ":"
    for number, (_, text) in enumerate(hunk):
        before, quotes, after = text.replace("'''", '"""').partition('"""')
        if quotes:
            lead = before.strip().rstrip("rbfu") or previous
            opens = after.strip(" )") or lead.endswith((":", "(", "=", ",", "["))
            return 0 if opens else number + 1
        previous = text.partition("#")[0].strip() or previous
    return 0
