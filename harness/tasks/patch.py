"""Reads patches: the paths that they name, what becomes of each file, and the lines that they add and remove.

Git alone decides whether a patch applies, and a patch is untrusted. So this reads any bytes, in linear time, and
names every file that `git apply` or `patch -p1 --fuzz` would touch. Where they differ, it names a path too many.

unidiff reads the hunks: where each ends, and what its lines are. It is given one at a time, since it gives up a whole
patch at one wrong count. File headers are read here, since unidiff
- sees none in an indented diff or a context diff, both of which `patch` applies;
- leaves a quoted name escaped, and keeps the CR of a CRLF;
- ignores `rename` and `copy` lines, and splits `diff --git` at the wrong space if a name holds " b/";
- takes quadratic time over a long `diff --git` or `Binary files` line.
"""

import codecs
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise, takewhile
from typing import NamedTuple

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchSet

_HUNK = re.compile(rb"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
# `patch` also takes a diff that is indented, or quoted with X, or with "- " as mail forwards it.
# After `rename to `, a further space is part of the name.
_HEADER = re.compile(
    rb"[ \tX]*+(?:(diff --git |(?:- )*+---[ \t]|\+\+\+[ \t]|\*\*\*[ \t]|Index:)\s*"
    rb"|(rename|copy) (?:from|to|old|new) )(.+)"
)
_OTHER_KIND_OF_DIFF = re.compile(rb"[ \tX]*+(@@ -|\*{8}|(- )++--- )")
_QUOTED = re.compile(rb'"(?:[^"\\]|\\[0-3][0-7]{2}|\\[abfnrtv"\\])*+"')
_WORD = re.compile(_QUOTED.pattern + rb"|\S+")
_CR_OR_DATE = re.compile(rb"\r| \d{2,4}-\d\d-\d\d")
_CONTEXT_RANGE = re.compile(rb"\d+(,\d+)? (\*{4}|-{4})")
_RAW_BYTES = re.compile("([\udc80-\udcff]+)")


class Line(NamedTuple):
    """A line of a hunk."""

    mark: str
    """`+`, `-`, or a space for context."""
    text: str


@dataclass
class FileDiff:
    """The hunks that a patch has for one file."""

    hunks: list[list[Line]] = field(default_factory=list)
    new: bool = False
    """Whether the patch claims that the file is new. Only the image can tell for certain."""

    @property
    def added(self) -> list[bytes]:
        return [line.encode() for line in self.lines("+")]

    @property
    def removed(self) -> list[bytes]:
        return [line.encode() for line in self.lines("-")]

    def lines(self, marks: str) -> list[str]:
        return [line.text for hunk in self.hunks for line in hunk if line.mark in marks]


@dataclass(frozen=True)
class FileChange:
    """A file's path before and after a patch."""

    old: str | None
    """None for a new file."""
    new: str | None
    """None for a deleted file."""


def patch_bytes(text: str) -> bytes:
    """Python writes a byte that is not UTF-8 as U+DC80 to U+DCFF. Any other lone surrogate is kept as it is."""
    parts = enumerate(_RAW_BYTES.split(text))
    return b"".join(part.encode(errors="surrogateescape" if odd % 2 else "surrogatepass") for odd, part in parts)


def touched_paths(patch: bytes | str) -> list[str]:
    """Every path that a file header names, in order."""
    data = patch.encode(errors="surrogateescape") if isinstance(patch, str) else patch
    parts = list(_parts(data, metadata_only=True))
    lines = data.split(b"\n") if _hunks_are_in_doubt(data, parts) else parts
    return list(dict.fromkeys(path for line in lines if isinstance(line, bytes) for path in _paths_in(line)))


def changes(patch: str) -> list[FileChange]:
    """The files of a git diff or a plain unified diff, in order."""
    headers: list[list[bytes]] = []
    in_git_header = False
    for line in _parts(patch.encode(errors="surrogateescape"), metadata_only=True):
        if isinstance(line, Hunk):
            continue
        if line.startswith(b"diff --git "):
            headers.append([])
            in_git_header = True
        elif line.startswith(b"--- ") and not in_git_header:
            headers.append([])
        elif line.startswith(b"+++ "):
            in_git_header = False
        if headers:
            headers[-1].append(line)
    return list(filter(None, map(_change, headers)))


def file_diffs(patch: bytes) -> dict[str, FileDiff]:
    """The hunks of each of the `touched_paths`. A binary or a renamed file may have none."""
    files = {path: FileDiff() for path in touched_paths(patch)}
    current, after_dev_null = FileDiff(), False
    for part in _parts(patch):
        if isinstance(part, Hunk):
            current.hunks.append(_lines(part))
            continue
        paths = _paths_in(part)
        if paths and part.startswith((b"diff --git ", b"--- ", b"+++ ")):
            current = files[paths[0]]
            current.new |= after_dev_null
        elif part.startswith(b"new file mode "):
            current.new = True
        after_dev_null = part.startswith(b"--- /dev/null")
    for diff in files.values():
        diff.new &= not diff.lines("- ")
    return files


def lines_of(patch: bytes) -> Iterator[tuple[bytes, bool]]:
    """The lines, and whether each is a file's content, which may itself look like a header."""
    for part in _parts(patch):
        if isinstance(part, Hunk):
            yield from (((mark + text).encode(), True) for mark, text in _lines(part))
        else:
            yield part, False


def _parts(patch: bytes, *, metadata_only: bool = False) -> Iterator[Hunk | bytes]:
    """Each hunk, and each line outside the hunks, in order. With `metadata_only`, hunks are only measured."""
    for piece in re.split(rb"\n(?=@@ -)", patch):
        # A backslash starts "\ No newline at end of file", in the language of the diff's author.
        lines = [line for line in piece.split(b"\n") if not line.startswith(b"\\")]
        if counts := _HUNK.match(piece):
            hunk = _read_hunk(int(counts[1] or 1), int(counts[2] or 1), lines[1:], metadata_only)
            length = hunk.source_length + hunk.added
            if length:
                yield hunk
            del lines[: 1 + length]
        yield from lines


def _read_hunk(old: int, new: int, lines: list[bytes], metadata_only: bool) -> Hunk:
    """The hunk at the start of `lines`. If its counts are wrong, it ends before the first line that breaks them."""
    texts = [line.decode(errors="replace") + "\n" for line in lines]
    unread = iter([*texts, "the end"])
    try:
        return _OneHunk(old, new, unread, metadata_only)[0][0]
    except UnidiffParseError:
        # `patch` still applies some of these, such as one whose last blank lines were stripped.
        read = texts[: len(texts) - len(list(unread))]
        old, new = sum(text[0] != "+" for text in read), sum(text[0] != "-" for text in read)
        return _OneHunk(old, new, read, metadata_only)[0][0]


class _OneHunk(PatchSet):
    """A made-up file with one hunk of these counts. unidiff is given no line after the hunk's last."""

    def __init__(self, old: int, new: int, lines: Iterable[str], metadata_only: bool) -> None:
        header = ["--- file\n", "+++ file\n", f"@@ -1,{old} +1,{new} @@\n"]
        super().__init__(chain(header, takewhile(lambda _: not self[0], lines)), metadata_only=metadata_only)


def _lines(hunk: Hunk) -> list[Line]:
    return [Line(line.line_type, line.value.removesuffix("\n")) for line in hunk]


def _hunks_are_in_doubt(patch: bytes, parts: list[Hunk | bytes]) -> bool:
    """Whether `patch -p1` may find a file header among the lines that were read as a hunk.

    It skips an `@@` line that follows neither a header nor a hunk, and reads other kinds of diff by other rules.
    """
    for before, part in pairwise([b"", *parts]):
        if isinstance(part, bytes):
            if _OTHER_KIND_OF_DIFF.match(part):
                return True
        elif isinstance(before, bytes) and not before.startswith(b"+++ "):
            return True
    return bool(re.search(rb"\n\\.*\n@@ -", patch))


def _change(header: list[bytes]) -> FileChange | None:
    def path(*keywords: bytes) -> str | None:
        lines = (line for keyword in keywords for line in header if line.startswith(keyword))
        return next(chain.from_iterable(map(_paths_in, lines)), None)

    def says(*keywords: bytes) -> bool:
        return any(line.startswith(keywords) for line in header)

    new = path(b"rename to ", b"copy to ", b"+++ ", b"diff --git ", b"--- ")
    if new is None or not says(b"diff --git ", b"+++ "):
        return None
    old = path(b"rename from ") or new
    is_new = says(b"new file mode ", b"--- /dev/null", b"copy from ")
    is_deleted = says(b"deleted file mode ", b"+++ /dev/null")
    return FileChange(None if is_new else old, None if is_deleted else new)


def _paths_in(line: bytes) -> list[str]:
    """The paths that a line names, if it is a file header. Where git and `patch` read it differently, all of them."""
    header = _HEADER.match(line.partition(b"\0")[0].rstrip(b"\r"))
    if not header or _CONTEXT_RANGE.fullmatch(header[3]):
        return []
    keyword, is_move, rest = header.groups()
    if keyword == b"diff --git ":
        names = _git_names(rest)
    elif _QUOTED.match(rest):
        names = [_unquoted(rest)]
    elif is_move:
        names = [rest.split(b"\t")[0], rest.split(b"\r")[0]]
    else:
        names = _plain_names(rest)
    if not is_move:
        names = [_strip_prefix(name) for name in names if name != b"/dev/null"]
    paths = (posixpath.normpath(name.decode(errors="surrogateescape")) for name in names)
    return [path for path in paths if path != "."]


def _git_names(both: bytes) -> list[bytes]:
    """The names after `diff --git`. Where they differ and hold spaces, the rename lines that follow give them."""
    first, second = both[: len(both) // 2], both[len(both) // 2 + 1 :]
    names = [first] if _strip_prefix(first) == _strip_prefix(second) else []
    words = _WORD.findall(both)
    if len(words) == 2:
        names += words
    return [_unquoted(name) for name in names]


def _plain_names(rest: bytes) -> list[bytes]:
    """git reads to a tab, a CR or a date. `patch` reads to the spaces before a tab, or else to the first space."""
    name, tab, _ = rest.partition(b"\t")
    names = [name, name.rstrip()] if tab else [name.rstrip(), *name.split()[:1]]
    return [*names, _CR_OR_DATE.split(name)[0].rstrip()]


def _unquoted(name: bytes) -> bytes:
    quoted = _QUOTED.match(name)
    return codecs.escape_decode(quoted[0][1:-1])[0].partition(b"\0")[0] if quoted else name


def _strip_prefix(name: bytes) -> bytes:
    return name.split(b"/", 1)[-1].lstrip(b"/")


def inside_paths(patch: bytes | str) -> list[str]:
    """The paths of the patch that lie inside the work tree. No tool applies a patch to any other."""
    return [path for path in touched_paths(patch) if not path.startswith("/") and ".." not in path.split("/")]
