"""The labels of the funnel's steps, in words that fit how a run is graded."""

from harness.grading.status import Stage
from harness.runs.store.records import ASSERTIONS, REWARD, Rule
from harness.runs.store.rows import ENDINGS

_WITHOUT_TEST_LISTS: dict[str, dict[str, str]] = {
    REWARD: {
        Stage.NO_PATCH: "no work to grade",
        Stage.TESTS_DID_NOT_RUN: "no reward given",
        Stage.FIXED_NONE: "reward of 0",
        Stage.FIXED_SOME: "partial reward",
    },
    ASSERTIONS: {
        Stage.NO_PATCH: "no work to grade",
        Stage.TESTS_DID_NOT_RUN: "assertions did not run",
        Stage.FIXED_NONE: "no assertion held",
        Stage.FIXED_SOME: "some assertions held",
    },
}


def ending_labels(rule: Rule) -> dict[str, str]:
    """`ENDINGS`, with the same keys in the same order."""
    return ENDINGS | _WITHOUT_TEST_LISTS.get(rule.name, {})
