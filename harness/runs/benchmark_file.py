"""What a comparison needs of a benchmark.json, be it ours or skill-forge's."""

from pathlib import Path

from pydantic import BaseModel, Field

from harness.runs.config import Amount, Share, read_document

_MOST_TRIALS = 10_000


class Figures(BaseModel):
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
    iteration: int | None = None
    stopped_early: bool = False
    rule: str | None = None
    summary: Summary
    leaderboard_summary: Summary | None = None
    per_eval: list[PerEval] = []


def load_benchmark(path: Path) -> BenchmarkFile:
    """From the file, or from the folder that holds it."""
    return read_document(path / "benchmark.json" if path.is_dir() else path, BenchmarkFile)
