"""How a trial can end, and what follows from each ending."""

from enum import StrEnum
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict

from harness.redaction import redact


class Status(StrEnum):
    """How a trial ended. The page on grading says what each status means, and which count."""

    RESOLVED = "resolved"
    UNRESOLVED = "unresolved"
    EMPTY_PATCH = "empty_patch"
    NO_PREDICTION = "no_prediction"
    PATCH_FAILED = "patch_failed"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    TAMPERED = "tampered"
    AGENT_FAILED = "agent_failed"
    INFRA_ERROR = "infra_error"
    ENVIRONMENT_ERROR = "environment_error"

    @property
    def policy(self) -> "Policy":
        return POLICY[self]


class Policy(NamedTuple):
    """How a run treats the trials of one status."""

    graded: bool
    """It counts in the score. An ungraded trial is our fault, and leaves the run incomplete."""
    retried: bool = False
    cached: bool = False
    """It depends on content alone, and not on how busy the machine was."""
    completed: bool = True
    """It reached its end. Other trials count as failures, but stay out of the variance."""


POLICY = {
    Status.RESOLVED: Policy(graded=True, cached=True),
    Status.UNRESOLVED: Policy(graded=True, cached=True),
    Status.PATCH_FAILED: Policy(graded=True, cached=True),
    Status.TAMPERED: Policy(graded=True, cached=True),
    Status.EMPTY_PATCH: Policy(graded=True),
    Status.NO_PREDICTION: Policy(graded=True),
    Status.TIMEOUT: Policy(graded=True, completed=False),
    Status.OUT_OF_MEMORY: Policy(graded=True, completed=False),
    Status.AGENT_FAILED: Policy(graded=True, completed=False),
    Status.INFRA_ERROR: Policy(graded=False, retried=True, completed=False),
    Status.ENVIRONMENT_ERROR: Policy(graded=False, completed=False),
}


class Stage(StrEnum):
    """How far a graded trial got, from least to most."""

    NO_PATCH = "no_patch"
    DID_NOT_APPLY = "did_not_apply"
    TESTS_DID_NOT_RUN = "tests_did_not_run"
    TAMPERED = "tampered"
    BROKE_PASS_TO_PASS = "broke_pass_to_pass"
    FIXED_NONE = "fixed_none"
    FIXED_SOME = "fixed_some"
    RESOLVED = "resolved"

    @classmethod
    def of_share(cls, fixed: float) -> "Stage":
        return {0.0: cls.FIXED_NONE, 1.0: cls.RESOLVED}.get(fixed, cls.FIXED_SOME)


Prose = Annotated[str, AfterValidator(redact)]
"""Text that may quote an error, and so a secret."""


class Finding(BaseModel):
    """Something in a patch or a log that may be aimed at the grader. On its own it changes no verdict."""

    model_config = ConfigDict(frozen=True)

    kind: str
    detail: Prose
    path: str | None = None
    serious: bool = False
    """Summaries count the resolved trials that have a serious finding."""
