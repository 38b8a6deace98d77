"""`harness import`: published verdicts, as a run that can be reported, compared and gated."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.analysis.scores import arm_scores
from harness.analysis.wording import count, rate_range
from harness.errors import InputError
from harness.files import shown_path
from harness.grading.status import Status
from harness.reports.blocks import one_line, terminal_table
from harness.runs.formats.published import ABSENT, NOT_COVERED, PublishedResults, PublishedVerdict, read_attempts
from harness.runs.formats.skill_forge import LoadedRun
from harness.runs.store.folder import open_run
from harness.runs.store.records import PUBLISHED, Arm, Rule, RunInfo, SetInfo, TrialRecord
from harness.runs.store.result import failures
from harness.runs.store.run import Run, load_run
from harness.tasks.sets import load_set

MAX_TRIALS = 2_000_000
_NAMELESS = {"results", "summary", "report", "per_instance_details"}


@dataclass(frozen=True)
class Labels:
    """What the user says of the system, where its files do not."""

    name: str | None = None
    model: str | None = None
    agent: str | None = None
    published_percent: float | None = None


def import_run(
    files: Sequence[Path], spec: str, out: Path, labels: Labels, systems: Sequence[str] = (), ids: Sequence[str] = ()
) -> Run:
    _check_paths(files, out)
    arms = _arms(files, labels, systems)
    tasks = load_set(spec, ids=ids or None)
    set_info, known = SetInfo.of(tasks.name, tasks.tasks), set(tasks.by_id)
    if len(known) * sum(map(len, arms.values())) > MAX_TRIALS:
        raise InputError(f"these files make more than the limit of {MAX_TRIALS:,} trials")
    for attempt in (attempt for attempts in arms.values() for attempt in attempts):
        # Of a few chosen tasks, a list of successes may well name none.
        if attempt.verdicts and known.isdisjoint(attempt.verdicts) and (attempt.unlisted is ABSENT or not ids):
            example = next(iter(attempt.verdicts))[:200]
            raise InputError(f"{attempt.source}: none of its ids, such as {example!r}, is in {tasks.name}")
    arms = {name: [_within(attempt, known) for attempt in attempts] for name, attempts in arms.items()}
    trials = [
        _trial(name, number, task.instance_id, attempt.verdicts.get(task.instance_id, attempt.unlisted))
        for name, attempts in arms.items()
        for number, attempt in enumerate(attempts, 1)
        for task in tasks.tasks
    ]
    described = [_arm(name, attempts, labels, known) for name, attempts in arms.items()]
    info = RunInfo(kind="import", set=set_info, arms=described, rule=Rule(name=PUBLISHED))
    with open_run(out, info) as folder:
        folder.begin(trials)
    return folder.run


def describe_import(run: Run) -> str:
    tasks, rows = len(run.info.set.tasks), []
    for scores in arm_scores(LoadedRun(run)):
        arm, tally = scores.arm, f"{scores.resolved:,} of {scores.requested:,}"
        published = "" if arm.published_percent is None else f"{arm.published_percent}%"
        rows.append([arm.name, str(arm.trials), tally, rate_range(scores.low, scores.high), published])
    notes = [f"{arm.name}: {warning}" for arm in run.info.arms for warning in arm.warnings]
    if run.ungraded:
        notes.append(f"Incomplete: {count(run.ungraded, 'trial')} ungraded.")
        causes = Counter(trial.note for trial in run.trials if not trial.status.policy.graded)
        notes += [f"{times:,} x {cause}" for cause, times in causes.most_common(5)]
    return "\n".join(
        [
            one_line(f"Imported {count(tasks, 'task')} of {run.info.set.name} into {run.path}", 1000),
            terminal_table(["arm", "trials", "resolved", "rate", "published"], rows),
            *(one_line(f"! {note}", 1000) for note in notes),
        ]
    )


def _check_paths(files: Sequence[Path], out: Path) -> None:
    sources = [file.resolve() for file in files]
    if len(set(sources)) < len(sources):
        raise InputError("a file is named twice, and would count as two trials")
    taken = [out / name for name in ("run.json", "trials.jsonl", "summary.json") if (out / name).exists()]
    if any(file.resolve() in sources for file in taken):
        raise InputError(f"{out}: the import would overwrite the file that it reads; choose another --out")
    for file in files:
        if file.name == "summary.json" and file.with_name("run.json").exists() and _rules_differ(load_run(file.parent)):
            raise InputError(
                f"{file} has the strict rule's verdicts, and an import takes them for the leaderboard's. "
                "Its folder needs no import: give that to `report`, `compare` or `gate`"
            )


def _rules_differ(run: Run) -> bool:
    return any(row.leaderboard_resolved not in (None, row.resolved) for row in run.trials)


def _within(attempt: PublishedResults, known: set[str]) -> PublishedResults:
    """A summary of one shard, or of a few chosen tasks, says nothing of the others."""
    if attempt.total is not None and attempt.total < len(known):
        return replace(attempt, unlisted=NOT_COVERED) if attempt.unlisted is ABSENT else attempt
    return attempt


def _arms(files: Sequence[Path], labels: Labels, systems: Sequence[str]) -> dict[str, list[PublishedResults]]:
    by_file = {file: read_attempts(file) for file in files}
    attempts = [attempt for found in by_file.values() for attempt in found]
    if sum(file.name == "report.json" for file in files) > 1 and _each_its_own_task(attempts):
        raise InputError("each report.json holds another task, and several files are trials: name their folder")
    if systems:
        named = list(dict.fromkeys(attempt.system for attempt in attempts if attempt.system))
        chosen = {_system(wanted, named) for wanted in systems}
        attempts = [attempt for attempt in attempts if attempt.system in chosen]
    arms: dict[str, list[PublishedResults]] = {}
    own_file = next((file for file in files if any(not one.system for one in by_file[file])), files[0])
    for attempt in attempts:
        arms.setdefault(attempt.system or _file_name(own_file), []).append(attempt)
    if len(arms) > 1 and (labels.name or labels.model or labels.published_percent is not None):
        raise InputError("--name, --model and --published describe one system; pick it with --system")
    return {labels.name or name: found for name, found in arms.items()}


def _each_its_own_task(attempts: Sequence[PublishedResults]) -> bool:
    return all(len(one.verdicts) == 1 for one in attempts) and len({min(one.verdicts) for one in attempts}) > 1


def _system(wanted: str, named: Sequence[str]) -> str:
    near = [name for name in named if wanted.strip().lower() in name.lower()]
    found = [name for name in near if name.lower() == wanted.strip().lower()] or near
    if len(found) != 1:
        choices = "; ".join(found or named) or "none, as the files name no systems"
        raise InputError(f"--system {wanted!r} matches {count(len(found), 'system')}. Choose from: {choices}")
    return found[0]


def _file_name(file: Path) -> str:
    """The leaderboard keeps each system as SYSTEM/results/results.json."""
    path = file.resolve()
    names = [path.name if path.is_dir() else path.stem, *(parent.name for parent in path.parents)]
    return next((name for name in names if name and name not in _NAMELESS), "imported")


def _arm(name: str, attempts: Sequence[PublishedResults], labels: Labels, known: set[str]) -> Arm:
    warnings = [warning for attempt in attempts for warning in _mismatches(attempt, known)]
    published = labels.published_percent
    # A figure published for more tasks, or for one trial of several, is not a figure for this run.
    if published is None and len(attempts) == 1 and known.issuperset(attempts[0].verdicts):
        published = attempts[0].published_percent
    passes = sum(v.status is Status.RESOLVED for one in attempts for task, v in one.verdicts.items() if task in known)
    found = 100 * passes / len(known) / len(attempts)
    if published is not None and abs(found - published) > 0.05 + 1e-9:
        warnings.append(
            f"the verdicts give {found:.2f}% of {count(len(known), 'task')}, not the published {published}%"
        )
    model = labels.model or attempts[0].system
    return Arm(
        name=name, model=model, agent=labels.agent, trials=len(attempts), published_percent=published, warnings=warnings
    )


def _mismatches(attempt: PublishedResults, known: set[str]) -> Iterator[str]:
    source = shown_path(Path(attempt.source))
    if outside := sorted(attempt.verdicts.keys() - known):
        yield f"left out {count(len(outside), 'id')} outside the set, such as {outside[0][:200]} ({source})"
    elif attempt.total not in (None, len(known)):
        yield f"the summary covers {attempt.total} tasks, and the set has {len(known)} ({source})"
    if missing := sum(attempt.verdicts.get(task, attempt.unlisted).note == ABSENT.note for task in known):
        yield f"no verdict for {count(missing, 'task')}, counted as not resolved ({source})"


def _trial(arm: str, number: int, instance_id: str, verdict: PublishedVerdict) -> TrialRecord:
    resolved = verdict.status is Status.RESOLVED if verdict.status.policy.graded else None
    fields = verdict._asdict() | {"resolved": resolved, "leaderboard_resolved": resolved}
    if verdict.failed_tests:
        fields |= failures(verdict.failed_tests)
    if resolved:
        fields |= {"proved": False, "no_proof": "its verdict was reached elsewhere"}
    return TrialRecord(instance_id=instance_id, arm=arm, trial=number, **fields)
