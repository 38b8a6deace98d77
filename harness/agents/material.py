"""The grading material route: the fix, its tests, their lists and the eval script, as files in the image.

The task's answer is compared on the host, or reaches `grep` through a pipe. It is never written in the box.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from harness.agents import copies
from harness.agents.answer import Fingerprints, edits
from harness.agents.leaks import Leak, Route
from harness.agents.shell import joined, run, split
from harness.agents.survey import fetch, importable, survey
from harness.sandbox.protocol import Sandbox
from harness.tasks.task import Task

_SEARCH = r"""
IFS= read -r -d '' strings
search() { [ $# = 0 ] || grep -sIoHZF -f <(printf %s "$strings") -- "$@" < /dev/null || [ $? -le 2 ]; }
batch=()
while IFS= read -r -d '' path; do
  batch+=("$path")
  if [ ${#batch[@]} = 2000 ]; then search "${batch[@]}" | sort -u; batch=(); fi
done
search "${batch[@]}" | sort -u
"""
_SEARCH_BASE = """cd "$1"; [ ! -e .git ] || git --git-dir=.git grep -IohF -f - "$2" | sort -u || [ $? = 1 ]"""
_IN_SETUP_COMMIT = """cd "$1"; [ ! -e .git ] || git --git-dir=.git diff-tree -r -z --name-only "$2" HEAD"""
_ENVIRONMENT = "the image's environment variables"
_SITE = ("/site-packages", "/dist-packages")
_NEEDED = r"""
grep -qsiE "^Requires-Dist: $2([^-_.[:alnum:]][^;]*)?$" "$1"/*.dist-info/METADATA || exit 0
own=$(set +e; eval "$3" &> /dev/null; python -c 'import sys; print("\n".join(sys.path))' || true)
grep -qxF "$1" <<< "$own" || echo needed
"""
_REMOVE = r"""
while IFS= read -r -d '' path && IFS= read -r -d '' target; do
  rm -rf "$path"
  if [ -n "$target" ] && [ -e "$target" ]; then ln -s "$target" "$path"; fi
done
rm -rf /root/.cache/pip /home/*/.cache/pip
"""


@dataclass(frozen=True)
class Found:
    leak: Leak
    remedy: dict[str, str] = field(default_factory=dict)
    """Paths to remove, each with the target of a link to leave in its place, if any."""

    @property
    def places(self) -> list[str]:
        return [self.leak.where] if self.leak.tolerated else list(self.remedy)

    def removes(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{doomed}/") for doomed in self.remedy)


class Material:
    """What the image holds at the time this is made."""

    def __init__(self, sandbox: Sandbox, task: Task, activation: str) -> None:
        self._sandbox, self._activation = sandbox, activation
        self._workdir, self._base = task.workdir, task.base_commit or "HEAD"
        self._fingerprints = Fingerprints(task)
        fix, tests = edits(task.patch), edits(task.test_patch)
        self._patches = {"the gold patch": fix, "the test patch": tests}
        changed = [edit for edit in fix + tests if edit.hunks]
        packages = {parts[0] for edit in fix if len(parts := importable(edit.path)) > 1}
        self._projects = {task.repo.rpartition("/")[2], *packages} - {""}
        self.survey = survey(sandbox, self._workdir, self._base, [edit.path for edit in changed], self._projects)
        self._sources = fetch(sandbox, {f"{self._workdir}/{edit.path}" for edit in changed})
        texts = {edit.path: self._source(edit.path).decode(errors="replace") for edit in changed}
        self._originals = copies.Originals(changed, texts)
        self._found = self._find()

    def leaks(self) -> list[Leak]:
        return list(dict.fromkeys(found.leak for found in self._found))

    def remove(self) -> list[Leak]:
        """Returns what had to stay."""
        # Bytecode of the same size as its source can still be of another version, and Python makes it again.
        remedy = {path: "" for path in self.survey.files if path.startswith(self._workdir + "/") and _is_cached(path)}
        remedy |= {path: target for found in self._found for path, target in found.remedy.items()}
        run(self._sandbox, "remove grading material", _REMOVE, stdin=joined(x for pair in remedy.items() for x in pair))
        return list(dict.fromkeys(found.leak for found in self._found if not found.remedy))

    def _find(self) -> list[Found]:
        found = [*self._in_the_tree(), *self._copies(), *self._archives(), *self._bytecode()]
        covered = tuple(f"{path}/" for each in found for path in each.places)
        found += self._by_content([path for path in self.survey.files if not f"{path}/".startswith(covered)])
        if not any(path.startswith(self._workdir + "/") for each in found for path in each.remedy):
            return found
        setup = split(run(self._sandbox, "read the setup commit", _IN_SETUP_COMMIT, self._workdir, self._base))
        kept = [f"{self._workdir}/{path}" for path in setup]
        return [_committed(each) if any(map(each.removes, kept)) else each for each in found]

    def _in_the_tree(self) -> Iterator[Found]:
        texts = self._originals.texts
        for name, files in self._patches.items():
            if files and all(edit.is_made_in(texts.get(edit.path, "")) for edit in files):
                yield Found(Leak(Route.MATERIAL, self._workdir, f"{name} is already applied"))

    def _copies(self) -> Iterator[Found]:
        named = [path for path in self.survey.files if self._originals.named_like(path) and path not in self._sources]
        done: tuple[str, ...] = ()
        for path, content in fetch(self._sandbox, named).items():
            if not path.startswith(done) and (edit := self._originals.later_version(path, content)):
                found = self._copy(path, edit.path)
                done += tuple(f"{folder}/" for folder in found.places)
                yield found

    def _copy(self, path: str, original: str) -> Found:
        """The whole copy goes: one missing file would point to the fix, and its neighbours may use it."""
        top, stands_for = copies.package_of(path, original) or (path, "")
        if any(f"{self._workdir}/{own}".startswith(f"{top}/") for own in self.survey.tracked):
            top = path
        root, _, name = top.rpartition("/")
        installed = root.endswith(_SITE)
        needed = installed and run(
            self._sandbox, "ask who needs a copy", _NEEDED, root, re.escape(name), self._activation
        )
        if needed or copies.is_vendored(path):
            return Found(Leak(Route.MATERIAL, top, "another version of the code, which a tool needs", tolerated=True))
        # The tests may import the installed copy, so it gives way to the agent's own code.
        remedy = {top: f"{self._workdir}/{stands_for}" if installed and stands_for else ""}
        if top == path:
            cached = f"{root}/__pycache__"
            remedy |= {} if cached.startswith(f"{self._workdir}/") else {cached: ""}
        return Found(Leak(Route.MATERIAL, top, "another version of the code"), remedy | self._rest_of_checkout(root))

    def _rest_of_checkout(self, root: str) -> dict[str, str]:
        """If the folder is a checkout of the project, its change log and docs tell of the fix too."""
        names = {path.partition("/")[0] for path in self.survey.tracked}
        inside = (path.removeprefix(f"{root}/") for path in self.survey.files if path.startswith(f"{root}/"))
        shared = names.intersection(path.partition("/")[0] for path in inside if path in self.survey.tracked)
        if len(shared) * 2 <= len(names) or f"{self._workdir}/".startswith(f"{root}/"):
            return {}
        return {f"{root}/{name}": "" for name in names}

    def _archives(self) -> Iterator[Found]:
        for path in filter(copies.is_archive, self.survey.files):
            named = copies.is_named_after(path, self._projects)
            # These formats carry their project's name.
            if not named and path.endswith((".whl", ".egg", ".crate", ".conda")):
                continue
            content = fetch(self._sandbox, [path]).get(path, b"")
            holds = self._originals.packed_in(content)
            if holds:
                yield _removable(path, "an archive of another version of the code")
            elif holds is None and (named or re.match(rb"# v\d git bundle", content)):
                yield _removable(path, "an archive that may hold another version of the code")

    def _bytecode(self) -> Iterator[Found]:
        origins = {path: re.sub(r"/__pycache__(/[^./]+)\..+", r"\1.py", path) for path in self.survey.files}
        sources = {path: self._sources[py] for path, py in origins.items() if py != path and py in self._sources}
        for path, content in fetch(self._sandbox, sources).items():
            if copies.is_stale(content, sources[path]):
                yield _removable(path, "bytecode of another version of the code")

    def _by_content(self, paths: Collection[str]) -> list[Found]:
        spellings = self._fingerprints.spellings
        strings = joined(["\n".join(spellings)])
        output = run(self._sandbox, "search for grading material", _SEARCH, stdin=strings + joined(paths))
        seen = defaultdict(set)
        for path, spelling in re.findall("([^\0]+)\0(.*)\n", output.decode(errors="surrogateescape")):
            seen[path].add(spellings.get(spelling, spelling))
        environment = run(self._sandbox, "read the environment", "cat /proc/1/environ").decode(errors="replace")
        seen[_ENVIRONMENT] = {text for spelling, text in spellings.items() if spelling in environment}
        suspects = {path: strings for path, strings in seen.items() if self._fingerprints.identify(strings)}
        if not suspects:
            return []
        asked = "\n".join(set().union(*suspects.values())).encode(errors="surrogateescape")
        known = run(self._sandbox, "search the base commit", _SEARCH_BASE, self._workdir, self._base, stdin=asked)
        ordinary = known.decode(errors="surrogateescape").split("\n")
        named = ((path, self._fingerprints.identify(strings, ordinary)) for path, strings in suspects.items())
        return [self._holder(path, what) for path, what in named if what]

    def _holder(self, path: str, what: str) -> Found:
        if path == _ENVIRONMENT or path in self._sources:
            return Found(Leak(Route.MATERIAL, path, f"holds {what}"))
        if copies.is_vendored(path):
            return Found(Leak(Route.MATERIAL, path, f"holds lines of {what}, and a tool needs it", tolerated=True))
        return _removable(path, f"holds {what}")

    def _source(self, path: str) -> bytes:
        return self._sources.get(f"{self._workdir}/{path}", b"")


def _removable(path: str, what: str) -> Found:
    return Found(Leak(Route.MATERIAL, path, what), {path: ""})


def _committed(found: Found) -> Found:
    return Found(Leak(Route.MATERIAL, found.leak.where, f"{found.leak.what}, in the image's setup commit"))


def _is_cached(path: str) -> bool:
    return "/__pycache__/" in path
