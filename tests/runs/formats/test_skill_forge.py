import json

import pytest

from harness.runs.formats.registry import load_results, read_results

FAILED = json.dumps({"pass_rate": 0})


@pytest.mark.parametrize(
    ("files", "status"),
    [
        ({"error.txt": "timed out"}, "agent_failed"),
        ({"error.txt": "Segmentation fault"}, "agent_failed"),
        ({"error.txt": "API Error: 529 Overloaded"}, "infra_error"),
        ({"error.txt": "Credit balance is too low", "grading.json": FAILED}, "infra_error"),
        ({"timing.json": '{"status": "rate_limited"}', "grading.json": FAILED}, "infra_error"),
        ({"timing.json": '{"error": "Connection refused", "timed_out": true}'}, "infra_error"),
        ({"timing.json": '{"status": "failed"}', "grading.json": FAILED}, "unresolved"),
        ({}, "infra_error"),
        ({"answer.md": "done, and never graded"}, "infra_error"),
    ],
)
def test_a_trial_of_another_tool_fails_only_by_its_own_fault(files, status, tmp_path):
    folder = tmp_path / "eval-0/with_skill"
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    assert [trial.status for trial in load_results(tmp_path).trials] == [status]


def test_official_logs_are_not_taken_for_an_iteration_by_their_name(tmp_path):
    (folder := tmp_path / "eval-1/model/t0").mkdir(parents=True)
    (folder / "report.json").write_text('{"t0": {"resolved": true}}')
    assert list(read_results(tmp_path).trials[0].verdicts) == ["t0"]
    (tmp_path / "eval-1/with_skill").mkdir()
    assert read_results(tmp_path).tasks == ("1",)
