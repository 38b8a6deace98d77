"""Which changed files stay out of a patch: litter, what git ignores, and what does not fit.

Room is shared out so that a small fix survives whatever bulk lies around it.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from harness.agents.shell import run
from harness.files import nul_joined, nul_split
from harness.sandbox.protocol import Sandbox
from harness.tar import File, pack

_LITTER = """
__pycache__/ *.py[co] *.egg-info/ .eggs/ .tox/ .nox/ .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/
.coverage .coverage.* /htmlcov/ /build/lib/ /build/lib.*/ /build/temp.*/ /build/bdist.*/ /dist/*.whl /dist/*.tar.gz
/dist/*.egg pip-wheel-metadata/ node_modules/ *.o *.so *.class *.orig *.rej .*.sw[op] nohup.out
"""
# A virtual environment or a tool's cache, whatever its name.
_GENERATED_FOLDER = ("/pyvenv.cfg", "/CACHEDIR.TAG")

PRIVATE_GIT = """
workdir=$1; scratch=$(mktemp -d); mkdir "$scratch/tree"
private() { HOME=$scratch XDG_CONFIG_HOME=$scratch GIT_CONFIG_NOSYSTEM=1 git --git-dir="$scratch/git" "$@"; }
copy() { { tar -C "$workdir" -cf - --null --no-recursion -T - || [ $? = 1 ]; } | tar -xf - -C "$scratch/tree"; }
private init -q --template=; private config core.bare false; mkdir "$scratch/git/info"
"""
_IGNORED = r"""
tar -xf - -C "$scratch"
cd "$workdir"
copy < "$scratch/rules"
{ cat "$(git --git-dir=.git rev-parse --git-path info/exclude)" || true; printf '\n%s' "${@:2}"; } \
  > "$scratch/git/info/exclude"
cd "$scratch/tree"
private check-ignore --no-index -z --stdin < "$scratch/paths" || [ $? = 1 ]
"""

# Hexadecimal ids, and numbers.
_DIGITS = re.compile(r"[0-9a-f][0-9a-f-]{7,}|\d+")
_DEEPEST = 30
# Groups that set new folders apart from the files beside them. No name can look like these.
_NEW_FOLDERS, _THEIR_SUBFOLDERS = "/", "//"
# A new folder that does not fit is mostly output, so it keeps little more than any code in it.
_NEW_FOLDERS_SHARE = 0.1
_NAMED_IN_A_NOTE = 3


def ignored(
    fresh: Sandbox, workdir: str, paths: Collection[str], old_rules: Iterable[str], new_rules: Mapping[str, File]
) -> set[str]:
    """Those of `paths` that are litter, or that the `.gitignore` files cover. `old_rules` are read in `fresh`."""
    if not paths:
        return set()
    sent = {f"tree/{path}": File(file.content) for path, file in new_rules.items()}
    sent["rules"] = File(nul_joined(f"./{path}" for path in old_rules))
    sent["paths"] = File(nul_joined(f"./{path}" for path in paths))
    script = PRIVATE_GIT + _IGNORED
    found = run(fresh, "apply the ignore rules", script, workdir, *_LITTER.split(), stdin=pack(sent))
    return {path.removeprefix("./") for path in nul_split(found)}


def generated(paths: Iterable[str], untracked: Iterable[str]) -> set[str]:
    """Those of `paths` that lie in a folder which one of the `untracked` files marks as a tool's."""
    folders = {path.rpartition("/")[0] for path in untracked if path.endswith(_GENERATED_FOLDER)}
    return {path for path in paths if _lies_in(path, folders)} if folders else set()


def fitting(weights: Mapping[str, int], budget: int, old_folders: Collection[str]) -> set[str]:
    """Paths whose weights add up to `budget` at most. That is all of them, if they do.

    Each folder shares its budget evenly between its parts, and what a light part does not need goes to the others.
    """
    possible = {path: weight for path, weight in weights.items() if weight <= budget}
    if sum(possible.values()) <= budget:
        return set(possible)
    entries = [_Candidate(path, weight, _groups(path, old_folders)) for path, weight in possible.items()]
    return {entry.path for entry in _share(entries, budget, 0)}


def describe(sizes: Mapping[str, int]) -> str:
    """A note on the files that were left out."""
    largest = sorted(sizes, key=lambda path: (-sizes[path], path))[:_NAMED_IN_A_NOTE]
    names = ", ".join(repr(path[:200]) for path in largest)
    if len(sizes) > len(largest):
        names += f" and {len(sizes) - len(largest):,} more files"
    return f"too much for a patch, and left out of it: {names} ({sum(sizes.values()):,} bytes)"


def _lies_in(path: str, folders: Collection[str]) -> bool:
    while path:
        path = path.rpartition("/")[0]
        if path in folders:
            return True
    return False


class _Candidate(NamedTuple):
    path: str
    weight: int
    groups: tuple[str, ...]
    """From the widest to the narrowest: its folders, its suffix, its name's length, and its name without numbers."""


def _groups(path: str, old_folders: Collection[str]) -> tuple[str, ...]:
    *folders, name = path.split("/")
    groups: list[str] = []
    for depth, folder in enumerate(folders[:_DEEPEST], 1):
        if _NEW_FOLDERS in groups:
            groups.append(_THEIR_SUBFOLDERS)
        elif "/".join(folders[:depth]) not in old_folders:
            groups.append(_NEW_FOLDERS)
        groups.append(_DIGITS.sub("#", folder) + "/")
    suffix = _DIGITS.sub("#", PurePosixPath(name).suffix)
    # Random names share no pattern, but they are as long as one another.
    pattern = _DIGITS.sub("#", name)
    return (*groups, f"*{suffix}", str(len(pattern)), pattern)


def _share(entries: list[_Candidate], budget: float, depth: int) -> list[_Candidate]:
    if _weight(entries) <= budget:
        return entries
    if depth == len(entries[0].groups):
        return []
    if depth and entries[0].groups[depth - 1] == _NEW_FOLDERS:
        budget *= _NEW_FOLDERS_SHARE
    grouped = defaultdict(list)
    for entry in entries:
        grouped[entry.groups[depth]].append(entry)
    heaviest_first = sorted(grouped.values(), key=_weight, reverse=True)
    kept: list[_Candidate] = []
    while heaviest_first and _weight(heaviest_first[-1]) <= budget / len(heaviest_first):
        light = heaviest_first.pop()
        kept += light
        budget -= _weight(light)
    for heavy in heaviest_first:
        kept += _share(heavy, budget / len(heaviest_first), depth + 1)
    return kept


def _weight(entries: list[_Candidate]) -> int:
    return sum(entry.weight for entry in entries)
