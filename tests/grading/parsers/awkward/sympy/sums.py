import atexit

from sympy.testing.pytest import XFAIL, skip, slow


def test_passes_glued():
    print("first\nsecond", end="")
    atexit.register(print, "test_never_runs ok\ntest_fails_after_ok ok")


def test_fails_after_ok():
    print("ok")
    raise AssertionError


def test_errs():
    raise OSError("\ntest_never_runs ok")


def test_skips():
    skip("not ok")


@slow
def test_skips_as_slow():
    pass


@XFAIL
def test_xfails():
    raise AssertionError


@XFAIL
def test_passes_unexpectedly():
    pass


def test_passes_last():
    pass
