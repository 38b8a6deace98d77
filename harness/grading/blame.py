"""Tells a fault of ours from one that the patch's code brings about, which can look the same from outside."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from harness.errors import InfraError, PermanentFault
from harness.logs import Logger
from harness.sandbox.protocol import DiskLimitPassed, ExternalFault
from harness.sandbox.retries import Retries

_log = Logger(__name__)
T = TypeVar("T")
_CONTROL_ROUNDS = 2


class PatchBreaksSandbox(Exception):
    """The patch makes every container unusable, where other code does not."""


class BlamelessFault(PermanentFault):
    """A lasting fault of the task. It is not the patch's, even if no control run meets it."""


class _SuspectFault(InfraError):
    """A fault that came when the patch's code could have run."""


@contextmanager
def untrusted_code(is_in_place: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """Marks the block's faults as ones that the patch may have caused, if its code was in place by then."""
    try:
        yield
    except InfraError as error:
        if isinstance(error, ExternalFault | DiskLimitPassed | BlamelessFault) or not is_in_place():
            raise
        raise _SuspectFault(str(error)) from error


def retry_or_blame(retries: Retries, attempt: Callable[[], T], control: Callable[[], object]) -> T:
    """Retries `attempt`, which takes a fresh container each time. `control` does the same work without the patch.

    Raises PatchBreaksSandbox if every try ends in a suspect fault, even between controls that have none.
    """
    faults: list[InfraError] = []

    def noting_faults() -> T:
        try:
            return attempt()
        except InfraError as error:
            faults.append(error)
            raise

    try:
        return retries.call(noting_faults)
    except _SuspectFault:
        if not all(isinstance(fault, _SuspectFault) for fault in faults):
            raise
    for _ in range(_CONTROL_ROUNDS):
        _log.debug("every try failed, so the same work runs without the patch, to tell whose fault that is")
        control()
        _log.debug("the control had no fault, so the patch is tried again")
        try:
            return attempt()
        except _SuspectFault as error:
            faults.append(error)
    # A cancel removes the container too, and an engine that has just gone down proves nothing.
    retries.call(retries.require_backend)
    raise PatchBreaksSandbox(f"{len(faults)} containers in a row failed, and only with this patch: {faults[-1]}")
