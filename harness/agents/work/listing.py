"""Reads from an agent's box what may be longer than a command's output can be, such as the list of its files."""

from collections.abc import Callable, Iterator

from harness.agents.shell import OutputTooLarge

PAGE_BYTES = 32 * 2**20
MAX_PAGES = 32
PAGED = r"""tail -c "+$2" | { head -c "$3"; cat > /dev/null; }"""
"""Ends a pipeline, whose script is given a page's first byte (counted from 1) and its length."""
# No process in the box can set a file's ctime, so no edit hides from this list and no file need be read for it.
STATUS = r"-printf '%P\0%y %m %s %T@ %C@\0'"

Page = Callable[[str, str], bytes]


def pages(page: Page) -> Iterator[bytes]:
    for number in range(MAX_PAGES):
        data = page(str(number * PAGE_BYTES + 1), str(PAGE_BYTES))
        yield data
        if len(data) < PAGE_BYTES:
            return
    raise _too_long()


def listed(page: Page) -> Iterator[tuple[str, str]]:
    """Each path with its type, mode, size and times, from a `find` that prints STATUS."""
    rest = b""
    for data in pages(page):
        fields = (rest + data).split(b"\0")
        whole = (len(fields) - 1) // 2 * 2
        rest = b"\0".join(fields[whole:])
        for index in range(0, whole, 2):
            yield fields[index].decode(errors="surrogateescape"), fields[index + 1].decode(errors="replace")
        if len(rest) > PAGE_BYTES:
            raise _too_long()


def size_in(status: str) -> int:
    fields = status.split()
    return int(fields[2]) if len(fields) > 2 and fields[2].isdecimal() and len(fields[2]) < 20 else 0


def _too_long() -> OutputTooLarge:
    return OutputTooLarge(f"could not list or read the files: that takes more than {MAX_PAGES * PAGE_BYTES:,} bytes")
