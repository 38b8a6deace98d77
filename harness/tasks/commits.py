"""A repository's commits, each split into a fix and its tests."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from git import Git, GitCommandError, Repo

from harness.errors import InfraError, InputError
from harness.redaction import without_password


@dataclass(frozen=True)
class Commit:
    sha: str
    parent: str | None
    message: str
    patch: str
    test_patch: str


def read_commits(source: str, revisions: Sequence[str], is_test: Callable[[str], bool]) -> Iterator[Commit]:
    """The commits, oldest first. A range follows first parents, so a merged branch is one change."""
    with ExitStack() as stack:
        folder = source
        if not Path(source).is_dir():
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            _clone(source, folder)
        git = Git(folder)
        git.update_environment(GIT_LITERAL_PATHSPECS="1")
        for sha in dict.fromkeys([sha for revision in revisions for sha in _listed(git, source, revision)]):
            parents, _, message = git.show("-s", "--no-show-signature", "--format=%P%n%B", sha).partition("\n")
            parent = next(iter(parents.split()), None)
            paths = git.diff_tree("-r", "-z", "--name-only", parent, sha).split("\0")[:-1] if parent else []
            fix = _diff(git, parent, sha, [path for path in paths if not is_test(path)])
            tests = _diff(git, parent, sha, [path for path in paths if is_test(path)])
            yield Commit(sha, parent, message.strip(), fix, tests)


def _clone(source: str, folder: str) -> None:
    if ":" not in source and not Path(source).exists():
        raise InputError(f"{source}: no such repository")
    try:
        Repo.clone_from(source, folder, bare=True, env={"GIT_TERMINAL_PROMPT": "0"}).close()
    except GitCommandError as error:
        raise InfraError(without_password(f"git could not copy {source}: {error.stderr.strip()}")) from None


def _listed(git: Git, source: str, revision: str) -> list[str]:
    walk = ("--first-parent", "--reverse") if ".." in revision else ("--no-walk",)
    try:
        found: list[str] = git.rev_list(*walk, "--end-of-options", revision, "--").split()
    except GitCommandError as error:
        cause = error.stderr.strip().removeprefix("stderr: ").strip("'").split("\n")[0]
        raise InputError(without_password(f"{source}: cannot read {revision}: {cause}")) from None
    if not found:
        raise InputError(f"{revision} holds no commit")
    return found


def _diff(git: Git, parent: str | None, sha: str, paths: list[str]) -> str:
    """The commit's patch for these paths, by plumbing, so that no setting of the user's changes it."""
    options = ("-r", "-p", "--binary", "--no-renames", parent, sha, "--")
    return str(git.diff_tree(*options, *paths, strip_newline_in_stdout=False)) if paths else ""
