"""Writes an eval script in the official shape."""

import shlex
from collections.abc import Sequence

from harness.tasks.patch import changes
from harness.tasks.task import END_MARKER, START_MARKER

CONDA = ("source /opt/miniconda3/bin/activate", "conda activate testbed")


def eval_script(
    *,
    base_commit: str,
    test_patch: str,
    test_command: str,
    setup: Sequence[str] = (),
    workdir: str = "/testbed",
    before_tests: Sequence[str] = (),
) -> str:
    """`setup` runs in `workdir` before the test patch is applied, and `before_tests` after it."""
    files = changes(test_patch)
    existing = [file.old for file in files if file.old]
    known = set(existing)
    added = [file.new for file in files if file.new and file.new not in known]
    # New files are kept out of `git checkout`, which restores nothing if one of its paths is unknown.
    restore = [shlex.join(["git", "checkout", base_commit, *map(as_argument, existing)])] if existing else []
    restore += [shlex.join(["rm", "-f", *map(as_argument, added)])] if added else []
    delimiter = "EOF_114329324912"
    while delimiter in test_patch:
        delimiter += delimiter[4:]
    lines = [
        "#!/bin/bash",
        "set -uxo pipefail",
        f"cd {shlex.quote(workdir)}",
        *setup,
        *restore,
        *([f"git apply -v - <<'{delimiter}'", test_patch, delimiter] if test_patch.strip() else []),
        *before_tests,
        f": '{START_MARKER}'",
        test_command,
        f": '{END_MARKER}'",
        *restore,
    ]
    return "\n".join(lines) + "\n"


def as_argument(path: str) -> str:
    """A relative path that no program takes for an option."""
    return f"./{path}" if path.startswith(("-", ":")) else path
