"""An arm's patches as a predictions file."""

import json
from pathlib import Path

from harness.errors import InputError
from harness.files import write_atomic
from harness.grading.status import Status
from harness.runs.official_logs import read_stored
from harness.runs.result import PATCH_FILE
from harness.runs.run import load_run


def export(folder: Path, out: Path, arm: str | None = None, trial: int = 1) -> int:
    """The number of rows. An agent that failed submitted nothing, so its patch is empty."""
    run = load_run(folder)
    arms = {one.name: one for one in run.info.arms}
    if not (chosen := arms.get(arm or run.info.arms[0].name)) or trial > chosen.trials:
        has = ", ".join(f"{one.name} ({one.trials} trials)" for one in run.info.arms)
        raise InputError(f"{folder} has no such arm and trial. It has: {has}")
    if out.resolve() == (folder / "trials.jsonl").resolve():
        raise InputError(f"{out} belongs to the run; give another name")
    lines = []
    for row in run.trials:
        if (row.arm, row.trial) == (chosen.name, trial) and row.folder:
            path = folder / row.folder / PATCH_FILE
            if not path.resolve().is_relative_to(folder.resolve()):
                raise InputError(f"{path} lies outside the run")
            if (patch := read_stored(path)) is not None:
                text = "" if row.status is Status.AGENT_FAILED else patch.decode(errors="surrogateescape")
                fields = {"instance_id": row.instance_id, "model_name_or_path": chosen.model or chosen.name}
                lines.append(json.dumps(fields | {"model_patch": text}) + "\n")
    if not lines:
        raise InputError(f"{folder} holds no patch of {chosen.name}")
    write_atomic(out, "".join(lines))
    return len(lines)
