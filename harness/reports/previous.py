"""An iteration against the one before it, from the benchmark.json of each."""

from typing import Any

from pydantic import BaseModel

from harness.analysis.comparison import Comparison
from harness.runs.config import Amount, Share

HALF = 0.5


class Figures(BaseModel):
    pass_rate: Share
    highest_pass_rate: Share = 0
    avg_tokens: Amount | None = None
    avg_duration_seconds: Amount | None = None

    @property
    def high(self) -> float:
        return max(self.pass_rate, self.highest_pass_rate)


class Summary(BaseModel):
    with_skill: Figures
    improvement_ratio: Amount | None = None
    baseline: Figures | None = None


class EvalFigures(BaseModel):
    eval_id: int | str
    eval_name: str | None = None
    with_skill: Figures | None = None
    note: str = ""


class Benchmark(BaseModel):
    """What a comparison needs of a benchmark.json, be it ours or skill-forge's."""

    iteration: int | None = None
    stopped_early: bool = False
    summary: Summary
    per_eval: list[EvalFigures] = []


def against_previous(now: Benchmark, before: Benchmark, paired: Comparison | None) -> dict[str, Any]:
    """`paired` is there when the previous trials are, and tells change from noise."""
    new, old = now.summary.with_skill, before.summary.with_skill
    earlier = {str(entry.eval_id): entry for entry in before.per_eval}
    marks = {
        str(paired.new.describe(change.instance_id).eval_id): change.evidence
        for change in ((*paired.lost, *paired.gained) if paired else ())
        if paired
    }
    moved: dict[bool, list[dict[str, Any]]] = {True: [], False: []}
    for entry in now.per_eval:
        was = earlier.get(str(entry.eval_id))
        if not was or not was.with_skill or not entry.with_skill:
            continue
        worse = _fell(was.with_skill, entry.with_skill)
        if worse or _fell(entry.with_skill, was.with_skill):
            moved[worse].append(
                {
                    "eval_id": entry.eval_id,
                    "eval_name": entry.eval_name,
                    "previous": was.with_skill.pass_rate,
                    "current": entry.with_skill.pass_rate,
                    "evidence": marks.get(str(entry.eval_id), "not tested"),
                    "note": entry.note if worse else f"before: {was.note}" if was.note else "",
                }
            )
    # skill-forge's script writes 0 for an unknown figure, and makes up a ratio where the baseline has no pass.
    previous = {
        "pass_rate": old.pass_rate,
        "avg_tokens": old.avg_tokens or None,
        "avg_duration_seconds": old.avg_duration_seconds or None,
        "improvement_ratio": (
            before.summary.improvement_ratio if before.summary.baseline and before.summary.baseline.pass_rate else None
        ),
    }
    return {
        "previous_iteration": before.iteration,
        "previous": previous,
        "pass_rate_delta": _delta(new.pass_rate, old.pass_rate),
        "token_delta": _delta(new.avg_tokens, previous["avg_tokens"]),
        "duration_delta": _delta(new.avg_duration_seconds, previous["avg_duration_seconds"]),
        "improvement_ratio_delta": _delta(now.summary.improvement_ratio, previous["improvement_ratio"]),
        "new_regressions": moved[True],
        "new_improvements": moved[False],
        "evals_not_in_both": len(earlier.keys() ^ {str(entry.eval_id) for entry in now.per_eval}),
        "p_value": paired and paired.p_value,
        "regressed": paired and paired.regressed,
        "smallest_detectable_drop": paired and paired.detectable,
    }


def _fell(before: Figures, after: Figures) -> bool:
    """From mostly passing to mostly failing, however the ungraded trials end."""
    return before.pass_rate >= HALF >= after.high and before.pass_rate > after.high


def _delta(new: float | None, old: float | None) -> float | None:
    return None if new is None or old is None else round(new - old, 4)
