"""The table of verifiers. A new one needs a kind in `tasks/verification/kinds.py`, and an entry here."""

from collections.abc import Callable

from harness.grading.phases.runner import AttemptRunner
from harness.grading.verifiers.assertions import AssertionsVerifier
from harness.grading.verifiers.protocol import ProseJudge, Verifier
from harness.grading.verifiers.reward import RewardVerifier
from harness.grading.verifiers.tests import TestsVerifier

VERIFIERS: dict[str, Callable[[AttemptRunner, ProseJudge | None], Verifier]] = {
    "tests": lambda runner, judge: TestsVerifier(runner),
    "assertions": AssertionsVerifier,
    "reward": lambda runner, judge: RewardVerifier(runner),
}
