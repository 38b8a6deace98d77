"""SWE-smith: a row's `patch` puts a bug into the image's working code, and tests that were always there catch it."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Literal

from harness.documents import read_document
from harness.errors import InputError
from harness.files import bundled
from harness.tasks.bug import PlantedBug, reversed_patch
from harness.tasks.formats.facts import Data
from harness.tasks.formats.swebench.columns import Row
from harness.tasks.formats.swebench.commands import (
    PLAIN_SHELL,
    with_arguments,
    with_defaults,
    with_own_command,
    with_script,
)
from harness.tasks.formats.swebench.eval_script import CONDA
from harness.tasks.patch import touched_paths
from harness.tasks.records import is_missing

_OWNER = "swesmith/"
_IMAGES_COMMIT = "HEAD"
_UNITTEST_ID = re.compile(r"\w+ \(([\w.]+?)\.[A-Z_]\w*(?:\.\w+)?\)")
_TEST_PATH = re.compile(r"(?:^|[/_-])(?i:(?:unit)?test)|[a-z]Tests?\b")
_DOCTEST_ID = re.compile(r"(?:[^:]*/)?(?!test_)\w+(?<!_test)\.py::\w+(?:\.\w+)+")
_GO_ID = re.compile(r"((?:Test|Example|Fuzz)\w*)(?:/(?!.*::).*)?")


class _Profile(Data):
    """How some repositories are tested. images/smith-repos.toml explains the keys."""

    repos: frozenset[str]
    test: str
    parser: str
    conda: bool = True
    arguments: Literal["none", "files", "tests"] = "none"
    test_file: str = ""
    id_prefix: str = ""


class _SmithTable(Data):
    format_version: Literal[1]
    image: str
    profiles: tuple[_Profile, ...]


def recognises(row: Row, columns: Mapping[str, Any]) -> bool:
    """With a `test_patch` or a `planted_bug` beside its command, a row has been made an ordinary one."""
    is_converted = row.has_own_command and bool(row.test_patch or row.planted_bug)
    return row.repo.startswith(_OWNER) and not is_converted


def with_base_commit(columns: Mapping[str, Any]) -> Mapping[str, Any]:
    """Any set's columns, with the `base_commit` that a row of this set lacks."""
    given = {str(name).lower(): value for name, value in columns.items() if not is_missing(value)}
    if str(given.get("repo")).startswith(_OWNER) and "base_commit" not in given:
        return {**columns, "base_commit": _IMAGES_COMMIT}
    return columns


def completed(row: Row, columns: Mapping[str, Any], *, has_recipe: bool) -> Row:
    name = row.repo.removeprefix(_OWNER)
    profile = next((profile for profile in _table().profiles if name.lower() in profile.repos), None)
    bug = _bug(row, profile)
    try:
        fix = reversed_patch(bug.patch)
    except ValueError as error:
        raise InputError(f"patch, which in SWE-smith adds the bug, cannot be reversed: {error}") from error
    # Older rows name a commit of a branch that the image may not have, and an image with no namespace.
    image_name = row.image_name if "/" in row.image_name else ""
    changed = {"patch": fix, "planted_bug": bug, "base_commit": _IMAGES_COMMIT, "image_name": image_name}
    row = row.model_copy(update=changed)
    image = "" if has_recipe else _table().image.format(repo=name.lower().replace("__", "_1776_"))
    row = with_defaults(row, parser=profile.parser if profile else "", image=image, rule="smith")
    if row.test_command:
        return with_own_command(row)
    if row.eval_script or not profile:
        raise InputError(
            f"a SWE-smith row of {name[:100]}: only the commands of that set's Python and Go repositories are known, "
            "and an eval_script cannot stand for one. Add `test_command` and `log_parser` (or `junit_xml`) to the row"
        )
    return with_script(row, [_command(row, profile)], CONDA if profile.conda else [PLAIN_SHELL])


def _bug(row: Row, profile: _Profile | None) -> PlantedBug:
    changed = touched_paths(row.patch)
    if not changed:
        raise InputError("a SWE-smith row needs the `patch` that adds its bug")
    tests = [test for test in row.fail_to_pass if not _DOCTEST_ID.fullmatch(test)]
    files = [profile.test_file] if profile and profile.test_file else _files(tests)
    files = [file.removeprefix(profile.id_prefix if profile else "") for file in files]
    go_tests = {found[1] for found in map(_GO_ID.fullmatch, row.fail_to_pass) if found}
    hidden = tuple(file for file in files if file not in changed and _holds_only_tests(file))
    return PlantedBug(patch=row.patch, hidden_files=hidden, hidden_go_tests=tuple(sorted(go_tests)))


def _files(tests: Iterable[str]) -> list[str]:
    """The files that ids of the form `file::test` or `test (module.Class)` name."""
    files = set()
    for test in tests:
        if "::" in test:
            files.add(test.partition("::")[0])
        elif named := _UNITTEST_ID.fullmatch(test):
            files.add(named[1].replace(".", "/") + ".py")
    return sorted(files)


def _holds_only_tests(path: str) -> bool:
    """A doctest's id names a module of the product, without which the agent's copy would not run."""
    return bool(_TEST_PATH.search(path)) and ".." not in path.split("/") and not path.startswith("/")


def _command(row: Row, profile: _Profile) -> str:
    tests = (*row.fail_to_pass, *row.pass_to_pass)
    arguments = {"none": (), "files": _files(tests), "tests": tests}
    return with_arguments(profile.test, arguments[profile.arguments])


@cache
def _table() -> _SmithTable:
    return read_document(bundled("images") / "smith-repos.toml", _SmithTable)
