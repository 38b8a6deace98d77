"""Tells a fault of ours from one that the arm's code brings about, which can look the same from outside."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from harness.errors import InfraError
from harness.sandbox.protocol import DiskLimitPassed, ExternalFault
from harness.sandbox.retries import Retries

_log = logging.getLogger(__name__)

T = TypeVar("T")
_ROUNDS = 2


class SandboxWrecked(Exception):
    """The arm's code makes every container unusable, where other code does not."""


class _Suspect(InfraError):
    """A fault that came when the arm's code could have run."""


@contextmanager
def suspecting(exposed: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """Marks the block's faults as ones that the arm may have caused, if its code was in place by then."""
    try:
        yield
    except InfraError as error:
        if isinstance(error, ExternalFault | DiskLimitPassed) or not exposed():
            raise
        raise _Suspect(str(error)) from error


def retry_or_blame(retries: Retries, attempt: Callable[[], T], control: Callable[[], object]) -> T:
    """Each call of `attempt` takes a fresh container, and `control` does the same work without the arm's code.

    Raises Wrecked if every attempt ends in a suspect fault, also when they alternate with controls that have none.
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
    except _Suspect:
        if not all(isinstance(fault, _Suspect) for fault in faults):
            raise
    for _ in range(_ROUNDS):
        _log.debug("every try failed, so the same work runs without the patch, to tell whose fault that is")
        control()
        try:
            return attempt()
        except _Suspect as error:
            faults.append(error)
    # A cancel removes the container too, and an engine that has just gone down proves nothing.
    retries.call(retries.require_backend)
    raise SandboxWrecked(f"{len(faults)} containers in a row failed, and only with this patch: {faults[-1]}")
