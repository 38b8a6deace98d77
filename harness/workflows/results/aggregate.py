"""`harness aggregate`: writes an iteration's benchmark.json and benchmark.md."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from harness.analysis.checks import NO_REGRESSION, Check, is_skill_benchmark, open_check, threshold_checks
from harness.analysis.comparison import STOPPED_EARLY
from harness.analysis.gate import Gate
from harness.analysis.scores import ArmScores
from harness.errors import InputError
from harness.files import write_atomic, write_json
from harness.reports.blocks import as_markdown
from harness.reports.skill_forge.benchmark_json import benchmark_json, spare_regressed_assertions
from harness.reports.skill_forge.benchmark_md import benchmark_blocks
from harness.reports.skill_forge.previous import PreviousBenchmark, against_previous
from harness.runs.config import Config
from harness.runs.formats.registry import has_results, load_results
from harness.runs.formats.skill_forge.benchmark import BenchmarkFile, load_benchmark
from harness.runs.formats.skill_forge.keeping import keeping_theirs
from harness.runs.formats.skill_forge.layout import BASELINE_ARMS
from harness.runs.pairing import Traits, traits_of
from harness.runs.store.run import iteration_number, iterations, load_info
from harness.workflows.results.compare import USUAL_ARMS, Arms, choose_arm, choose_baseline


class Aggregate(NamedTuple):
    """What `aggregate` wrote, with the checks behind it."""

    benchmark: dict[str, Any]
    checks: list[Check]
    incomplete: bool
    """Our own faults left trials ungraded. Another tool's workspace does not say whose fault its gaps are."""


def aggregate(path: Path, config: Config, arms: Arms = USUAL_ARMS, gate: Gate | None = None) -> Aggregate:
    """Writes both files. With the iteration's `gate`, the recommendations cover all of its checks."""
    candidate, baseline = arms.of(path, config)
    checks, number = threshold_checks(candidate, baseline, config), iteration_number(path)
    name = config.skill_name or candidate.arm.name
    benchmark = benchmark_json(name, 1 if number is None else number, candidate, baseline, checks)
    pinned = config.previous_benchmark
    if pinned:
        previous: PreviousBenchmark | None = _previous(pinned, candidate, arms.baseline)
    else:
        previous = _iteration_before(candidate, arms.baseline, benchmark["notes"])
    if previous:
        if previous.file.stopped_early:
            raise InputError(f"{pinned} {STOPPED_EARLY}")
        benchmark["comparison"] = against_previous(candidate, BenchmarkFile.model_validate(benchmark), previous)
        spare_regressed_assertions(benchmark)
    blocks = benchmark_blocks(benchmark, gate or _thresholds_only(candidate, checks, config))
    write_json(path / "benchmark.json", keeping_theirs(path, benchmark))
    write_atomic(path / "benchmark.md", as_markdown(blocks))
    ungraded = any(side.ungraded for side in (candidate, baseline) if side)
    return Aggregate(benchmark, checks, ungraded and (path / "run.json").is_file())


def check_previous(config: Config) -> None:
    """Refuses a `previous_benchmark` that cannot serve, before anything is spent."""
    if not (path := config.previous_benchmark):
        return
    stored = load_results(path).info if has_results(path) else load_benchmark(path)
    if stored.stopped_early:
        raise InputError(f"{path} {STOPPED_EARLY}")


def _thresholds_only(candidate: ArmScores, checks: list[Check], config: Config) -> Gate:
    if config.reference or config.fail_on_regression:
        checks = [*checks, open_check(NO_REGRESSION, "only `harness gate` makes that check")]
    return Gate(candidate, checks, is_skill_benchmark(candidate, config))


def _iteration_before(candidate: ArmScores, baseline: str | None, notes: list[str]) -> PreviousBenchmark | None:
    """Iteration N-1 or, if that was stopped early, the one before it."""
    path = candidate.run.path.resolve()
    others = iterations(path.parent)
    number = (iteration_number(path) or 0) - 1
    while number in others:
        try:
            found = _previous(others[number], candidate, baseline)
        except InputError as error:
            notes.append(f"No comparison with iteration {number}: {error}")
            return None
        if not found.file.stopped_early:
            return found
        notes.append(f"Iteration {number} was stopped early, so it does not serve as a reference.")
        number -= 1
    return None


def _previous(path: Path, candidate: ArmScores, baseline: str | None) -> PreviousBenchmark:
    """Loads an earlier benchmark. A folder's trials are aggregated afresh, as another tool may count differently."""
    if _is_of_a_run_by_another_rule(path, candidate):
        # Only the run's rows have both verdicts, and a file of release 0.1.0 does not name its rule.
        path = path.parent
    if not path.is_dir() or not has_results(path):
        return PreviousBenchmark.of_file(load_benchmark(path), candidate, _evals_beside(path))
    old = choose_arm(load_results(path), None, "--arm", usual=candidate.arm.name)
    names = {arm.name for arm in old.info.arms} - {old.arm.name}
    if baseline not in names:
        baseline = None
    is_ambiguous = not baseline and len(names.intersection(BASELINE_ARMS)) > 1
    return PreviousBenchmark.of_run(old, None if is_ambiguous else choose_baseline(old, baseline), candidate)


def _evals_beside(file: Path) -> list[Traits]:
    """What the iteration that holds a benchmark.json tells of its evals, which the file itself may only number."""
    with suppress(InputError):
        if file.name == "benchmark.json" and has_results(file.parent):
            return traits_of(load_results(file.parent))
    return []


def _is_of_a_run_by_another_rule(file: Path, candidate: ArmScores) -> bool:
    if file.name != "benchmark.json" or not (file.is_file() and (file.parent / "run.json").is_file()):
        return False
    return load_info(file.parent).rule.name != candidate.info.rule.name
