"""Takes the agent's patch from its box.

Nothing that the agent could alter is trusted: the list of files as it found them stays on the host, and their old
content and git itself come from a fresh container.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import PurePosixPath

from harness.agents.shell import BoxWrecked, OutputTooLarge, ScriptError, run, run_after_agent
from harness.agents.work.listing import PAGED, STATUS, Page, listed, size_in
from harness.agents.work.litter import PRIVATE_GIT, generated, ignored
from harness.agents.work.room import describe, fitting
from harness.files import nul_joined, nul_split
from harness.sandbox.protocol import Sandbox
from harness.sandbox.settings import Limits
from harness.tar import FORGED_ARCHIVE, File, pack, unpack

MAX_NEW_BYTES = 24 * 2**20
"""Of the list of new files. One new folder, or one suffix in an old folder, may take a quarter of it."""
NEW_FILES_BYTES = 10 * 2**20
"""What a patch may add to a repository in new files."""
LEAST_FILE_BYTES = 4096
"""What each of them counts as at least."""
_TAR_HEADER = 512
_GIT_FOLDER = re.compile(r"(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])", re.IGNORECASE)

_LIST = rf"""cd "$1"
find . -ignore_readdir_race -name .git -prune -o \( -type f -o -type l \) {STATUS} | {PAGED}"""
_READ = """cd "$1"; tar -cf - --null --no-recursion --ignore-failed-read -T - || [ $? = 1 ]"""
_TRACKED = """cd "$1"; if [ -e .git ]; then git --git-dir=.git ls-files -z --recurse-submodules; fi"""
_CHECKSUMS = """cd "$1"; xargs -0 sha256sum --"""
_DIFF = r"""
echo '* -text -filter -ident !eol !diff !working-tree-encoding' > "$scratch/git/info/attributes"
cd "$scratch"; tar -xf -
cd "$workdir"
while IFS= read -r -d '' path; do
  folder=./$path; while folder=${folder%/*}; [ "$folder" != . ]; do [ ! -L "$folder" ] || continue 2; done
  if [ -f "./$path" ] || [ -L "./$path" ]; then printf './%s\0' "$path"; fi
done < "$scratch/paths" | copy
cd "$scratch/tree"; private add -Af .; before=$(private write-tree); rm -f "$scratch/git/index"
mkdir -p "$scratch/after"; cd "$scratch/after"; private add -Af .
private diff --cached --binary --no-renames "$before"
"""


@dataclass
class Listing:
    """The files of a work tree."""

    files: dict[str, str] = field(default_factory=dict)
    """Each path's type, mode, size and times."""
    unlisted: int = 0
    """New files past the bound."""

    def size(self, path: str) -> int:
        """In bytes, and 0 for a file that is not there."""
        return size_in(self.files.get(path, ""))

    def type_and_mode(self, path: str) -> list[str]:
        return self.files.get(path, "").split()[:2]

    @cached_property
    def folders(self) -> set[str]:
        parents = {path.rpartition("/")[0] for path in self.files}
        return parents.union(*(map(str, PurePosixPath(parent).parents) for parent in parents))


class Snapshot:
    """A work tree as the agent finds it, against which its patch is taken.

    `fresh` starts another container of the box's image, and `notes` gains what a patch leaves out for its size.
    """

    def __init__(
        self, box: Sandbox, workdir: str, fresh: Callable[[], Sandbox], limits: Limits, notes: list[str]
    ) -> None:
        self.workdir, self.max_bytes = workdir, limits.output_mb * 2**20
        self.before = Listing(dict(listed(partial(run, box, "list the files", _LIST, workdir))))
        self._fresh, self.notes = fresh, notes

    def patch(self, box: Sandbox) -> bytes:
        # What the agent left running could change the tree as it is read, or hold all the memory.
        box.signal("kill -9 -1")
        try:
            return self._patch(box)
        except OutputTooLarge as error:
            raise BoxWrecked(str(error)) from error

    def _patch(self, box: Sandbox) -> bytes:
        now = _list_again(partial(run_after_agent, box, "list the files", _LIST, self.workdir), self.before)
        before = self.before.files
        changed = {path for path in before.keys() | now.files.keys() if before.get(path) != now.files.get(path)}
        changed = {path for path in changed if not _is_refused_by_git(path, now.files.get(path, ""))}
        if not changed:
            return b""
        with self._fresh() as fresh:
            change = _Change(self, box, fresh, now)
            wanted = changed - change.litter(changed)
            wanted -= change.only_touched(wanted)
            patch, kept = change.largest_patch(wanted)
        if left_out := wanted - kept:
            self._note(describe({path: now.size(path) or self.before.size(path) for path in left_out}))
        if now.unlisted:
            self._note(f"too many to list, and left out of the patch: {now.unlisted:,} new files")
        return patch

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


class _Change:
    """What an agent changed, worked out from its box and a fresh one."""

    def __init__(self, snapshot: Snapshot, box: Sandbox, fresh: Sandbox, now: Listing) -> None:
        self._snapshot, self._box, self._fresh = snapshot, box, fresh
        self._workdir, self._before, self._now = snapshot.workdir, snapshot.before, now

    def litter(self, changed: set[str]) -> set[str]:
        """The untracked files that stay out, whatever their size."""
        tracked = set(nul_split(run(self._fresh, "list the tracked files", _TRACKED, self._workdir)))
        of_tools = generated(changed - tracked, self._now.files.keys() - tracked)
        asked = changed - tracked - of_tools
        old_rules, rules = _rule_files(self._before), _rule_files(self._now)
        by_old_rules = ignored(self._fresh, self._workdir, asked, old_rules, {})
        if not changed & (old_rules | rules):
            return of_tools | by_old_rules
        written = self._read(self._few_enough(rules & changed))
        by_new_rules = ignored(self._fresh, self._workdir, asked, rules - changed, written)
        by_new_rules -= self._staged() - by_old_rules
        # What the image's build left under its own rules is not the agent's to bring in, or to delete.
        return of_tools | by_new_rules | (by_old_rules & self._before.files.keys())

    def only_touched(self, paths: set[str]) -> set[str]:
        """Files with new times and the same content. They are sought only if reading them would take much."""
        before, now = self._before, self._now
        alike = [
            path
            for path in sorted(paths & before.files.keys() & now.files.keys())
            if now.files[path].startswith("f")
            and now.type_and_mode(path) == before.type_and_mode(path)
            and now.size(path) == before.size(path)
        ]
        if sum(_TAR_HEADER + now.size(path) for path in alike) <= NEW_FILES_BYTES:
            return set()
        names = nul_joined(f"./{path}" for path in alike)
        old = run(self._fresh, "compare the files", _CHECKSUMS, self._workdir, stdin=names)
        new = run_after_agent(self._box, "compare the files", _CHECKSUMS, self._workdir, stdin=names)
        sums = zip(alike, old.split(b"\n"), new.split(b"\n"), strict=False)
        return {path for path, old_sum, new_sum in sums if old_sum == new_sum}

    def largest_patch(self, paths: set[str]) -> tuple[bytes, set[str]]:
        """The patch of as many of `paths` as can be carried, and which those are."""
        new = paths - self._before.files.keys()
        paths = (paths - new) | self._few_enough(new)
        weights = {path: _TAR_HEADER + self._now.size(path) for path in paths}
        budget = self._snapshot.max_bytes
        while True:
            paths = fitting(weights, budget, self._before.folders)
            with suppress(OutputTooLarge):
                return self._diff(paths), paths
            # A patch also holds what a file had before, and spells binary files out.
            weights = {path: _TAR_HEADER + self._now.size(path) + self._before.size(path) for path in paths}
            budget = min(budget, sum(weights.values())) * 2 // 3

    def _few_enough(self, paths: Collection[str]) -> set[str]:
        weights = {path: max(self._now.size(path), LEAST_FILE_BYTES) for path in paths}
        return fitting(weights, NEW_FILES_BYTES, self._before.folders)

    def _staged(self) -> set[str]:
        """What the agent has added to git, which its later rules do not take out again."""
        with suppress(ScriptError):
            return set(nul_split(run(self._box, "list the tracked files", _TRACKED, self._workdir)))
        return set()

    def _diff(self, paths: set[str]) -> bytes:
        if not paths:
            return b""
        files = self._read(paths & self._now.files.keys())
        sent = {"paths": File(nul_joined(sorted(paths)))} | {f"after/{path}": file for path, file in files.items()}
        return run(self._fresh, "make the patch", PRIVATE_GIT + _DIFF, self._workdir, stdin=pack(sent))

    def _read(self, paths: set[str]) -> dict[str, File]:
        if not paths:
            return {}
        names = nul_joined(f"./{path}" for path in sorted(paths))
        archive = run_after_agent(self._box, "read the changed files", _READ, self._workdir, stdin=names)
        try:
            return {path: file for path, file in unpack(archive).items() if path in paths}
        except FORGED_ARCHIVE as error:
            raise BoxWrecked(f"could not read the changed files: {error}") from error


def _list_again(page: Page, before: Listing) -> Listing:
    """The files after the agent, in bounded memory however many it made."""
    now, taken, room = Listing(), Counter[str](), MAX_NEW_BYTES
    for path, status in listed(page):
        if path not in before.files:
            place, length = _place(path, before.folders), len(path) + len(status)
            if length > room or taken[place] + length > MAX_NEW_BYTES / 4:
                now.unlisted += 1
                continue
            taken[place] += length
            room -= length
        now.files[path] = status
    return now


def _place(path: str, old_folders: Collection[str]) -> str:
    """The outermost new folder that holds the file, or else its folder and suffix."""
    end = path.find("/")
    while end > 0:
        if path[:end] not in old_folders:
            return path[:end]
        end = path.find("/", end + 1)
    return f"{path.rpartition('/')[0]}/*{PurePosixPath(path).suffix}"


def _is_refused_by_git(path: str, status: str) -> bool:
    return bool(_GIT_FOLDER.search(path)) or (status.startswith("l") and f"/{path}".lower().endswith("/.gitmodules"))


def _rule_files(listing: Listing) -> set[str]:
    files = listing.files.items()
    return {path for path, status in files if status.startswith("f") and f"/{path}".endswith("/.gitignore")}
