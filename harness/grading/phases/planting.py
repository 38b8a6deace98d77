"""Scripts that put a task's planted bug into its image's repository. They run in the work tree, with no network."""

from base64 import b64encode
from collections.abc import Collection
from shlex import join, quote

from harness.grading.phases.shell import bytecode_stems
from harness.tasks.bug import PlantedBug
from harness.tasks.patch import touched_paths

# The working code must not stay in git. An agent could read it there, a patch's code could load it, and a patch that
# does not apply would get it back when its files are reset. So one commit, with no parent, is all that is left.
_FORGET_HISTORY = """
export GIT_{AUTHOR,COMMITTER}_NAME=setup GIT_{AUTHOR,COMMITTER}_EMAIL=setup@localhost
export GIT_{AUTHOR,COMMITTER}_DATE=2000-01-01T00:00:00Z
commit=$(git commit-tree -m 'Initial commit' "$(git write-tree)")
rm -rf .git/{refs,logs,packed-refs,shallow,worktrees,*_HEAD} .git/objects/info/commit-graph* .git/objects/pack/*.keep
mkdir -p .git/refs/heads .git/refs/tags
echo "$commit" > .git/refs/heads/main
echo 'ref: refs/heads/main' > .git/HEAD
git -c pack.useBitmaps=false repack -adq --window=0
git prune --expire=now
"""
# A build may have left a hidden test where git does not look, as in build/lib, or compiled.
_REMOVE_COPIES = """while IFS= read -r -d '' file; do
  name=${file##*/}; content=$(git hash-object --no-filters -- "$file") || continue
  git ls-files -oz -- ":(glob)**/$name" ":(glob)**/__pycache__/${name%.py}.*.pyc" | while IFS= read -r -d '' copy; do
    if [[ $copy = *.pyc || $(git hash-object --no-filters -- "$copy") = "$content" ]]; then rm -f -- "$copy"; fi
  done
done"""


def plant(bug: PlantedBug, hidden: Collection[str] | None = None) -> str:
    """A command that plants the bug, and removes the hidden tests: all of them, or else these files."""
    changed = touched_paths(bug.patch)
    listed = list_hidden(bug) if hidden is None else _tracked(hidden)
    lines = [
        "set -eo pipefail",
        _apply(bug),
        join(["git", "update-index", "--add", "--remove", "--", *changed]),
        f"{listed} | {_REMOVE_COPIES}",
        f"{listed} | xargs -0r git --literal-pathspecs rm -qf --",
        *(f"rm -f -- {quote(stem)}.*.pyc" for stem in bytecode_stems(changed)),
        _FORGET_HISTORY,
    ]
    script = "\n".join(lines)
    # Not as a condition, in which bash would ignore `set -e`.
    return f"(\n{script}\n); [ $? = 0 ]"


def check(bug: PlantedBug) -> str:
    """A command that changes nothing, and fails if the bug does not fit the image."""
    return _apply(bug, "--check")


def list_hidden(bug: PlantedBug) -> str:
    """A command that prints the paths of the hidden tests, each with a NUL after it."""
    if not bug.hidden_go_tests:
        return _tracked(bug.hidden_files)
    patterns = (part for name in bug.hidden_go_tests for part in ("-e", f"func {name}("))
    search = join(["git", "grep", "--cached", "-lzF", *patterns, "--", "*_test.go"])
    return f"{{ {_tracked(bug.hidden_files)}; {search} || [ $? = 1 ]; }}"


def _tracked(paths: Collection[str]) -> str:
    return join(["git", "--literal-pathspecs", "ls-files", "-z", "--", *paths]) if paths else ":"


def _apply(bug: PlantedBug, option: str = "") -> str:
    patch = bug.patch.removesuffix("\n").encode(errors="surrogateescape") + b"\n"
    return f"echo {b64encode(patch).decode()} | base64 -d | git apply --whitespace=nowarn {option}"
