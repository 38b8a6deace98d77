"""What a task's own patch does to each file: the script restores those that exist and removes those that are new."""

from dataclasses import dataclass

from harness.tasks.patch import outside_hunks, touched_paths


@dataclass(frozen=True)
class Change:
    old: str | None
    """None for a new file."""
    new: str | None
    """None for a deleted file."""


def changes(patch: str) -> list[Change]:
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


def _change(header: list[bytes]) -> Change | None:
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
    return Change(
        old=None if says(b"new file mode ", b"--- /dev/null", b"copy from ") else path(b"rename from ") or new,
        new=None if says(b"deleted file mode ", b"+++ /dev/null") else new,
    )
