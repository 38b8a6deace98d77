"""From a test's id to the name of its function."""

import re

_NAMED = re.compile(r"(\w+)(?: \([\w.]+\))?")


def function_name(test: str) -> str | None:
    """Of `file::Class::name[case]`, `name (module.Class)` or `name`. None for a docstring or any other id."""
    match = _NAMED.fullmatch(test.partition("[")[0].rpartition("::")[2] if "::" in test else test)
    return match[1] if match else None
