"""The lines that a patch adds to and removes from each file. Reads anything, in one pass."""

from dataclasses import dataclass, field
from typing import NamedTuple

from harness.tasks.patch import lines_of, touched_paths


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
