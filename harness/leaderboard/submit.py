"""`harness submit`: a run as the two trees that the leaderboard asks for. Nothing is uploaded."""

import gzip
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.errors import InputError
from harness.files import write_atomic, write_json
from harness.grading.settings import STRICT
from harness.leaderboard import entry
from harness.leaderboard.submitted import SubmittedTrial, as_submitted, report_of, why_untrue
from harness.leaderboard.traces import stored_traces, traces_in
from harness.reopening.origin import set_of
from harness.runs.formats.official_logs import PACKED_LOG_FILE
from harness.runs.store.records import Arm, TrialRecord
from harness.runs.store.result import PATCH_FILE, REPORT_FILE
from harness.runs.store.run import Run, load_run
from harness.tasks.task import TaskSet
from harness.workflows.results.export import prediction_line
from harness.workflows.results.report import require_a_plan

REPOSITORY, PREDICTIONS_FILE = "submission-repo", "all_preds.jsonl"
# The official harness spells a slash as two underscores.
_ABSOLUTE = re.compile(r"(?:^|[/=: ]|__)(?:[/\\]|__)")
MAX_PACKED_LOG_BYTES = 50 * 2**20
"""The leaderboard refuses a larger one."""


@dataclass(frozen=True)
class SubmitOptions:
    """What the user says. None is for the run to tell."""

    spec: str | None = None
    arm: str | None = None
    trial: int | None = None
    name: str | None = None
    split: str | None = None
    trajs: Path | None = None


@dataclass
class Submitted:
    """What was written, and what the submitter must know of it. The dicts give a cause for each instance id."""

    entry: Path
    """From the folder that was written."""
    tasks: int
    claimed: list[str] = field(default_factory=list)
    untrue: dict[str, str] = field(default_factory=dict)
    """Claims that the official rule gives, and the strict one does not."""
    unclaimed: dict[str, str] = field(default_factory=dict)
    """Passes by the strict rule that the official one misses."""
    gaps: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def submit(folder: Path, out: Path, options: SubmitOptions) -> Submitted:
    run = require_a_plan(load_run(folder))
    arm, trial = _chosen(run, options)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty, and may hold files that you filled in. Give another --out")
    tasks = set_of(folder, run.info, options.spec)
    tasks.require_swe_bench("submit")
    rows = {row.instance_id: row for row in run.trials if (row.arm, row.trial) == (arm.name, trial)}
    out.mkdir(parents=True, exist_ok=True)
    # A submission that was cut short must not look whole.
    with TemporaryDirectory(prefix=".draft-", dir=out) as draft:
        submitted = _write(Path(draft), run, arm, rows, tasks, options)
        for tree in sorted(Path(draft).iterdir(), reverse=True):
            tree.rename(out / tree.name)
    return submitted


def _chosen(run: Run, options: SubmitOptions) -> tuple[Arm, int]:
    if run.info.kind in ("import", "validate") or run.info.rule.counts_partial_credit:
        raise InputError(f"{run.path} holds no patches with their test logs. Grade the patches with `harness eval`")
    arms = {arm.name: arm for arm in run.info.arms}
    arm = arms.get(options.arm or "") if options.arm or len(arms) > 1 else run.info.arms[0]
    if not arm:
        problem = f"has no arm {options.arm!r}" if options.arm else "has several arms"
        raise InputError(f"{run.path} {problem}; give --arm one of: {', '.join(arms)}")
    if options.trial is None and arm.trials > arm.repeat:
        raise InputError(
            f"{arm.name} has {arm.trials // arm.repeat} samples a task, and the leaderboard takes one. "
            "Give --trial N, or submit the arm that `harness eval --choose-by` makes"
        )
    if (options.trial or 1) > arm.trials:
        raise InputError(f"--trial {options.trial}: {arm.name} has {arm.trials} trial(s) a task")
    return arm, options.trial or 1


def _write(
    root: Path, run: Run, arm: Arm, rows: dict[str, TrialRecord], tasks: TaskSet, options: SubmitOptions
) -> Submitted:
    model = ", ".join(map(_without_a_path, (arm.model or arm.name).split(", ")))
    name = _without_a_path((options.name or "").strip() or arm.chosen_from or arm.name)
    split = _split(run, options)
    folder = f"{datetime.now(UTC):%Y%m%d}_{_as_folder(name.replace('/', '__'))}"
    submitted = Submitted(Path("experiments", "evaluation", split, folder), len(tasks.tasks))
    asked, lines = {task.instance_id for task in run.info.set.tasks}, []
    lists: dict[str, list[str]] = {kind: [] for kind in entry.LISTS}
    for task in sorted(tasks.tasks, key=lambda task: task.instance_id):
        row = rows.get(task.instance_id)
        trial = (
            as_submitted(run, task, row) if task.instance_id in asked else SubmittedTrial(task, gap="not in the run")
        )
        _write_logs(root / REPOSITORY / "logs" / task.instance_id, trial)
        lines.append(prediction_line(task.instance_id, model, trial.patch or b""))
        _take_note(submitted, run, row, trial)
        if kind := entry.list_of(trial):
            lists[kind].append(task.instance_id)
    write_atomic(root / REPOSITORY / PREDICTIONS_FILE, "".join(lines).encode())

    tree = root / submitted.entry
    for file, content in ({entry.RESULTS_FILE: lists} | entry.tallies(tasks, set(submitted.claimed))).items():
        write_json(tree / "results" / file, content)
    write_atomic(tree / "metadata.yaml", entry.metadata(name, model, arm))
    write_atomic(tree / "README.md", entry.readme(name, run.info.set.name, len(submitted.claimed), submitted.tasks))

    traced = set()
    for instance_id, file, text in (
        traces_in(options.trajs, rows) if options.trajs else stored_traces(run, rows.values())
    ):
        write_atomic(root / REPOSITORY / "trajs" / file, text)
        traced.add(instance_id)
    submitted.notes = _notes(run, arm, split, untraced=len(tasks.by_id.keys() - traced - set(lists["no_generation"])))
    return submitted


def _write_logs(folder: Path, trial: SubmittedTrial) -> None:
    if not (trial.patch and trial.patch.strip()):
        return
    write_atomic(folder / PATCH_FILE, trial.patch)
    if trial.log is None or trial.reading is None:
        return
    packed = gzip.compress(trial.log, mtime=0)
    if len(packed) > MAX_PACKED_LOG_BYTES:
        raise InputError(f"{folder.name}: its log passes the leaderboard's limit of 50 MiB after gzip")
    write_atomic(folder / PACKED_LOG_FILE, packed)
    write_json(folder / REPORT_FILE, report_of(trial.task, trial.patch, trial.reading))


def _take_note(submitted: Submitted, run: Run, row: TrialRecord | None, trial: SubmittedTrial) -> None:
    name = trial.task.instance_id
    if trial.gap:
        submitted.gaps[name] = trial.gap
    elif row and trial.resolved:
        submitted.claimed.append(name)
        if cause := why_untrue(run, row, trial):
            submitted.untrue[name] = cause
    elif row and row.resolved and trial.reading:
        submitted.unclaimed[name] = row.note or trial.reading.why_not


def _split(run: Run, options: SubmitOptions) -> str:
    if options.split is None:
        return entry.split_of(run.info.set.name) or _as_folder(Path(run.info.set.name).stem)
    if options.split.lower() not in entry.SPLITS:
        raise InputError(f"--split takes {', '.join(entry.SPLITS)}")
    return options.split.lower()


def _notes(run: Run, arm: Arm, split: str, untraced: int) -> list[str]:
    notes = list(arm.warnings)
    if arm.gold:
        notes.append("These are the gold patches, and no system's.")
    if run.info.rule.name != STRICT or run.info.rule.logs_only:
        notes.append("This run asked for no proof, so only its patches and logs could show a claim to be untrue.")
    if split not in entry.SPLITS:
        notes.append(f"The leaderboard has no split called {split}. If the set is one of its own, give --split.")
    if untraced:
        notes.append(f"The leaderboard asks for trajectories, and {untraced:,} task(s) have none. Give --trajs DIR.")
    return notes


def _without_a_path(name: str) -> str:
    """A name without its folders, since a model is often named by the path of its weights."""
    parts = [part for part in re.split(r"[/\\]|__", name) if part.strip("._")]
    is_a_path = _ABSOLUTE.search(name) or name.startswith(("~", ".")) or len(parts) > 3
    return " ".join(((parts or ["model"])[-1] if is_a_path else name).split())


def _as_folder(name: str) -> str:
    return re.sub(r"[^\w.+@=-]+", "-", name, flags=re.ASCII).strip(".-")[:150] or "system"
