"""The lines that a patch adds to and removes from each file. Reads anything, in one pass."""

from dataclasses import dataclass, field

from harness.tasks.patch import lines_of, touched_paths


@dataclass
class FileDiff:
    added: list[bytes] = field(default_factory=list)
    removed: list[bytes] = field(default_factory=list)
    new: bool = False


def file_diffs(patch: bytes) -> dict[str, FileDiff]:
    """Every path that the patch names is a key, also one with no lines, such as a binary or renamed file."""
    files = {path: FileDiff() for path in touched_paths(patch)}
    current, is_new = FileDiff(), False
    for line, is_content in lines_of(patch):
        if not is_content:
            if line.startswith((b"diff --git ", b"--- ", b"+++ ")) and (paths := touched_paths(line)):
                current = files.setdefault(paths[0], FileDiff())
                current.new |= is_new
            elif line.startswith(b"new file mode "):
                current.new = True
            is_new = line.startswith(b"--- /dev/null")
        elif line.startswith(b"-"):
            current.removed.append(line[1:])
        elif line.startswith(b"+"):
            current.added.append(line[1:])
    return files
