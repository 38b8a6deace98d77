"""Write an iteration's benchmark.json and benchmark.md."""

from pathlib import Path
from typing import Any, NamedTuple

from harness.analysis.checks import Check, is_skill_benchmark, threshold_checks
from harness.analysis.comparison import Comparison, pair_up, shared_ids
from harness.analysis.scores import ArmScores, choose_arm, choose_baseline
from harness.errors import InputError
from harness.files import write_atomic, write_json
from harness.reports.benchmark import benchmark_json
from harness.reports.benchmark_view import benchmark_blocks
from harness.reports.blocks import as_markdown
from harness.reports.previous import Benchmark, against_previous
from harness.runs.config import Config, read_document
from harness.runs.workspace import has_results, iteration_number, iterations, load_results
from harness.workflows.arms import USUAL_ARMS, Arms


class Aggregate(NamedTuple):
    benchmark: dict[str, Any]
    checks: list[Check]
    incomplete: bool
    """Our own faults left trials ungraded. Another tool's workspace does not say whose fault its gaps are."""


def aggregate(path: Path, config: Config, arms: Arms = USUAL_ARMS) -> Aggregate:
    candidate, baseline = arms.of(path, config)
    checks, number = threshold_checks(candidate, baseline, config), iteration_number(path)
    name = config.skill_name or candidate.arm.name
    benchmark = benchmark_json(name, 1 if number is None else number, candidate, baseline, checks)
    pinned = config.previous_benchmark
    if found := _previous(pinned, candidate) if pinned else _iteration_before(candidate, benchmark["notes"]):
        if found[0].stopped_early:
            raise InputError(f"{pinned} was stopped early, so it is partial and cannot serve as a reference")
        benchmark["comparison"] = against_previous(Benchmark.model_validate(benchmark), *found)
    blocks = benchmark_blocks(benchmark, checks, is_skill_benchmark(candidate, config))
    write_json(path / "benchmark.json", benchmark)
    write_atomic(path / "benchmark.md", as_markdown(blocks))
    ungraded = any(side.ungraded for side in (candidate, baseline) if side)
    return Aggregate(benchmark, checks, ungraded and (path / "run.json").is_file())


_Previous = tuple[Benchmark, Comparison | None]


def _iteration_before(candidate: ArmScores, notes: list[str]) -> _Previous | None:
    """Iteration N-1 or, if that was stopped early, the one before it."""
    path = candidate.results.run.path.resolve()
    others, number = iterations(path.parent), iteration_number(path) or 0
    while folder := others.get(number := number - 1):
        try:
            found = _previous(folder, candidate)
        except InputError as error:
            notes.append(f"No comparison with iteration {number}: {error}")
            return None
        if not found[0].stopped_early:
            return found
        notes.append(f"Iteration {number} was stopped early, so it does not serve as a reference.")
    return None


def _previous(path: Path, candidate: ArmScores) -> _Previous:
    """A folder's trials are aggregated afresh, since another tool's benchmark.json may count them differently."""
    if not path.is_dir() or not has_results(path):
        return read_document(path / "benchmark.json" if path.is_dir() else path, Benchmark), None
    old = choose_arm(load_results(path), None, "--arm", usual=candidate.arm.name)
    fresh = benchmark_json("", 0, old, choose_baseline(old, None), []) | {"iteration": iteration_number(path)}
    comparable = shared_ids(old, candidate) and not fresh["stopped_early"]
    return Benchmark.model_validate(fresh), pair_up([old], candidate, shared_tasks=True) if comparable else None
