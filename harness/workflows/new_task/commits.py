"""A repository's commits, each split into a fix and its tests."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from git import Git, GitCommandError, Repo

from harness.errors import InfraError, InputError
from harness.redaction import without_password

_PLAIN = ("--no-show-signature", "--encoding=UTF-8")


@dataclass(frozen=True)
class Commit:
    sha: str
    parent: str | None
    message: str
    fix_paths: Sequence[str] = ()
    test_paths: Sequence[str] = ()
    patch: str = ""
    """Neither patch is read unless the commit has both, since only then can it make a task."""
    test_patch: str = ""
    merged_messages: str = ""
    """For a merge, those of the commits that it brings in."""

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


class History:
    """Reads a repository on this machine, from any thread."""

    def __init__(self, folder: str, source: str) -> None:
        self._source = source
        self._git = Git(folder)
        self._git.update_environment(GIT_LITERAL_PATHSPECS="1")

    def listed(self, revisions: Sequence[str]) -> list[str]:
        """Their hashes. A range goes oldest first and follows first parents, so a merged branch is one change."""
        return list(dict.fromkeys(sha for revision in revisions for sha in _listed(self._git, self._source, revision)))

    def commit(self, sha: str, is_test: Callable[[str], bool]) -> Commit:
        git = self._git
        with self._reading(sha):
            first_line, _, message = git.show("-s", *_PLAIN, "--format=%P%n%B", sha, "--").partition("\n")
            parents = first_line.split()
            if not parents:
                return Commit(sha, None, message.strip())
            paths = git.diff_tree("-r", "-z", "--name-only", parents[0], sha).split("\0")[:-1]
            fix, tests = [path for path in paths if not is_test(path)], [path for path in paths if is_test(path)]
            if not (fix and tests):
                return Commit(sha, parents[0], message.strip(), fix, tests)
            patch, test_patch = _diff(git, parents[0], sha, fix), _diff(git, parents[0], sha, tests)
            merged = git.log(*_PLAIN, "--format=%B", *parents[1:], f"^{parents[0]}", "--") if parents[1:] else ""
        return Commit(sha, parents[0], message.strip(), fix, tests, patch, test_patch, merged)

    def read(self, sha: str, path: str) -> str | None:
        """A file's text at that commit, if it is there."""
        try:
            return str(self._git.cat_file("blob", f"{sha}:{path}", strip_newline_in_stdout=False))
        except GitCommandError:
            return None

    def search(self, sha: str, pattern: str) -> bool:
        """Whether a line of a text file at that commit matches the extended regular expression."""
        with self._reading(sha):
            try:
                self._git.grep("-q", "-I", "-E", "-e", pattern, sha, "--")
            except GitCommandError as error:
                if error.status == 1:
                    return False
                raise
        return True

    @contextmanager
    def _reading(self, sha: str) -> Iterator[None]:
        try:
            yield
        except GitCommandError as error:
            raise InfraError(f"git could not read {sha[:10]}: {_cause(error)}") from None


@contextmanager
def open_history(source: str) -> Iterator[History]:
    """The history of a folder, or of a copy of what a URL or a bundle holds."""
    if Path(source).is_dir():
        yield History(source, source)
        return
    with tempfile.TemporaryDirectory() as folder:
        _clone(source, folder)
        yield History(folder, source)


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
        raise InputError(without_password(f"{source}: cannot read {revision}: {_cause(error)}")) from None
    if not found:
        raise InputError(f"{revision} holds no commit")
    return found


def _diff(git: Git, parent: str, sha: str, paths: list[str]) -> str:
    """The commit's patch for these paths, by plumbing, so that no setting of the user's changes it."""
    options = ("-r", "-p", "--binary", "--no-renames", parent, sha, "--")
    return str(git.diff_tree(*options, *paths, strip_newline_in_stdout=False))


def _cause(error: GitCommandError) -> str:
    return error.stderr.strip().removeprefix("stderr: '").removesuffix("'").split("\n")[0]
