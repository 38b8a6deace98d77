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
    """The script that runs `setup` in `workdir`, applies the test patch, and runs `before_tests` and the tests."""
    files = changes(test_patch)
    existing = [file.old for file in files if file.old]
    known = set(existing)
    added = [file.new for file in files if file.new and file.new not in known]
    restore = []
    # New files are kept out of `git checkout`, which restores nothing if one of its paths is unknown.
    if existing:
        restore.append(shlex.join(["git", "checkout", base_commit, *map(as_argument, existing)]))
    if added:
        restore.append(shlex.join(["rm", "-f", *map(as_argument, added)]))
    delimiter = "EOF_114329324912"
    while delimiter in test_patch:
        delimiter += delimiter[4:]
    apply = [f"git apply -v - <<'{delimiter}'", test_patch, delimiter] if test_patch.strip() else []
    lines = [
        "#!/bin/bash",
        "set -uxo pipefail",
        f"cd {shlex.quote(workdir)}",
        *setup,
        *restore,
        *apply,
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
