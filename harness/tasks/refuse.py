"""Rows that would load and then be graded wrongly, each refused with what is missing and how to supply it."""

import re
from collections.abc import Mapping
from typing import Any

from harness.errors import InputError
from harness.tasks.row import Row

SUPPLY = "Add `test_command` (or `eval_script`), `log_parser` (or `junit_xml`) and `image` to the row"


def refuse_other_sets(row: Mapping[str, Any]) -> None:
    """By their own columns, before ours are checked: these sets may lack some of ours."""
    has_command = row.get("eval_script") or row.get("test_command")
    if str(row.get("repo")).startswith("swesmith/") and not (has_command and row.get("test_patch")):
        raise InputError(
            "a SWE-smith row: its test command and parser are in SWE-smith's profiles, and its patch adds the bug. "
            f"{SUPPLY}; make base_commit the commit with the bug, patch the fix, and test_patch restore the tests"
        )
    if "selected_test_files_to_run" in row and not has_command:
        raise InputError(
            "a SWE-bench Pro row: its test command and parser are run_script.sh and parser.py in Pro's repository. "
            f"{SUPPLY}, and `workdir`; register parser.py as a parser, since the test ids are its own"
        )


def refuse_ungradable(row: Row, parser: str) -> None:
    if not parser and not row.junit_xml:
        raise InputError("nothing reads the test results: add `log_parser`, or `junit_xml` if the tests write one")
    if parser and not re.fullmatch(r"[\w.:-]{1,200}", parser):
        raise InputError(
            f"log_parser is not a name but {parser[:40]!r}. Code in a row is never run on the host: "
            "register it as a parser and give its name, or use `junit_xml`"
        )
    if isinstance(row.image_assets, Mapping) and (row.image_assets.get("test_patch") or row.image_assets.get("patch")):
        raise InputError(
            "its tests need binary files that its patches do not carry (image_assets or test_assets/). "
            "Put them in test_patch with `git diff --binary`, and remove the assets"
        )
    if row.eval_script.partition("\n")[0].endswith("\r"):
        raise InputError("eval_script has CRLF line ends, which bash cannot run. Check out with core.autocrlf=false")
