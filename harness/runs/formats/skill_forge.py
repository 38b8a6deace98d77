"""Reads and writes skill-forge's files: iteration-<N>/eval-<id>/<arm>[_<trial>]/{timing,grading}.json.

Of a benchmark.json, ours or skill-forge's, it reads what a comparison needs.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel, Field

from harness.documents import Amount, Model, Share, read_document
from harness.errors import InputError
from harness.files import write_json
from harness.grading.status import Status
from harness.grading.verifiers.protocol import AssertionResult
from harness.runs.formats import official_logs
from harness.runs.formats.results import PublishedResults, PublishedTrial, PublishedVerdict, no_verdict
from harness.runs.store.records import ASSERTIONS, BASELINE, WITH_SKILL, TrialRecord
from harness.runs.store.run import read_stored
from harness.tasks.outages import outage
from harness.tasks.verification import Eval

LISTS_ITS_TASKS = True

_MOST_TRIALS = 10_000
_NO_SUCH_TRIAL = no_verdict("the iteration has no folder for this trial")
_ERROR_FILE = "error.txt"
_EVAL = re.compile(r"eval-(.+)", re.IGNORECASE)
_TRIAL = re.compile(rf"({WITH_SKILL}|{BASELINE})(?:_(\d+))?", re.IGNORECASE)


class Timing(BaseModel):
    """timing.json."""

    total_tokens: Amount | None = None
    duration_ms: Amount | None = None
    total_duration_seconds: Amount | None = None
    timed_out: bool | None = False
    status: str | None = None
    error: Any = None


class Grading(BaseModel):
    """grading.json."""

    eval_id: int | str | None = None
    run_type: str | None = None
    assertions: list[AssertionResult] = []
    pass_rate: Share | None = None
    skill_used: bool | None = None


def recognises(path: Path) -> bool:
    """An iteration. A night of ours has the same folders, but its run.json decides."""
    folders = [folder for folder in path.glob("*/") if _EVAL.fullmatch(folder.name)]
    if not folders or (path / "run.json").is_file():
        return False
    # A run of the official harness may be called eval-1 too.
    has_trials = any(_TRIAL.fullmatch(inner.name) for folder in folders for inner in folder.glob("*/"))
    return has_trials or not official_logs.recognises(path)


def read(path: Path) -> PublishedResults:
    """An arm's n-th trial is made of the n-th folder of each eval that has so many."""
    warnings: list[str] = []
    evals = read_evals(path, warnings)
    folders = {name: _trial_folders(folder, warnings) for name, folder in _eval_folders(path).items()}
    trials = []
    for arm in (WITH_SKILL, BASELINE):
        by_number: dict[int, dict[str, PublishedVerdict]] = {0: {}} if arm == WITH_SKILL else {}
        for name, own in folders.items():
            for number, folder in enumerate(own[arm]):
                by_number.setdefault(number, {})[name] = _verdict(folder, evals.get(name), warnings)
        trials += [PublishedTrial(str(path), verdicts, _NO_SUCH_TRIAL, arm) for verdicts in by_number.values()]
    return PublishedResults(trials, ASSERTIONS, tuple(folders), evals, warnings)


def read_evals(path: Path, warnings: list[str]) -> dict[str, Eval]:
    """By instance id, each eval that has a sound eval_metadata.json."""
    found = {name: _read(folder / "eval_metadata.json", Eval, warnings) for name, folder in _eval_folders(path).items()}
    return {name: entry for name, entry in found.items() if entry}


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
    elif assertions and policy.completed:
        share = trial.credit or 0.0
    if policy.graded and not assertions:
        evidence = ", ".join(trial.failed_tests) or trial.note or trial.status.value
        assertions = [AssertionResult(name="resolved", passed=bool(trial.resolved), evidence=evidence)]
    grading = Grading(
        eval_id=entry.eval_id,
        run_type=trial.arm,
        assertions=list(assertions),
        pass_rate=share if policy.graded else None,
        skill_used=trial.skill_used,
    )
    write_json(folder / "timing.json", timing)
    write_json(folder / "grading.json", grading.model_dump())


def _eval_folders(path: Path) -> dict[str, Path]:
    found = [(match[1], folder) for folder in path.glob("*/") if (match := _EVAL.fullmatch(folder.name))]
    if len(dict(found)) < len(found):
        raise InputError(f"{path}: two eval folders differ only in letter case")
    return dict(sorted(found, key=lambda entry: (0, int(entry[0])) if entry[0].isdecimal() else (1, entry[0])))


def _trial_folders(folder: Path, warnings: list[str]) -> dict[str, list[Path]]:
    found = []
    for path in sorted(folder.glob("*/")):
        if match := _TRIAL.fullmatch(path.name):
            found.append((int(match[2] or -1), match[1].lower(), path))
        elif (path / "grading.json").exists():
            warnings.append(f"{path}: left out, as its name is not {WITH_SKILL}[_N] or {BASELINE}[_N]")
    return {arm: [path for _, own, path in sorted(found) if own == arm] for arm in (WITH_SKILL, BASELINE)}


def _read(path: Path, model: type[Model], warnings: list[str]) -> Model | None:
    """A file that is broken gives a warning and None: one among hundreds must not cost the report."""
    try:
        return read_document(path, model) if path.exists() else None
    except InputError as error:
        warnings.append(str(error))
        return None


def _verdict(folder: Path, entry: Eval | None, warnings: list[str]) -> PublishedVerdict:
    timing = _read(folder / "timing.json", Timing, warnings) or Timing()
    grading = _read(folder / "grading.json", Grading, warnings) or Grading()
    share = _share(grading, entry)
    if share is not None and grading.pass_rate is not None and abs(share - grading.pass_rate) > 0.01:
        warnings.append(f"{folder}: pass_rate is {grading.pass_rate:g}, but the eval's weights give {share:.4g}")
    status, note = _ending(folder, timing, share)
    failed = tuple(graded.name for graded in grading.assertions if not graded.passed)
    return PublishedVerdict(
        status,
        note=note,
        credit=share if status.policy.completed else None,
        failed_tests=failed if grading.assertions else None,
        # skill-forge writes 0 for a figure that it does not know.
        agent_seconds=timing.total_duration_seconds or (timing.duration_ms or 0) / 1000 or None,
        tokens=round(timing.total_tokens or 0) or None,
        skill_used=grading.skill_used,
    )


def _share(grading: Grading, entry: Eval | None) -> float | None:
    passed = {graded.name: graded.passed for graded in grading.assertions}
    if entry and len(passed) == len(grading.assertions):
        weighted = entry.weighted_share(passed)
        if weighted is not None:
            return weighted
    if grading.pass_rate is None and grading.assertions:
        return fmean(graded.passed for graded in grading.assertions)
    return grading.pass_rate


def _ending(folder: Path, timing: Timing, share: float | None) -> tuple[Status, str]:
    stated = next((status for status in Status if status == (timing.status or "").lower()), None)
    if stated and stated not in (Status.RESOLVED, Status.UNRESOLVED):
        return stated, ""
    cause = "" if share == 1 else _outage(folder, timing)
    if cause:
        return Status.INFRA_ERROR, cause
    if timing.timed_out:
        return Status.TIMEOUT, ""
    if share is not None:
        return Status.RESOLVED if share == 1 else Status.UNRESOLVED, ""
    if (folder / _ERROR_FILE).exists():
        return Status.AGENT_FAILED, "it crashed, and left no grade"
    return Status.INFRA_ERROR, "grading.json is missing, unreadable or holds no grade"


def _outage(folder: Path, timing: Timing) -> str:
    """The cause, where the trial's own files blame a provider or a sandbox."""
    error = (read_stored(folder / _ERROR_FILE) or b"").decode(errors="replace")
    stated = timing.error if isinstance(timing.error, str) else ""
    return outage(error or stated, timing.status or "", left_work=True)


class Figures(BaseModel):
    """One arm's, in a benchmark.json."""

    pass_rate: Share
    avg_tokens: Amount | None = None
    avg_duration_seconds: Amount | None = None
    trials_ungraded: int = Field(0, ge=0)


class EvalFigures(Figures):
    trials_requested: int = Field(1, ge=1, le=_MOST_TRIALS)


class Summary(BaseModel):
    with_skill: Figures
    improvement_ratio: Amount | None = None
    baseline: Figures | None = None


class PerEval(BaseModel):
    eval_id: int | str
    with_skill: EvalFigures | None = None
    note: str = ""


class BenchmarkFile(BaseModel):
    """benchmark.json."""

    iteration: int | None = None
    stopped_early: bool = False
    rule: str | None = None
    summary: Summary
    leaderboard_summary: Summary | None = None
    per_eval: list[PerEval] = []


def load_benchmark(path: Path) -> BenchmarkFile:
    """Reads a benchmark.json, from the file or from the folder that holds it."""
    return read_document(path / "benchmark.json" if path.is_dir() else path, BenchmarkFile)
