"""The bundled set: eight fixes to a small library, and sample predictions for them."""

import shlex
import tomllib
from pathlib import Path
from typing import Any

from harness.files import bundled, read_text
from harness.tasks.formats.swebench.eval_script import eval_script
from harness.tasks.recipe import OwnEnvironment, Recipe, load_environment
from harness.tasks.task import Task, TaskSet

_FOLDER = bundled("images") / "demo"


def load_demo() -> TaskSet:
    environment = OwnEnvironment(**dict(load_environment(_FOLDER / "environment.toml")))
    recipe = Recipe(environment=environment, source=str(_FOLDER / "plainly.bundle"))
    rows = tomllib.loads(read_text(_FOLDER / "tasks.toml"))["tasks"]
    return TaskSet("demo", tuple(_task(row, recipe) for row in rows))


def sample_predictions() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_FOLDER / "predictions").glob("*.jsonl"))}


def _task(row: dict[str, Any], recipe: Recipe) -> Task:
    gold, tests = (read_text(_FOLDER / "patches" / f"{row['instance_id']}.{part}.patch") for part in ("gold", "test"))
    files = sorted({name.partition("::")[0] for name in row["fail_to_pass"] + row["pass_to_pass"]})
    script = eval_script(
        base_commit=row["base_commit"],
        test_patch=tests,
        test_command=shlex.join(["pytest", "-rA", *files]),
        setup=recipe.environment.install,
    )
    return Task(
        **row,
        repo="demo/plainly",
        version="1.0",
        patch=gold,
        test_patch=tests,
        eval_script=script,
        log_parser="parse_log_pytest",
        recipe=recipe,
    )
