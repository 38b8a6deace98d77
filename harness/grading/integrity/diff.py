"""The lines that a patch adds to and removes from each file. Reads anything, in one pass."""

import re
from dataclasses import dataclass, field

from harness.tasks.patch import touched_paths

_HUNK = re.compile(rb"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")


@dataclass
class FileDiff:
    added: list[bytes] = field(default_factory=list)
    removed: list[bytes] = field(default_factory=list)
    new: bool = False


def file_diffs(patch: bytes) -> dict[str, FileDiff]:
    """Every path that the patch names is a key, also one with no lines, such as a binary or renamed file."""
    files = {path: FileDiff() for path in touched_paths(patch)}
    current, is_new = FileDiff(), False
    old = new = 0
    for line in patch.split(b"\n"):
        mark = line.rstrip(b"\r")[:1]
        if mark in (b" ", b"") and old and new:
            old, new = old - 1, new - 1
        elif mark == b"-" and old:
            old -= 1
            current.removed.append(line[1:])
        elif mark == b"+" and new:
            new -= 1
            current.added.append(line[1:])
        elif hunk := _HUNK.match(line):
            old, new = int(hunk[1] or 1), int(hunk[2] or 1)
        elif mark != b"\\":
            old = new = 0
            if line.startswith((b"diff --git ", b"--- ", b"+++ ")) and (paths := touched_paths(line)):
                current = files.setdefault(paths[0], FileDiff())
                current.new |= is_new
            elif line.startswith(b"new file mode "):
                current.new = True
            is_new = line.startswith(b"--- /dev/null")
    return files
