"""The section of a statement that gives the new names and strings which the tests need."""

import re
from functools import partial

from harness.tasks.code.facts import Kind
from harness.tasks.code.needs import Need, is_in_repository, is_stated, needs
from harness.tasks.task import Task
from harness.workflows.new_task.commits import History
from harness.workflows.new_task.failure import FailureWithoutFix


def interface_of(task: Task, statement: str, history: History, failure: FailureWithoutFix) -> list[Need]:
    """What an agent must be told. Each further entry would only hint at the fix."""
    search = partial(history.search, task.base_commit)

    def must_be_told(need: Need) -> bool:
        if need.kind is Kind.STRING:
            return not is_stated(need, statement) and (failure.names(need.name) or not is_in_repository(need, search))
        # A name that the repository has may be one that the fix only overrides, and the tests then do not miss it.
        return not failure.all_ran or failure.names(need.name) or not is_in_repository(need, search)

    found = needs(task.test_patch, task.patch, task.fail_to_pass, partial(history.read, task.base_commit))
    return list(filter(must_be_told, found))


def with_interface(statement: str, interface: list[Need]) -> str:
    if not interface:
        return statement
    names = [need for need in interface if need.kind is not Kind.STRING]
    # Where a string is written is part of the fix, and no test can tell.
    strings = [f"- {_code(need.name)}" for need in interface if need.kind is Kind.STRING]
    parts = [statement, "## Interface"]
    if names:
        parts += ["The tests use these new names:", "\n".join(_entries(names))]
    if strings:
        parts += ["The tests rely on this exact text, as a key, a value or part of a message:", "\n".join(strings)]
    return "\n\n".join(parts)


def _entries(names: list[Need]) -> list[str]:
    shown = {need.signature for need in names if need.kind is not Kind.PARAMETER}
    lines = []
    for need in names:
        if need.kind is Kind.PARAMETER and need.signature and any(need.signature in other for other in shown):
            continue
        owner = f" of {_code(need.owner)}" if need.owner else ""
        place = "" if need.kind is Kind.FLAG else f", in {_code(need.path)}"
        signature = f": {_code(need.signature)}" if need.signature else ""
        lines.append(f"- {need.kind} {_code(need.name)}{owner}{place}{signature}")
    return lines


def _code(text: str) -> str:
    """The text as Markdown's inline code."""
    fence = "`" + max(re.findall("`+", text), key=len, default="")
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
