"""Which files a patch may touch. Git alone decides whether it applies, so this reads anything."""

import codecs
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_HUNK = re.compile(rb"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
# After `rename to `, a further space is part of the name.
_HEADER = re.compile(rb"(?:(diff --git|---|\+\+\+|\*\*\*|Index:)[ \t]+|(rename|copy) (?:from|to|old|new) )(.+)")
_QUOTED = re.compile(rb'"((?:[^"\\]|\\[0-3][0-7]{2}|\\[abfnrtv"\\])*+)"')
_CONTEXT_RANGE = re.compile(rb"\d+(,\d+)? (\*{4}|-{4})")


def touched_paths(patch: bytes | str) -> list[str]:
    """Every path named in a file header, in order, as `git apply` or `patch -p1` would read it."""
    data = patch.encode(errors="surrogateescape") if isinstance(patch, str) else patch
    paths: dict[str, None] = {}
    for line in outside_hunks(data):
        # `patch` also takes a diff that is indented, or quoted with X.
        if header := _HEADER.match(line.lstrip(b" \tX").rstrip(b"\r")):
            for name in _names(header[1] or header[2], header[3]):
                path = posixpath.normpath(name.decode(errors="surrogateescape"))
                if path != "." and "\0" not in path:
                    paths[path] = None
    return list(paths)


def outside_hunks(patch: bytes) -> Iterator[bytes]:
    return (line for line, is_content in lines_of(patch) if not is_content)


def lines_of(patch: bytes) -> Iterator[tuple[bytes, bool]]:
    """The lines, and whether each is a file's content, which may itself look like a header."""
    old = new = 0
    for line in patch.split(b"\n"):
        mark = line.rstrip(b"\r")[:1]
        in_old, in_new = mark in (b" ", b"", b"-"), mark in (b" ", b"", b"+")
        if (in_old or in_new) and old >= in_old and new >= in_new:
            old, new = old - in_old, new - in_new
            yield line, True
        elif hunk := _HUNK.match(line):
            old, new = int(hunk[1] or 1), int(hunk[2] or 1)
        elif mark != b"\\":
            old = new = 0
            yield line, False


def _names(keyword: bytes, rest: bytes) -> list[bytes]:
    if _CONTEXT_RANGE.fullmatch(rest):
        return []
    if quoted := _QUOTED.match(rest):
        names = [codecs.escape_decode(quoted[1])[0]]
    elif keyword == b"diff --git":
        # Unless both halves are the same path, rename lines follow and name them without ambiguity.
        first, second = rest[: len(rest) // 2], rest[len(rest) // 2 + 1 :]
        words = rest.split()
        names = [first] if _strip_prefix(first) == _strip_prefix(second) else words if len(words) == 2 else []
    elif b"\t" in rest or keyword.startswith((b"rename", b"copy")):
        names = [rest.split(b"\t")[0]]
    else:
        # With no tab, git reads to the end of the line and `patch` to the first space.
        names = [rest.rstrip(), *rest.split()[:1]]
    if keyword.startswith((b"rename", b"copy")):
        return names
    return [_strip_prefix(name) for name in names if name != b"/dev/null"]


def _strip_prefix(name: bytes) -> bytes:
    return name.split(b"/", 1)[-1].lstrip(b"/")


# JOINED What a task's own patch does to each file: the script restores those that exist and removes those that are new.


@dataclass(frozen=True)
class FileChange:
    old: str | None
    """None for a new file."""
    new: str | None
    """None for a deleted file."""


def changes(patch: str) -> list[FileChange]:
    """The files of a git diff or a plain unified diff, in order."""
    headers: list[list[bytes]] = []
    in_git_header = False
    for line in outside_hunks(patch.encode(errors="surrogateescape")):
        if line.startswith(b"diff --git ") or (line.startswith(b"--- ") and not in_git_header):
            headers.append([])
        in_git_header = line.startswith(b"diff --git ") or (in_git_header and not line.startswith(b"+++ "))
        if headers:
            headers[-1].append(line)
    return [change for header in headers if (change := _change(header))]


def _change(header: list[bytes]) -> FileChange | None:
    def path(*keywords: bytes) -> str | None:
        named = (
            paths[0] for word in keywords for line in header if line.startswith(word) and (paths := touched_paths(line))
        )
        return next(named, None)

    def says(*keywords: bytes) -> bool:
        return any(line.startswith(keywords) for line in header)

    new = path(b"rename to ", b"copy to ", b"+++ ", b"diff --git ", b"--- ")
    if new is None or not says(b"diff --git ", b"+++ "):
        return None
    return FileChange(
        old=None if says(b"new file mode ", b"--- /dev/null", b"copy from ") else path(b"rename from ") or new,
        new=None if says(b"deleted file mode ", b"+++ /dev/null") else new,
    )


# JOINED The lines that a patch adds to and removes from each file. Reads anything, in one pass.


class Line(NamedTuple):
    mark: str
    """`+`, `-`, or a space for context."""
    text: str


@dataclass
class FileDiff:
    hunks: list[list[Line]] = field(default_factory=list)
    new: bool = False
    """As the patch claims. Only the image can tell for certain."""

    @property
    def added(self) -> list[bytes]:
        return [line.encode() for line in self.lines("+")]

    @property
    def removed(self) -> list[bytes]:
        return [line.encode() for line in self.lines("-")]

    def lines(self, marks: str) -> list[str]:
        return [line.text for hunk in self.hunks for line in hunk if line.mark in marks]


def file_diffs(patch: bytes) -> dict[str, FileDiff]:
    """Every path that the patch names is a key, also one with no lines, such as a binary or renamed file."""
    files = {path: FileDiff() for path in touched_paths(patch)}
    current, is_new = FileDiff(), False
    hunk: list[Line] = []
    for line, is_content in lines_of(patch):
        if is_content:
            if not hunk:
                current.hunks.append(hunk)
            mark = line[:1].decode() if line.startswith((b"+", b"-")) else " "
            hunk.append(Line(mark, line[1:].decode(errors="replace")))
            continue
        hunk = []
        paths = touched_paths(line) if line.startswith((b"diff --git ", b"--- ", b"+++ ")) else []
        if paths:
            current = files.setdefault(paths[0], FileDiff())
            current.new |= is_new
        elif line.startswith(b"new file mode "):
            current.new = True
        is_new = line.startswith(b"--- /dev/null")
    for diff in files.values():
        diff.new &= not diff.lines("- ")
    return files
