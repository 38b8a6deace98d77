"""The config that `harness bench` runs: its file, as the command's flags change it."""

from collections.abc import Sequence
from pathlib import Path

from harness.bench.workspace import DEMO
from harness.files import bundled
from harness.runs.config import Config, load_config


def load_bench_config(file: Path, *, ids: Sequence[str] = (), confirm: bool = False) -> Config:
    """Loads the file, or the demo's. `ids` take the place of its tasks, and `confirm` asks for a reference."""
    config = load_config(bundled("images") / "demo" / "nightly.json" if str(file) == DEMO else file)
    if confirm:
        config = config.model_copy(update={"fail_on_regression": True})
    if not ids:
        return config
    # A reference of the whole set cannot judge a few tasks, and a try at them needs none.
    changes: dict[str, object] = {"ids": list(ids), "sample": None, "reference": []}
    if config.fail_on_regression:
        changes["fail_on_regression"] = None
    return config.model_copy(update=changes)
