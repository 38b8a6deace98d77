"""What git ignores in a folder on the host."""

import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from harness.agents.shell import joined, split
from harness.errors import InputError


def git_ignores(folder: Path, root: Path) -> set[Path]:
    """Of the entries of `folder`, which lies in `root`. Neither has a link in its path.

    The user asked for `root` itself, so where a repository around it ignores all of it, only its own rules count.
    """
    places = [folder, *folder.parents]
    top = next(filter(_is_repository, places), None)
    if top and (top.is_relative_to(root) or not _ignored(top / ".git", top, [root])):
        return _ignored(top / ".git", top, folder.iterdir())
    if not any((place / ".gitignore").exists() for place in places if place.is_relative_to(root)):
        return set()
    with tempfile.TemporaryDirectory() as empty:
        _git(Path(empty), root, "init", "-q", "--template=")
        return _ignored(Path(empty), root, folder.iterdir())


def _is_repository(folder: Path) -> bool:
    store = folder / ".git"
    if store.is_file():
        store = folder / os.fsdecode(store.read_bytes()).removeprefix("gitdir:").strip()
    return (store / "HEAD").is_file() and ((store / "objects").is_dir() or (store / "commondir").is_file())


def _ignored(store: Path, tree: Path, paths: Iterable[Path]) -> set[Path]:
    asked = joined(f"./{path.relative_to(tree)}" for path in paths if path.name != ".git")
    return {tree / name for name in split(_git(store, tree, "check-ignore", "-z", "--stdin", stdin=asked))}


def _git(store: Path, tree: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    # In a hook, git's variables name another repository. A monitor would be a program of the repository's choice.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or "CONFIG" in name}
    command = ["git", "-c", "core.fsmonitor=", f"--git-dir={store}", f"--work-tree={tree}", *arguments]
    try:
        done = subprocess.run(command, cwd=tree, env=env, input=stdin, capture_output=True, check=False)
    except OSError as error:
        raise InputError(f"{tree}: git is needed to tell which files it ignores: {error.strerror}") from error
    if done.returncode not in (0, 1):
        raise InputError(f"{tree}: git cannot tell which files it ignores: {os.fsdecode(done.stderr).strip()}")
    return done.stdout
