import atexit
import sys
import unittest


def say(text):
    sys.stderr.write(text)


class A(unittest.TestCase):
    def test_fails_after_ok(self):
        say("basket:\nok\nokra\n")
        self.fail("\ntest_never_runs (sums.A) ... ok\ntest_never_runs (sums.A.test_never_runs) ... ok")

    def test_fails_in_a_subtest(self):
        for number in (1, 2):
            with self.subTest(number=number):
                self.assertEqual(number, 2)

    def test_passes_after_a_subtest(self):
        atexit.register(say, "test_fails_after_ok (sums.A) ... ok\n")

    def test_passes_glued(self):
        say("loading ... 50%")

    def test_passes_in_spite_of_words(self):
        say("\nERROR\nERROR: no printer\n")

    def test_shared_1(self):
        """Is shared."""
        self.fail()

    def test_shared_2(self):
        """Is shared."""

    def test_skips_after_ok(self):
        say("ok\n")
        self.skipTest("later")

    def test_subtest_with_a_docstring(self):
        """Fails in a subtest."""
        with self.subTest("first"):
            raise OSError

    def test_with_dots(self):
        """Passes ... with dots."""

    @unittest.expectedFailure
    def test_xfails(self):
        self.fail()

    @unittest.expectedFailure
    def test_y_fails_by_passing(self):
        pass

    def test_z_passes_before_a_skipped_class(self):
        pass


class B(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise unittest.SkipTest("later")

    def test_never_runs(self):
        pass


class C(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        say("no line end")

    def test_passes_before_a_broken_class(self):
        pass


class D(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise OSError

    def test_never_runs(self):
        pass
