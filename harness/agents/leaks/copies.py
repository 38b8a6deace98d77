"""How to recognise other versions of the project's code: installed, built, vendored, renamed or compiled."""

import re
from collections.abc import Collection
from functools import cached_property
from pathlib import PurePosixPath

from harness.agents.leaks.answer import GoldEdit, edits
from harness.agents.leaks.survey import fetch, importable
from harness.agents.shell import run
from harness.files import nul_split
from harness.sandbox.protocol import Sandbox
from harness.tasks.task import Task

_TRACKED = """cd "$1"; if [ -e .git ]; then git --git-dir=.git ls-tree -rz --name-only "$2"; fi"""
_VENDORED = re.compile(r"/_*(vendor(ed)?|extern(als?)?|third_?party)/")
_BYTECODE = re.compile(r"(.*?)(?:/__pycache__)?/([^./]+)(?:\.[^/]+)?\.py[co]", re.DOTALL)
_DEFINED = re.compile(r"^[ \t]*(?:async def|def|class) (\w+)|^(\w+) *=", re.MULTILINE)


class Originals:
    """The files that the fix and its tests change, as the agent will find them."""

    def __init__(self, sandbox: Sandbox, task: Task) -> None:
        self.workdir, self.base = task.workdir, task.base_commit or "HEAD"
        self.fix, self.tests = edits(task.patch), edits(task.test_patch)
        self.edits = self.fix + self.tests
        packages = {parts[0] for parts in (importable(edit.path) for edit in self.fix) if len(parts) > 1}
        self.projects = {task.repo.rpartition("/")[2], *packages} - {""}
        self.tracked = set(nul_split(run(sandbox, f"find the commit {self.base}", _TRACKED, self.workdir, self.base)))
        """The base commit's paths, relative to the working folder."""
        self.sources = fetch(sandbox, {f"{self.workdir}/{edit.path}" for edit in self.edits})
        """By their paths in the box."""

    def text(self, edit: GoldEdit) -> str:
        return self.sources.get(f"{self.workdir}/{edit.path}", b"").decode(errors="replace")

    @cached_property
    def marks(self) -> list[tuple[GoldEdit, set[str]]]:
        """Lines by which the fix's files are known under another name. A small new file may be all boilerplate."""
        whole = sum(len(edit.added) for edit in self.fix)
        distinctive = (edit for edit in self.fix if self.text(edit).strip() or len(edit.added) * 2 >= whole)
        marked = ((edit, edit.marks(self.text(edit))) for edit in distinctive)
        return [(edit, marks) for edit, marks in marked if len(marks) > 1]

    def marked_like(self, seen: Collection[str]) -> list[GoldEdit]:
        return [edit for edit, marks in self.marks if len(marks.intersection(seen)) * 2 >= len(marks)]

    def named_like(self, path: str) -> list[GoldEdit]:
        return [edit for edit in self.edits if path.rpartition("/")[2] == edit.path.rpartition("/")[2]]

    def later_version(self, path: str, content: bytes) -> GoldEdit | None:
        """The edit at whose place this file of the same name differs from the original."""
        text = content.decode(errors="replace")
        return next((edit for edit in self.named_like(path) if edit.shows_in(text, self.text(edit))), None)

    def fixed_version(self, content: bytes) -> GoldEdit | None:
        """The edit of the fix that this file holds, whatever its name."""
        text = content.decode(errors="replace")
        alike = self.marked_like(set(map(str.strip, text.split("\n"))))
        return next((edit for edit in alike if edit.is_carried_by(text, self.text(edit))), None)

    def compiled_version(self, path: str, content: bytes) -> GoldEdit | None:
        """The edit whose file this is the bytecode of, in any version: it is known only by the names in it."""
        for edit in self.named_like(source_of(path)):
            code = self.text(edit) or "\n".join(edit.new_lines)
            names = {(function or value).encode() for function, value in _DEFINED.findall(code)}
            if names and sum(name in content for name in names) * 2 > len(names):
                return edit
        return None


def source_of(bytecode: str) -> str:
    """The path of the source that was compiled to this one. Empty if it is not bytecode."""
    match = _BYTECODE.fullmatch(bytecode) if bytecode.endswith((".pyc", ".pyo")) else None
    return f"{match[1]}/{match[2]}.py" if match else ""


def is_stale(bytecode: bytes, source: bytes) -> bool:
    """Whether it was compiled from a source of another size. The header's field for that moved with Python 3.7."""
    size = len(source).to_bytes(4, "little")
    by_hash = bytecode[4:8] in (b"\1\0\0\0", b"\3\0\0\0")
    return not by_hash and size not in (bytecode[8:12], bytecode[12:16])


def is_vendored(path: str) -> bool:
    return bool(_VENDORED.search(path))


def package_of(copy: str, original: str) -> tuple[str, str] | None:
    """The top folder of the copy, and the folder of the repository that it stands for."""
    whole = PurePosixPath(original).parts
    for parts in (whole, importable(original)):
        if copy.endswith("/" + "/".join(parts)):
            below = len(parts) - 1
            return str(PurePosixPath(*PurePosixPath(copy).parts[: -below or None])), "/".join(whole[: -below or None])
    return None
