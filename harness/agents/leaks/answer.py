"""How to recognise a task's answer in a file."""

import json
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import re2

from harness.tasks.patch import Line, file_diffs, touched_paths
from harness.tasks.task import START_MARKER, Task

_FIRST_HUNK_HEADER = re.compile(r"^(--- .*\n\+\+\+ .*)\n(@@ -[\d,]+ \+[\d,]+ @@)", re.MULTILINE)
_BOILERPLATE = re.compile(r"(import|from \S+ import|use|using|package|#include|if __name__)\b")
_SHORTEST_LINE = 12
_LEAST_EVIDENCE = 24
_MOST_LINES = 200
_MOST_MARKS = 16
_LONGEST_LINE = 200


@dataclass(frozen=True)
class Hunk:
    """A stretch of a file before and after the edit, as stripped lines."""

    before: list[str]
    after: list[str]


@dataclass(frozen=True)
class GoldEdit:
    """What a patch does to one file."""

    path: str
    hunks: list[Hunk]
    first_header: str
    """The `@@ ... @@` of its first hunk."""

    @property
    def new_lines(self) -> set[str]:
        before = {line for hunk in self.hunks for line in hunk.before}
        return {line for hunk in self.hunks for line in hunk.after} - before

    @property
    def added(self) -> set[str]:
        return _distinctive(self.new_lines)

    def is_made_in(self, text: str) -> bool:
        """Whether the text has all of the edit, and nothing of what it replaces."""
        flat = _flat(_lines(text))
        replacing = [hunk for hunk in self.hunks if _flat(hunk.before) not in _flat(hunk.after)]
        gone = all(_flat(hunk.before) not in flat for hunk in replacing)
        return gone and bool(self.added) and all(_flat(hunk.after) in flat for hunk in self.hunks)

    def shows_in(self, copy: str, original: str) -> bool:
        """Whether `copy` is a version of this file that differs from `original` where the edit goes.

        A later release may have reworded the fix, so the edit's own lines need not be there.
        """
        old, new = _lines(original), _lines(copy)
        if not _distinctive(old):
            is_the_edit = bool(new) and new != old and any(hunk.after == new for hunk in self.hunks)
            return is_the_edit or _is_most_of(self.added, new)
        was, now = _flat(old), _flat(new)
        lost = any(_flat(hunk.before) in was and _flat(hunk.before) not in now for hunk in self.hunks)
        return self._is_version(old, new) and (lost or self._is_gained(old, new))

    def is_carried_by(self, copy: str, original: str) -> bool:
        """Whether `copy` is a version of this file with the edit itself, as a file of another name must be."""
        old, new = _lines(original), _lines(copy)
        return self._is_version(old, new) and self._is_gained(old, new)

    def marks(self, original: str) -> set[str]:
        """A few long lines of the edited file, by which its copies are found."""
        return _longest((_distinctive(_lines(original)) - self._replaced) | self.added, _MOST_MARKS)

    def _is_version(self, old: list[str], new: list[str]) -> bool:
        is_alike = len(_distinctive(old).intersection(new)) * 2 >= len(_distinctive(old) - self._replaced)
        return is_alike and bool((_distinctive(old) | self.added).intersection(new))

    def _is_gained(self, old: list[str], new: list[str]) -> bool:
        was, now = _flat(old), _flat(new)
        gained = any(_flat(hunk.after) in now and _flat(hunk.after) not in was for hunk in self.hunks)
        return gained or _is_most_of(self.added.difference(old), new)

    @property
    def _replaced(self) -> set[str]:
        return {line for hunk in self.hunks for line in hunk.before if line not in hunk.after}


def edits(patch: str) -> list[GoldEdit]:
    """The patch's edits, for each file in which it changes lines."""
    headers = {path: header for names, header in _FIRST_HUNK_HEADER.findall(patch) for path in touched_paths(names)}
    found = []
    for path, diff in file_diffs(patch.encode(errors="surrogateescape")).items():
        hunks = [Hunk(_side(lines, without="+"), _side(lines, without="-")) for lines in diff.hunks]
        if hunks:
            found.append(GoldEdit(path, hunks, headers.get(path, "")))
    return found


class Fingerprints:
    """Strings that give grading material away under any file name, in plain text or inside JSON.

    `however_short` is for a few files that a user wrote. Somewhere in a whole image, a short fix stands by chance.
    """

    def __init__(self, task: Task, *, however_short: bool = False) -> None:
        self._base_commit = task.base_commit
        self._least = _SHORTEST_LINE if however_short else _LEAST_EVIDENCE
        self._fix = edits(task.patch)
        self._patches = {"the gold patch": self._fix, "the task's tests": edits(task.test_patch)}
        self._tests = _longest(task.fail_to_pass)
        self._added = {
            name: _longest(_decoded(line for edit in files for line in edit.added if not _BOILERPLATE.match(line)))
            for name, files in self._patches.items()
        }
        headers = (_headers(edit) for files in self._patches.values() for edit in files)
        plain = self._tests.union(*self._added.values(), *headers, *map(_site, self._fix))
        plain |= {START_MARKER, "FAIL_TO_PASS", task.base_commit}
        self.spellings = {
            spelling: text for text in plain for spelling in (json.dumps(text)[1:-1], text) if _is_searchable(spelling)
        }

    def seen_in(self, content: bytes) -> set[str]:
        return self.spelled(found.decode(errors="surrogateescape") for found in set(self._pattern.findall(content)))

    def spelled(self, spellings: Iterable[str]) -> set[str]:
        return {self.spellings.get(spelling, spelling) for spelling in spellings}

    def identify(self, seen: Collection[str], ordinary: Collection[str] = ()) -> str | None:
        """What a file with the strings `seen` holds. Those that are `ordinary` are in the project already."""
        for name, files in self._patches.items():
            as_diff = any(_headers(edit).issubset(seen) for edit in files)
            if as_diff or _is_most_of(self._added[name].difference(ordinary), seen, self._least):
                return name
        for edit in self._fix:
            if f"+++ b/{edit.path}" in seen and (not _site(edit) or _site(edit).intersection(seen)):
                return "a patch of the lines that the fix changes"
        if START_MARKER in seen and self._base_commit in seen:
            return "the eval script"
        is_labelled = "FAIL_TO_PASS" in seen and self._tests.intersection(seen)
        return "the test lists" if is_labelled or _is_most_of(self._tests.difference(ordinary), seen) else None

    @cached_property
    def _pattern(self) -> Any:
        options = re2.Options()
        options.encoding, options.longest_match, options.max_mem = options.Encoding.LATIN1, True, 2**28
        return re2.compile(
            b"|".join(re2.escape(text.encode(errors="surrogateescape")) for text in self.spellings), options
        )


def _is_most_of(lines: set[str], seen: Iterable[str], least: int = _LEAST_EVIDENCE) -> bool:
    evidence = sum(map(len, lines.intersection(seen)))
    return evidence >= least and evidence * 2 >= sum(map(len, lines))


def _site(edit: GoldEdit) -> set[str]:
    """The old lines at the edit, which another author's patch for the task has too."""
    return _longest(_decoded(line for hunk in edit.hunks for line in hunk.before), _MOST_MARKS)


def _headers(edit: GoldEdit) -> set[str]:
    return {f"+++ b/{edit.path}", edit.first_header}


def _side(hunk: list[Line], without: str) -> list[str]:
    return _lines("\n".join(line.text for line in hunk if line.mark != without))


def _lines(text: str) -> list[str]:
    """The lines without indentation, line ends or blank lines, in which copies may differ."""
    return [line for line in map(str.strip, text.split("\n")) if line]


def _flat(lines: list[str]) -> str:
    return "".join(f"\n{line}" for line in lines) + "\n"


def _distinctive(lines: Iterable[str]) -> set[str]:
    return {line for line in lines if len(line) >= _SHORTEST_LINE}


def _decoded(lines: Iterable[str]) -> set[str]:
    """The distinctive lines, to be sought as bytes. One that was not UTF-8 is known by its longest part that was."""
    return _distinctive(max(line.split("\N{REPLACEMENT CHARACTER}"), key=len) for line in lines)


def _longest(lines: Iterable[str], most: int = _MOST_LINES) -> set[str]:
    return {line[:_LONGEST_LINE] for line in sorted(lines, key=lambda line: (-len(line), line))[:most]}


def _is_searchable(text: str) -> bool:
    return len(text) > 4 and "\n" not in text and "\0" not in text
