"""The list of a work tree's files, read in bounded memory however many there are."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from harness.agents.shell import OutputTooLarge

PAGE_BYTES = 32 * 2**20
MAX_PAGES = 32
MAX_NEW_BYTES = 24 * 2**20
"""Of the list of new files. One new folder, or one suffix in an old folder, may take a quarter of it."""

# No process in the box can set a file's ctime, so no edit hides from this list and no file need be read for it.
LIST = r"""cd "$1"
find . -ignore_readdir_race -name .git -prune -o \( -type f -o -type l \) -printf '%P\0%y %m %s %T@ %C@\0' |
  tail -c "+$2" | { head -c "$3"; cat > /dev/null; }"""

ListPage = Callable[[str, str], bytes]
"""Runs LIST with its last two arguments: the first byte, counted from 1, and how many."""


@dataclass
class Listing:
    files: dict[str, str] = field(default_factory=dict)
    """Each path's type, mode, size and times."""
    unlisted: int = 0
    """New files past the bound."""

    def size(self, path: str) -> int:
        """0 for a file that is not there."""
        fields = self.files.get(path, "").split()
        return int(fields[2]) if len(fields) > 2 and fields[2].isdecimal() and len(fields[2]) < 20 else 0

    def type_and_mode(self, path: str) -> list[str]:
        return self.files.get(path, "").split()[:2]

    def folders(self) -> set[str]:
        parents = {path.rpartition("/")[0] for path in self.files}
        return parents.union(*(map(str, PurePosixPath(parent).parents) for parent in parents))


def list_all(page: ListPage) -> Listing:
    return Listing(dict(_entries(page)))


def list_again(page: ListPage, before: Listing) -> Listing:
    now, old_folders, taken, room = Listing(), before.folders(), Counter[str](), MAX_NEW_BYTES
    for path, status in _entries(page):
        if path not in before.files:
            place, length = _place(path, old_folders), len(path) + len(status)
            if length > room or taken[place] + length > MAX_NEW_BYTES / 4:
                now.unlisted += 1
                continue
            taken[place] += length
            room -= length
        now.files[path] = status
    return now


def _entries(page: ListPage) -> Iterator[tuple[str, str]]:
    rest = b""
    for number in range(MAX_PAGES):
        data = page(str(number * PAGE_BYTES + 1), str(PAGE_BYTES))
        fields = (rest + data).split(b"\0")
        whole = (len(fields) - 1) // 2 * 2
        rest = b"\0".join(fields[whole:])
        for index in range(0, whole, 2):
            yield fields[index].decode(errors="surrogateescape"), fields[index + 1].decode(errors="replace")
        if len(data) < PAGE_BYTES:
            return
        if len(rest) > PAGE_BYTES:
            break
    raise OutputTooLarge(f"could not list the files: the list is longer than {MAX_PAGES * PAGE_BYTES:,} bytes")


def _place(path: str, old_folders: Collection[str]) -> str:
    """The outermost new folder that holds the file, or else its folder and suffix."""
    end = path.find("/")
    while end > 0:
        if path[:end] not in old_folders:
            return path[:end]
        end = path.find("/", end + 1)
    return f"{path.rpartition('/')[0]}/*{PurePosixPath(path).suffix}"
