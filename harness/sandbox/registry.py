"""The table of back ends, and the choice among them. No other module outside a back end's folder imports from it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager

from harness.errors import InfraError, InputError
from harness.logs import Logger
from harness.sandbox.apptainer.backend import open_apptainer
from harness.sandbox.backend import Backend, BackendNotInstalled, BackendUnavailable
from harness.sandbox.docker.backend import open_docker
from harness.sandbox.docker.builds.builder import built_image_name
from harness.sandbox.docker.podman import open_podman

__all__ = ["BACKENDS", "NoBackend", "built_image_name", "connect"]

_log = Logger(__name__)

BACKENDS: dict[str, Callable[[], AbstractContextManager[Backend]]] = {
    "docker": open_docker,
    "podman": open_podman,
    "apptainer": open_apptainer,
}
"""By the name that HARNESS_ENGINE takes, in the order in which they are tried."""


class NoBackend(InfraError):
    """Every back end was tried. `faults` has why each could not be opened."""

    def __init__(self, message: str, faults: Sequence[InfraError] = ()) -> None:
        super().__init__(message)
        self.faults = faults


@contextmanager
def connect() -> Iterator[Backend]:
    """The back end that HARNESS_ENGINE names, or the first that is there. On the way out its sandboxes are removed."""
    chosen = os.environ.get("HARNESS_ENGINE", "").strip().lower()
    if chosen and chosen not in BACKENDS:
        raise InputError(f"HARNESS_ENGINE is {chosen!r}: it can be one of {', '.join(BACKENDS)}")
    with ExitStack() as stack:
        if chosen:
            yield stack.enter_context(BACKENDS[chosen]())
        else:
            yield _first_available(stack)


def _first_available(stack: ExitStack) -> Backend:
    faults: list[InfraError] = []
    for name, open_backend in BACKENDS.items():
        try:
            backend = stack.enter_context(open_backend())
        except InfraError as error:
            # A first choice that is there but failing, or slow, is no reason to change back ends.
            if not faults and not isinstance(error, BackendUnavailable):
                raise
            faults.append(error)
            continue
        for fault in faults:
            if not isinstance(fault, BackendNotInstalled):
                _log.warning("%s; using %s", fault, name.title())
        return backend
    raise NoBackend(f"{', and '.join(map(str, faults))}. `harness doctor` says how to mend it", faults) from faults[-1]
