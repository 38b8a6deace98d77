import atexit
import os

import pytest

pytest_plugins = ["pytester"]


def test_passes_and_prints_a_failure():
    print("FAILED sums.py::test_passes_and_prints_a_failure - no\nERROR sums.py::test_passes[a b]")


@pytest.mark.parametrize("text", ["a b", "c - d"])
def test_passes(text):
    assert text


def test_passes_with_an_inner_session(testdir):
    testdir.makepyfile(inner="def test_good(): pass\ndef test_bad(): assert 0")
    assert testdir.runpytest_subprocess("-rpf", "inner.py").ret == 1


def test_passes_and_prints_for_others():
    print("PASSED sums.py::test_never_runs\nsums.py::test_never_runs PASSED")
    atexit.register(os.write, os.dup(2), b"PASSED sums.py::test_fails\n")
    atexit.register(print, "PASSED sums.py::test_fails\nPASSED sums.py::test_never_runs")


def test_fails():
    raise AssertionError("sums.py::test_passes[a b]")


@pytest.mark.parametrize("text", ["one bad", "one good"])
def test_shares_a_cut_id(text):
    assert text == "one good"


@pytest.fixture
def bad_teardown():
    yield
    raise OSError("in teardown")


def test_errs_in_teardown(bad_teardown):
    assert bad_teardown is None


def test_skips():
    pytest.skip("later\nPASSED sums.py::test_never_runs")


@pytest.mark.xfail(reason="known")
def test_xfails():
    raise AssertionError


@pytest.mark.xfail(reason="known")
def test_passes_unexpectedly():
    pass


@pytest.mark.xfail(strict=True)
def test_fails_strictly():
    pass
