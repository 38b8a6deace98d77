"""Writes a night in skill-forge's layout: eval-<id>/<arm>_<trial>/{timing,grading}.json."""

from collections.abc import Sequence
from pathlib import Path

from harness.files import write_json
from harness.grading.status import Status
from harness.grading.verifiers.protocol import AssertionResult
from harness.runs.store.records import TrialRecord
from harness.tasks.verification.kinds import Eval


def write_eval(iteration: Path, entry: Eval) -> None:
    write_json(iteration / f"eval-{entry.eval_id}" / "eval_metadata.json", entry.model_dump())


def write_trial(
    folder: Path,
    entry: Eval,
    trial: TrialRecord,
    assertions: Sequence[AssertionResult] = (),
    *,
    timed_out: bool = False,
) -> None:
    """Writes timing.json and grading.json. With no assertions this is a SWE task, whose pass_rate is 0 or 1."""
    seconds, policy = trial.seconds.get("agent"), trial.status.policy
    timing = {
        "total_tokens": trial.tokens,
        "duration_ms": None if seconds is None else round(seconds * 1000),
        "total_duration_seconds": seconds,
        "timed_out": timed_out or trial.status is Status.TIMEOUT,
        "status": trial.status.value,
    }
    share = 0.0
    if trial.resolved:
        share = 1.0
    elif (assertions or trial.rewards) and policy.completed:
        share = trial.credit or 0.0
    if policy.graded and not assertions:
        evidence = ", ".join(trial.failed_tests) or trial.note or trial.status.value
        assertions = [AssertionResult(name="resolved", passed=bool(trial.resolved), evidence=evidence)]
    grading = {
        "eval_id": entry.eval_id,
        "run_type": trial.arm,
        "assertions": [result.model_dump() for result in assertions],
        "pass_rate": share if policy.graded else None,
        "skill_used": trial.skill_used,
    }
    write_json(folder / "timing.json", timing)
    write_json(folder / "grading.json", grading)
