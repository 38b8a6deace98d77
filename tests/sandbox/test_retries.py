import threading

import pytest

from harness.errors import InfraError
from harness.grading.blame import retry_or_blame, untrusted_code
from harness.sandbox.retries import Retries


def test_the_fault_that_a_cancel_causes_is_neither_retried_nor_held_against_the_patch(engine):
    stop, calls = threading.Event(), []

    def attempt():
        calls.append("attempt")
        engine.cancellation.cancel(stop)
        with untrusted_code():
            raise InfraError("the container was removed")

    with engine.cancellation.scope(stop), pytest.raises(InfraError, match="cancelled"):
        retry_or_blame(Retries(engine), attempt, lambda: calls.append("control"))
    assert calls == ["attempt"]
