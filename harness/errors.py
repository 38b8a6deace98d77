"""The faults that reach a user as a message and an exit status."""

from enum import IntEnum
from typing import TYPE_CHECKING

from harness.redaction import redact

if TYPE_CHECKING:
    from pydantic import ValidationError


class Exit(IntEnum):
    """A command's exit status."""

    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


class HarnessError(Exception):
    """An error that is shown as one message, with its secrets blanked, and no traceback."""

    exit_status = Exit.INCOMPLETE

    def __str__(self) -> str:
        return redact(super().__str__())


class InputError(HarnessError):
    """The user's files or flags are wrong. The message names the file, the line and the cause."""

    exit_status = Exit.BAD_INPUT


class InfraError(HarnessError):
    """The engine, a registry, the disk or a model provider failed. Never the arm's fault."""


class PermanentFault(InfraError):
    """A fault that another try cannot mend."""


def needs_extra(what: str, extra: str) -> InputError:
    return InputError(f"{what} needs the extra `{extra}`. In a checkout: pip install -e '.[{extra}]'")


def first_problem(error: "ValidationError") -> str:
    """Pydantic's first complaint, as `field: message`."""
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ").replace("Extra inputs are not permitted", "unknown key")
    if problem["type"] == "union_tag_not_found":
        message = f"it needs a {problem['ctx']['discriminator']}"
    elif problem["type"] == "union_tag_invalid":
        message = "its {discriminator} is {tag!r:.80}, and must be one of {expected_tags}".format(**problem["ctx"])
    return f"{field}: {message}" if field else message
