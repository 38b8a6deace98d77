"""What a judge is shown of a trial.

It gets the answer and the files that the agent wrote. The inputs, the agent's steps, pictures and what tools keep
are listed, and shown when it asks. Where there is too little room, lock files go first and short files last.
"""

import base64
import json
import os
import re
import tarfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from harness.files import printable
from harness.grading.verifiers.protocol import Answer
from harness.tasks.task import Task
from harness.tasks.text_diff import file_diff, is_text
from harness.tasks.verification.kinds import ByAssertions
from harness.tasks.verification.outputs import ROOT, ChangedFile, Outputs
from harness.uploads.archives import Unsearchable, contents

STEPS = "(the agent's steps)"
PDF = "application/pdf"
_MEDIA = {b"%PDF-": PDF, b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
_LOCK_FILE = re.compile(
    r"(^|/)(.*[.-]lock(\.json|\.ya?ml|\.hcl|file)?|npm-shrinkwrap\.json|go\.sum|.*\.min\.(js|css))$"
)
_MEANS_STEPS = re.compile(r"steps|transcript|trajectory|actions|tool calls", re.IGNORECASE)
_MOST_LISTED = 300


class Rank(IntEnum):
    """How much claim an exhibit has to the judge's room."""

    WORK = 1
    BULK = 2
    """Shown if there is room beside all the work."""
    ON_REQUEST = 3


class Attachment(NamedTuple):
    name: str
    media_type: str
    base64: str


@dataclass(eq=False)
class Exhibit:
    """A file, or the agent's steps."""

    name: str
    about: str
    rank: Rank
    content: bytes
    diff: Callable[[], bytes] | None = None
    """For a text file that the agent changed."""

    @cached_property
    def attachment(self) -> Attachment | None:
        kind = _media_type(self.content)
        if self.diff or not kind:
            return None
        return Attachment(self.name, kind, base64.b64encode(self.content).decode())

    @cached_property
    def text(self) -> str | None:
        """As the judge reads it. Of an archive, such as a wheel or a .docx, that is its members."""
        if self.diff:
            return self.diff().decode(errors="replace")
        if is_text(self.content):
            return self.content.decode(errors="replace")
        with suppress(Unsearchable):
            members = list(contents(self.name, self.content))
            if any(is_text(data) or name != self.name for name, data in members):
                return "".join(_member(name, data) for name, data in members)
        return None

    @property
    def can_be_shown(self) -> bool:
        return self.attachment is not None or self.text is not None

    @property
    def size(self) -> int:
        """In characters. A model takes a picture or a page for far less than its bytes."""
        return len(self.content) // 10 if self.attachment else len(self.text or "")


@dataclass(frozen=True)
class Case:
    """One question to a judge."""

    fields: dict[str, Any]
    shown: Collection[Exhibit]
    missing: list[Exhibit]
    """Not shown, though the check may well be about it: the agent's own text, and files that the check names."""

    @cached_property
    def text(self) -> str:
        return json.dumps(self.fields, ensure_ascii=False)

    @property
    def attachments(self) -> list[Attachment]:
        return [exhibit.attachment for exhibit in self.shown if exhibit.attachment]

    def less_room(self) -> int:
        """The room to try next, if this was too long for the judge."""
        whole = sum(exhibit.size for exhibit in self.shown)
        work = sum(exhibit.size for exhibit in self.shown if exhibit.rank is Rank.WORK)
        has_bulk = any(exhibit.rank is Rank.BULK for exhibit in self.shown)
        if has_bulk and work < whole:
            return work
        return whole * 2 // 3


class Material:
    """All that a judge can be shown of one trial."""

    def __init__(self, task: Task, answer: Answer) -> None:
        assert isinstance(task.verification, ByAssertions)
        self._task, self._entry, self._answer = task, task.verification.entry, answer
        self._outputs = answer.outputs or Outputs()
        self._changes = list(self._outputs.changes(task.inputs or {}))
        self._exhibits = list(self._all_exhibits())

    def case(self, check: str, needed: Collection[Exhibit], room: float, absent: Collection[str] = ()) -> Case:
        """The question, with the `needed` exhibits first and as many of the others as `room` characters hold.

        `absent` is what the judge asked for in vain.
        """
        named = [exhibit for exhibit in self._exhibits if _is_named(exhibit, check)]
        work = [exhibit for exhibit in self._exhibits if exhibit.rank is Rank.WORK and exhibit.can_be_shown]
        bulk = [exhibit for exhibit in self._exhibits if exhibit.rank is Rank.BULK]
        shown: dict[Exhibit, None] = {}
        # A model that reads no pictures refuses the whole question, so they wait until it asks.
        for group in (needed, work, [exhibit for exhibit in named if not exhibit.attachment], bulk):
            if group is bulk and any(exhibit not in shown for exhibit in work):
                break
            for exhibit in sorted(group, key=lambda exhibit: len(exhibit.content)):
                if exhibit not in shown and exhibit.can_be_shown and exhibit.size <= room:
                    shown[exhibit] = None
                    room -= exhibit.size
        missing = [exhibit for exhibit in dict.fromkeys([*named, *work]) if exhibit not in shown]
        fields = self._fields(check, shown) | ({"does_not_exist": list(absent)} if absent else {})
        return Case(fields, shown, missing)

    @property
    def pictures(self) -> list[Exhibit]:
        """Those that the agent made, PDFs among them."""
        made = {_name(change.path) for change in self._changes if change.new}
        made = {name for name in made if not self._outputs.tool_folder(name)}
        return [exhibit for exhibit in self._exhibits if exhibit.name in made and exhibit.attachment]

    def find(self, name: str) -> list[Exhibit]:
        """The exhibits that a judge means by a name: a path, the end of one, a folder or a pattern."""
        name = name.strip().removeprefix(f"{self._task.workdir}/").removeprefix("./").strip("/")
        exhibits = self._exhibits
        exact = [exhibit for exhibit in exhibits if exhibit.name == name or exhibit.name.startswith(f"{name}/")]
        alike = (
            exhibit for exhibit in exhibits if exhibit.name.endswith(f"/{name}") or fnmatchcase(exhibit.name, name)
        )
        steps = [exhibit for exhibit in exhibits if exhibit.name == STEPS and _MEANS_STEPS.search(name)]
        return exact or list(alike) or steps

    def _fields(self, check: str, shown: Collection[Exhibit]) -> dict[str, Any]:
        diffs = {exhibit.name: exhibit.text or "" for exhibit in shown if exhibit.diff}
        outline = [
            diffs.get(_name(change.path)) or self._heading(change)
            for change in self._changes
            if _name(change.path) in diffs or not self._outputs.tool_folder(change.path)
        ]
        return {
            "prompt": self._task.problem_statement,
            "expected_output": self._entry.expected_output,
            "check": check,
            "response": self._answer.response,
            "diff": "".join(outline),
            "empty_folders": self._empty_folders(),
            "skill_used": self._answer.skill_used,
            "more": {exhibit.name: exhibit.text for exhibit in shown if not (exhibit.diff or exhibit.attachment)},
            "not_shown": self._listing([exhibit for exhibit in self._exhibits if exhibit not in shown]),
        }

    def _heading(self, change: ChangedFile) -> str:
        """A change without its content."""
        return file_diff(*change, as_text=False).decode(errors="replace").replace("Binary files ", "Not shown: ")

    def _all_exhibits(self) -> Iterator[Exhibit]:
        for path, old, new in self._changes:
            content = new.content if new else b""
            is_readable = all(is_text(file.content) for file in (old, new) if file)
            rank = Rank.BULK if _LOCK_FILE.search(path) else Rank.WORK
            if self._outputs.tool_folder(path) or not new or _media_type(content):
                rank = Rank.ON_REQUEST
            if not new and old:
                yield Exhibit(_name(path), "an input that the agent deleted", rank, old.content)
            elif is_readable and old and old.content == content:
                yield Exhibit(_name(path), "an input whose mode the agent changed", Rank.ON_REQUEST, content)
            else:
                diff = partial(file_diff, path, old, new, context=None) if is_readable else None
                yield Exhibit(_name(path), "written by the agent", rank, content, diff)
        changed = {change.path for change in self._changes}
        for path, file in (self._task.inputs or {}).items():
            if path not in changed:
                yield Exhibit(_name(path), "an input, unchanged", Rank.ON_REQUEST, file.content)
        if self._answer.steps:
            steps = self._answer.steps.replace("\0", "").encode()
            yield Exhibit(STEPS, "what it ran, read and was told", Rank.ON_REQUEST, steps)

    def _empty_folders(self) -> list[str]:
        parents = {path.rpartition("/")[0] for path in (*self._outputs.entries, *self._kept_inputs())}
        folders = (path for path, entry in self._outputs.entries.items() if entry.kind == tarfile.DIRTYPE)
        empty = (path for path in folders if path != ROOT and path not in parents)
        return [_name(path) for path in empty if not self._outputs.tool_folder(f"{path}/")]

    def _kept_inputs(self) -> Iterable[str]:
        return (self._task.inputs or {}).keys() - set(self._outputs.removed)

    def _listing(self, exhibits: list[Exhibit]) -> dict[str, str]:
        """Each exhibit with what it is. A tool's folder is one entry, and so is any folder once the list is long."""
        depth = max((exhibit.name.count("/") for exhibit in exhibits), default=0) + 1
        while True:
            groups: dict[str, list[Exhibit]] = {}
            for exhibit in exhibits:
                *folders, name = (self._outputs.tool_folder(exhibit.name) or exhibit.name).split("/")
                kept = [*folders, name] if len(folders) < depth else [*folders[:depth], ""]
                groups.setdefault("/".join(kept) or "*", []).append(exhibit)
            if len(groups) <= _MOST_LISTED or not depth:
                return {name: _about(name, group) for name, group in groups.items()}
            depth -= 1


def _media_type(content: bytes) -> str | None:
    return next((kind for start, kind in _MEDIA.items() if content.startswith(start)), None)


def _about(name: str, group: list[Exhibit]) -> str:
    what = group[0].about if name == group[0].name else f"{len(group):,} files"
    return f"{what}, {sum(len(exhibit.content) for exhibit in group):,} bytes"


def _is_named(exhibit: Exhibit, check: str) -> bool:
    """Whether the check holds the file's name. One without a suffix may be any word."""
    name = PurePosixPath(exhibit.name).name
    return "." in name and name in check and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", check))


def _name(path: str) -> str:
    return printable(os.fsencode(path).decode(errors="backslashreplace"))


def _member(name: str, data: bytes) -> str:
    text = data.decode(errors="replace") if is_text(data) else f"(binary, {len(data):,} bytes)"
    return f"=== {_name(name)}\n{text}\n"
