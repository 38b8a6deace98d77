"""Shares out the room in a patch, so that a small fix survives whatever bulk lies around it."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

# Hexadecimal ids, and numbers.
_DIGITS = re.compile(r"[0-9a-f][0-9a-f-]{7,}|\d+")
_DEEPEST = 30
# Groups that set new folders apart from the files beside them. No name can look like these.
_NEW_FOLDERS, _THEIR_SUBFOLDERS = "/", "//"
# A new folder that does not fit is mostly output, so it keeps little more than any code in it.
_NEW_FOLDERS_SHARE = 0.1
_NAMED_IN_A_NOTE = 3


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
