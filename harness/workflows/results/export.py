"""`harness export`: an arm's patches as a predictions file."""

import json
from pathlib import Path

from harness.errors import InputError
from harness.files import write_atomic
from harness.grading.status import Status
from harness.runs.store.folder import RUN_FILES
from harness.runs.store.records import Arm, RunInfo, TrialRecord
from harness.runs.store.result import PATCH_FILE
from harness.runs.store.run import Run, load_run, read_stored, trial_path


def export(folder: Path, out: Path, arm: str | None = None, trial: int = 1) -> tuple[int, list[str]]:
    """Writes the file. Returns how many rows it has, and what it lacks through no fault of the arm."""
    run = load_run(folder)
    chosen = _chosen_arm(run, arm, trial)
    if out.is_dir():
        raise InputError(f"{out} is a folder, and --out names the file to write, such as {out / 'predictions.jsonl'}")
    if out.resolve() in [(folder / name).resolve() for name in RUN_FILES]:
        raise InputError(f"{out} belongs to the run; give another name")
    rows = {row.instance_id: row for row in run.trials if (row.arm, row.trial) == (chosen.name, trial)}
    lines, gaps = [], _gaps_in_the_plan(run.info)
    for name in (task.instance_id for task in run.info.set.tasks):
        row = rows.get(name)
        patch, gap = submitted_patch(run, row) if row else (None, "it never ran to its end")
        if gap:
            gaps.append(f"{name}: {gap}")
        elif patch is not None:
            lines.append(prediction_line(name, chosen.model or chosen.name, patch))
    if not (lines or gaps):
        raise InputError(f"{folder} holds no patch of {chosen.name}")
    write_atomic(out, "".join(lines).encode())
    return len(lines), gaps


def prediction_line(instance_id: str, model: str, patch: bytes) -> str:
    fields = {"instance_id": instance_id, "model_name_or_path": model}
    return json.dumps(fields | {"model_patch": patch.decode(errors="surrogateescape")}) + "\n"


def submitted_patch(run: Run, row: TrialRecord) -> tuple[bytes | None, str]:
    """The arm's answer, if it gave one; or else why that is missing through no fault of the arm."""
    if row.patch_masked and row.status is not Status.AGENT_FAILED:
        return None, "its patch held a secret, which the stored copy lacks"
    patch = _stored_patch(run, row)
    if patch is not None or row.status is Status.NO_PREDICTION:
        return patch, ""
    return None, "its patch is no longer stored" if row.status.policy.graded else row.note or row.status


def _chosen_arm(run: Run, name: str | None, trial: int) -> Arm:
    if run.info.kind == "import":
        raise InputError(f"{run.path} holds no patch: it is an imported run")
    arms = {arm.name: arm for arm in run.info.arms}
    chosen = arms.get(name or run.info.arms[0].name)
    if not chosen or trial > chosen.trials:
        has = ", ".join(f"{arm.name} ({arm.trials} trials)" for arm in run.info.arms)
        raise InputError(f"{run.path} has no such arm and trial. It has: {has}")
    return chosen


def _gaps_in_the_plan(info: RunInfo) -> list[str]:
    gaps = []
    if info.shard and info.shard[1] > 1:
        gaps.append(f"the other shards: this is {info.shard[0]} of {info.shard[1]}, and `harness merge` joins them")
    if info.stopped_early:
        gaps.append("the rest of the run, which was stopped once its gate was decided")
    return gaps


def _stored_patch(run: Run, row: TrialRecord) -> bytes | None:
    """The arm's answer, if there is one. An agent that failed submitted nothing, so its patch is empty."""
    if row.status is Status.AGENT_FAILED:
        return b""
    patch = read_stored(trial_path(run, row.folder) / PATCH_FILE) if row.folder else None
    # An outage leaves an empty patch too.
    if patch is not None and not patch.strip() and not row.status.policy.graded:
        return None
    return patch
