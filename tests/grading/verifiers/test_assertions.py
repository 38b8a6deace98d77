import pytest

from harness.grading.verifiers.protocol import Answer
from harness.runs.settings import RunSettings
from harness.runs.worker import open_worker
from harness.tasks.verification.kinds import Assertion
from tests.projects import outputs, with_assertions


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("! no-jq -e .password out 2> /dev/null", "environment_error"),
        ("if true; then", "environment_error"),
        ("./missing.sh", "unresolved"),
        ("source out", "unresolved"),
        ("PATH=$PWD/bin:$PATH; its-tool", "unresolved"),
        ('command -v no-jq || [ "$#" = 0 ]', "resolved"),
    ],
)
def test_a_command_that_cannot_run_says_nothing_of_the_agent(sums, command, status):
    task = with_assertions(sums, Assertion(name="check", command=command))
    with open_worker(RunSettings()) as worker:
        assert worker.grade(task, Answer(b"", outputs=outputs({"out": "its-own-typo"}))).verdict.status == status
