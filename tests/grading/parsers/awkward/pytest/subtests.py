import unittest

import pytest

attempts = []


class Sums(unittest.TestCase):
    def test_fails_in_one(self):
        for number in (1, 2):
            with self.subTest("odd ones] a::b", number=number):
                self.assertEqual(number, 2, "subtests.py::Sums::test_passes_in_all")

    def test_passes_in_all(self):
        for number in (1, 2):
            with self.subTest(number=number):
                self.assertTrue(number)


def test_fails_in_two(subtests):
    for number in (1, 2, 3):
        with subtests.test(number=number):
            assert number == 3


@pytest.mark.flaky(reruns=1)
def test_passes_again():
    attempts.append(1)
    assert len(attempts) == 2
