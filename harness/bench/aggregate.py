"""Aggregates a stored iteration. For a night, that takes its own checks and its gate."""

from pathlib import Path

from harness.bench.gate import gate_run
from harness.bench.night import load_night
from harness.errors import InputError
from harness.runs.config import Config
from harness.workflows.results.aggregate import Aggregate, aggregate
from harness.workflows.results.compare import USUAL_ARMS, Arms


def aggregate_iteration(
    path: Path,
    config: Config | None = None,
    arms: Arms = USUAL_ARMS,
    *,
    skill_name: str | None = None,
    previous: Path | None = None,
) -> Aggregate:
    """`harness aggregate`. `skill_name` and `previous` take the place of the config's."""
    night = load_night(path)
    if config is None:
        config = night.config(path) if night else Config()
    flags = {"skill_name": skill_name, "previous_benchmark": previous}
    config = config.model_copy(update={name: value for name, value in flags.items() if value})
    if not night:
        return aggregate(path, config, arms)
    try:
        gate = gate_run(path, config, arms=arms)
    except InputError:
        # The figures need no reference. The check that does is left open.
        return aggregate(path, config.model_copy(update={"fail_on_regression": True}), arms)
    return aggregate(path, config, arms, gate)
