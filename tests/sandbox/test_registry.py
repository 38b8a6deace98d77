"""The choice among back ends, with stand-ins in the table."""

from contextlib import contextmanager

import pytest

from harness.errors import InfraError
from harness.sandbox import registry
from harness.sandbox.backend import BackendNotInstalled, BackendUnavailable


@pytest.fixture
def choose(monkeypatch):
    """Connects, where each back end is a fault to raise or a value to give."""
    monkeypatch.delenv("HARNESS_ENGINE", raising=False)

    def opener(outcome):
        @contextmanager
        def open_backend():
            if isinstance(outcome, Exception):
                raise outcome
            yield outcome

        return open_backend

    def run(**outcomes):
        monkeypatch.setattr(registry, "BACKENDS", {name: opener(outcome) for name, outcome in outcomes.items()})
        with registry.connect() as backend:
            return backend

    return run


def test_the_first_that_answers_serves_and_only_a_meant_one_is_warned_of(choose, said):
    assert choose(a=BackendUnavailable("a is off"), b=BackendNotInstalled("no b"), c="third", d="fourth") == "third"
    assert said == ["a is off; using C"]


def test_a_first_choice_that_fails_otherwise_has_no_stand_in(choose):
    with pytest.raises(InfraError, match=r"^slow$"):
        choose(a=InfraError("slow"), b="second")


def test_with_none_each_reason_is_given(choose):
    with pytest.raises(InfraError, match=r"^no a, and b broke\. `harness doctor`"):
        choose(a=BackendNotInstalled("no a"), b=InfraError("b broke"))
