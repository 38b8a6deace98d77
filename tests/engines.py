"""For tests that run on more than one back end."""

import time
from contextlib import ExitStack, contextmanager

import pytest

from harness.errors import InfraError
from harness.sandbox.registry import connect

KINDS = ["docker", "podman"]
"""The back ends that speak the Docker API."""


@contextmanager
def connected(kind, **variables):
    """That back end, connected to with those variables set. Skips where there is none."""
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in {"HARNESS_ENGINE": kind, **variables}.items():
                patch.setenv(name, str(value))
            try:
                engine = stack.enter_context(connect())
            except InfraError as error:
                pytest.skip(f"needs {kind}: {error}")
        yield engine


def eventually(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
