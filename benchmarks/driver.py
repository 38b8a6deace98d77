"""The driver's own time and memory for each trial, from 500 to 50,000 trials.

Usage: python -m benchmarks.driver
Many arms hand in the same patches, so each trial is planned, scheduled and stored, with a verdict from the cache.
"""

import json
import os
import tempfile
from pathlib import Path

from benchmarks.measure import measure
from harness.tasks.formats.demo import load_demo
from harness.tasks.formats.swebench import row_from_task
from harness.tasks.formats.swebench.recipe_columns import recipe_to_row

TASKS = 50


def write_rows(path, rows):
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def main(folder):
    os.environ["HARNESS_CACHE"] = str(folder / "cache")
    task, ids = load_demo().tasks[0], [f"task-{number}" for number in range(TASKS)]
    row = row_from_task(task) | recipe_to_row(task.recipe)
    rows = write_rows(folder / "set.jsonl", (row | {"instance_id": name} for name in ids))

    def grade(arms, out):
        patches = (
            {"instance_id": name, "model_name_or_path": f"arm-{arm}", "model_patch": task.patch}
            for arm in range(arms)
            for name in ids
        )
        file = write_rows(folder / "predictions.jsonl", patches)
        return measure("eval", "--set", rows, "--predictions", file, "--no-warm", "--out", folder / out)

    for run in ("filling the cache", "confirming it"):
        grade(1, run)
    least = grade(1, "least")
    print(f"{TASKS} trials: {least.wall:.1f} s, {least.megabytes:.0f} MB. Beyond those, for each trial:")
    for arms in (10, 100, 1000):
        used, more = grade(arms, str(arms)), (arms - 1) * TASKS
        wall, cpu, memory = (1000 * (mine - base) / more for mine, base in zip(used, least, strict=True))
        whole = f"{used.wall:.1f} s, {used.megabytes:.0f} MB"
        print(f"{arms * TASKS:>6} trials ({whole}): {wall:.1f} ms, {cpu:.1f} ms of CPU, {memory:.1f} kB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
