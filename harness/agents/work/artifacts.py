"""Takes the files that a config names from the agent's box, for people to look at. No verdict depends on them."""

from collections.abc import Sequence
from functools import partial
from pathlib import PurePosixPath

from harness.agents.shell import BoxWrecked, run_after_agent
from harness.agents.work.collector import fetch_entries
from harness.agents.work.listing import PAGED, listed
from harness.errors import InfraError
from harness.files import nul_joined
from harness.sandbox.protocol import Sandbox
from harness.tasks.verification.outputs import Outputs

MAX_BYTES = 2**26
MAX_FILES = 1000
# With no IFS, a pattern is matched against names and is not split. Nothing else in it is expanded.
_MATCH = rf"""cd "$1"; shopt -s globstar nullglob dotglob; IFS=
while read -r -d '' pattern; do
  for path in $pattern; do
    if [ -e "$path" ] && [ ! -L "$path" ]; then printf '%s\0' "$path"; fi
  done
done | xargs -0r realpath -z -- |
  xargs -0r sh -c 'find "$@" -xdev -ignore_readdir_race -type f -printf "%p\0%s\0"' _ | {PAGED}"""


def collect_artifacts(box: Sandbox, workdir: str, patterns: Sequence[str]) -> tuple[Outputs, list[str]]:
    """The plain files that match, by their paths from the root and with secrets masked, and what was left out."""
    try:
        match = partial(run_after_agent, box, "list the artifacts", _MATCH, workdir, stdin=nul_joined(patterns))
        sizes = {path.lstrip("/"): int(size) for path, size in listed(match)}
        kept = _within_limits(sizes)
        folders = {str(folder) for path in kept for folder in PurePosixPath(path).parents[:-1]}
        taken = fetch_entries(box, "/", sorted({*folders, *kept}))
        if sum(len(file.content) for file in taken.files.values()) > MAX_BYTES or len(taken.files) > MAX_FILES:
            raise ValueError("they grew as they were read")
    except (BoxWrecked, InfraError, ValueError) as error:
        return Outputs(), [f"the artifacts could not be collected: {error}"]
    left = sorted(sizes.keys() - kept)
    if not left:
        return taken.masked(), []
    limit = f"past {MAX_FILES:,} files or {MAX_BYTES:,} bytes"
    return taken.masked(), [f"{len(left):,} artifact(s) left out, {limit}, such as /{left[0][:200]}"]


def _within_limits(sizes: dict[str, int]) -> set[str]:
    """The smallest first, so that one core dump does not push the logs out."""
    kept, total = set(), 0
    for path in sorted(sizes, key=lambda path: (sizes[path], path))[:MAX_FILES]:
        total += sizes[path]
        if total <= MAX_BYTES:
            kept.add(path)
    return kept
