import os

import pytest


@pytest.mark.parametrize("numbers", ["small", "very large"])
def test_adds(numbers):
    assert numbers


def test_breaks():
    if os.environ["MODE"] == "crash":
        os._exit(2)
    assert os.environ["MODE"] == "pass"


@pytest.mark.skip("later")
def test_waits():
    raise NotImplementedError


@pytest.mark.xfail
def test_is_known_to_fail():
    raise NotImplementedError
