"""`harness import`: other tools' verdicts, as a run that can be reported, compared and gated."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.analysis.wording import count
from harness.errors import InputError
from harness.files import ID_PATTERN, shown_path, write_atomic
from harness.grading.status import Status
from harness.logs import Logger
from harness.runs.formats import harbor
from harness.runs.formats.registry import read_results
from harness.runs.formats.results import ABSENT, PublishedResults, PublishedTrial, PublishedVerdict, by_arm, no_verdict
from harness.runs.pairing import same_evals, spare_id, traits_of_evals
from harness.runs.store.folder import RUN_FILES, arm_folders, open_run, trial_folder
from harness.runs.store.records import MAX_TRIALS, PUBLISHED, REWARD, Arm, Rule, RunInfo, SetInfo, TaskInfo, TrialRecord
from harness.runs.store.run import Run, load_run
from harness.tasks.sets import load_any_set
from harness.tasks.task import TaskSet, require_known

_log = Logger(__name__)

_NOT_COVERED = no_verdict("the summary covers fewer tasks than the set")
_NEEDS_NO_IMPORT = "needs no import: give it to `report`, `compare` or `gate`"
_NAMELESS = {"results", "summary", "report", "per_instance_details"}


@dataclass(frozen=True)
class Labels:
    """What the user says of the system, where its files do not."""

    name: str | None = None
    model: str | None = None
    agent: str | None = None
    published_percent: float | None = None


def import_run(
    files: Sequence[Path],
    spec: str | TaskSet | None,
    out: Path,
    labels: Labels,
    systems: Sequence[str] = (),
    ids: Sequence[str] = (),
) -> Run:
    if not (labels.published_percent is None or 0 <= labels.published_percent <= 100):
        raise InputError("--published is a percentage, from 0 to 100")
    _check_paths(files, out)
    by_file = {file: read_results(file) for file in files}
    for file, results in by_file.items():
        _refuse_uneven(file, results)
    rule, *other_rules = dict.fromkeys(results.rule for results in by_file.values())
    if other_rules:
        raise InputError(f"these files were graded by different rules ({rule}; {other_rules[0]}): import them apart")
    joined = _joined(by_file.values())
    if spec is None:
        task_set = _own_set(joined, ids)
    else:
        tasks = load_any_set(spec, ids=ids or None) if isinstance(spec, str) else spec
        rule = _rule_on(tasks, rule)
        by_file = {file: _as_of_the_set(results, tasks) for file, results in by_file.items()}
        task_set = _given_set(tasks, joined.contents if rule == REWARD else {})
    arms = _arms(by_file, labels, systems)
    names = [task.instance_id for task in task_set.tasks]
    known = set(names)
    if len(known) * sum(map(len, arms.values())) > MAX_TRIALS:
        raise InputError(f"these files make more than the limit of {MAX_TRIALS:,} trials")

    described, rows = [], list[tuple[TrialRecord, PublishedTrial]]()
    for name, given in arms.items():
        for trial in given:
            # Of a few chosen tasks, a list of successes may well name none.
            if trial.verdicts and known.isdisjoint(trial.verdicts) and (trial.unlisted is ABSENT or not ids):
                example = next(iter(trial.verdicts))[:200]
                raise InputError(f"{trial.source}: none of its ids, such as {example!r}, is in {task_set.name}")
        trials = [_within(trial, known) for trial in given]
        for number, trial in enumerate(trials, 1):
            rows += [(trial.verdicts.get(task, trial.unlisted).row(task, name, number, rule), trial) for task in names]
        described.append(_arm(name, trials, labels, known))
    info = RunInfo(kind="import", set=task_set, arms=described, rule=Rule(name=rule))
    with open_run(out, info) as folder:
        for warning in (warning for results in by_file.values() for warning in results.warnings):
            _log.warning(warning)
        places = arm_folders(arms)
        folder.begin([_with_files(row, trial, out, places[row.arm]) for row, trial in rows])
    return folder.run


def _joined(sources: Collection[PublishedResults]) -> PublishedResults:
    """The tasks that the sources list, with their hashes. Trials of two versions of a task cannot be pooled."""
    contents: dict[str, str] = {}
    for name, content in (pair for results in sources for pair in results.contents.items()):
        if contents.setdefault(name, content) != content:
            raise InputError(f"these jobs ran different versions of the task {name[:200]!r}: import them apart")
    tasks = dict.fromkeys(name for results in sources for name in results.tasks)
    return PublishedResults([], next(iter(sources)).rule, tuple(tasks), contents=contents)


def _own_set(joined: PublishedResults, ids: Sequence[str]) -> SetInfo:
    if joined.rule != REWARD:
        raise InputError("give --set, the tasks that these verdicts are of. Only a Harbor job needs none")
    require_known(ids, list(joined.tasks), "the job")
    chosen = tuple(name for name in joined.tasks if not ids or name in ids)
    for name in chosen:
        if not re.fullmatch(ID_PATTERN, name):
            raise InputError(f"the job's task {name[:200]!r} has a name that a run cannot hold; leave it out by --ids")
    return replace(joined, tasks=chosen).own_set()


def _given_set(tasks: TaskSet, contents: dict[str, str]) -> SetInfo:
    infos = [TaskInfo.of(task, tasks) for task in tasks.tasks]
    for info in infos:
        info.content = contents.get(info.instance_id, info.content)
    return SetInfo.from_infos(tasks.name, infos)


def _rule_on(tasks: TaskSet, own: str) -> str:
    """The run's rule, given that of its sources. A reward for a task with tests is a verdict like any other."""
    if tasks.is_by_reward:
        if own != REWARD:
            raise InputError(f"{tasks.name} holds Harbor tasks, and these files are not a Harbor job")
        return REWARD
    if own not in (PUBLISHED, REWARD):
        return own
    if tasks.evals:
        raise InputError(f"{tasks.name}: its tasks have no tests, and these verdicts are not of evals")
    return PUBLISHED


def _with_files(row: TrialRecord, trial: PublishedTrial, run: Path, arm_folder: str) -> TrialRecord:
    """Copies what the source kept of a trial into the run."""
    files = trial.files[row.instance_id]() if row.instance_id in trial.files else {}
    if files:
        row.folder = trial_folder(arm_folder, row.instance_id, row.trial)
    for name, content in files.items():
        write_atomic(run / str(row.folder) / name, content)
    return row


def _check_paths(files: Sequence[Path], out: Path) -> None:
    # A job's result.json stands for its folder.
    is_of_a_job = [file.name == "result.json" and harbor.recognises(file) for file in files]
    sources = [(file.parent if is_part else file).resolve() for file, is_part in zip(files, is_of_a_job, strict=True)]
    if not sources:
        raise InputError("files: give at least one")
    if len(set(sources)) < len(sources):
        raise InputError("a file is named twice, and would count as two trials")
    taken = [out / name for name in RUN_FILES if (out / name).exists()]
    if any(path.resolve() in sources for path in (out, *taken)):
        raise InputError(f"{out}: the import would overwrite what it reads; choose another --out")
    for file in files:
        _refuse_if_misread(file)


def _refuse_if_misread(source: Path) -> None:
    """Refuses the summary or the folder of a run of ours, where importing it would change its meaning."""
    try:
        run = load_run(source.parent if source.name == "summary.json" else source)
    except InputError:
        return
    if any(row.leaderboard_resolved not in (None, row.resolved) for row in run.trials):
        raise InputError(
            f"{source} has the strict rule's verdicts, and an import takes them for the leaderboard's. "
            f"Its folder {_NEEDS_NO_IMPORT}"
        )
    if run.info.kind == "bench" and source.is_dir():
        raise InputError(f"{source} is a night of `harness bench`, which {_NEEDS_NO_IMPORT}")


def _refuse_uneven(source: Path, results: PublishedResults) -> None:
    """A run gives every task the same number of trials, so the ones that a task was never owed would be ungraded."""
    for trials in by_arm(results.trials, source.name).values():
        counts = {sum(task in trial.verdicts for trial in trials) for task in results.tasks}
        if len(counts - {0}) > 1:
            raise InputError(
                f"{source}: its tasks have different numbers of trials, which a run cannot hold. "
                "`compare`, `gate` and `aggregate` read it where it lies"
            )


def _as_of_the_set(results: PublishedResults, tasks: TaskSet) -> PublishedResults:
    """An iteration's results, under the ids that the same evals have in the set, and held to its assertions."""
    if not (results.evals and tasks.evals):
        return results
    pairs = same_evals(traits_of_evals(results.evals), traits_of_evals(tasks.evals))
    used = {*results.evals, *tasks.evals}
    ids = {}
    for name in results.evals:
        if name in pairs:
            ids[name] = pairs[name]
        else:
            ids[name] = spare_id(name, used) if name in tasks.evals else name

    def checked(name: str, verdict: PublishedVerdict) -> PublishedVerdict:
        entry = tasks.evals.get(ids[name])
        owed = sum(bool(one.weight) for one in entry.assertions) if entry else 0
        if verdict.status.policy.completed and len(verdict.assertions or ()) < owed:
            return no_verdict("not every assertion of the set has a ruling")
        return verdict

    trials = [
        replace(trial, verdicts={ids[name]: checked(name, verdict) for name, verdict in trial.verdicts.items()})
        for trial in results.trials
    ]
    return replace(results, trials=trials)


def _within(trial: PublishedTrial, known: set[str]) -> PublishedTrial:
    """The trial as one over the set. A summary of one shard, or of a few tasks, says nothing of the others."""
    if trial.unlisted is ABSENT and trial.total is not None and trial.total < len(known):
        return replace(trial, unlisted=_NOT_COVERED)
    return trial


def _arms(
    by_file: dict[Path, PublishedResults], labels: Labels, systems: Sequence[str]
) -> dict[str, list[PublishedTrial]]:
    files = list(by_file)
    trials = [trial for results in by_file.values() for trial in results.trials]
    if sum(file.name == "report.json" for file in files) > 1 and _each_its_own_task(trials):
        raise InputError("each report.json holds another task, and several files are trials: name their folder")
    if systems:
        named = list(dict.fromkeys(trial.system for trial in trials if trial.system))
        chosen = {_system(wanted, named) for wanted in systems}
        trials = [trial for trial in trials if trial.system in chosen]
    nameless = (file for file in files if any(not one.system for one in by_file[file].trials))
    arms = by_arm(trials, _file_name(next(nameless, files[0])))
    if len(arms) > 1 and (labels.name or labels.model or labels.published_percent is not None):
        raise InputError("--name, --model and --published describe one system; pick it with --system")
    return {labels.name or name: found for name, found in arms.items()}


def _each_its_own_task(trials: Sequence[PublishedTrial]) -> bool:
    return all(len(one.verdicts) == 1 for one in trials) and len({min(one.verdicts) for one in trials}) > 1


def _system(wanted: str, named: Sequence[str]) -> str:
    near = [name for name in named if wanted.strip().lower() in name.lower()]
    found = [name for name in near if name.lower() == wanted.strip().lower()] or near
    if len(found) != 1:
        choices = "; ".join(found or named) or "none, as the files name no systems"
        raise InputError(f"--system {wanted!r} matches {count(len(found), 'system')}. Choose from: {choices}")
    return found[0]


def _file_name(file: Path) -> str:
    """An arm's name, from its path. The leaderboard keeps each system as SYSTEM/results/results.json."""
    path = file.resolve()
    names = [path.name if path.is_dir() else path.stem, *(parent.name for parent in path.parents)]
    return next((name for name in names if name and name not in _NAMELESS), "imported")


def _arm(name: str, trials: Sequence[PublishedTrial], labels: Labels, known: set[str]) -> Arm:
    warnings = [warning for trial in trials for warning in _mismatches(trial, known)]
    published = labels.published_percent
    # A figure published for more tasks, or for one trial of several, is not a figure for this run.
    if published is None and len(trials) == 1 and known.issuperset(trials[0].verdicts):
        published = trials[0].published_percent
    passes = sum(v.status is Status.RESOLVED for one in trials for task, v in one.verdicts.items() if task in known)
    found = 100 * passes / len(known) / len(trials)
    if published is not None and abs(found - published) > 0.05 + 1e-9:
        warnings.append(
            f"the verdicts give {found:.2f}% of {count(len(known), 'task')}, not the published {published}%"
        )
    model, agent = labels.model or trials[0].model, labels.agent or trials[0].agent
    if len(agents := sorted({trial.agent for trial in trials if trial.agent})) > 1:
        warnings.append(f"its trials are of several versions of the agent: {', '.join(agents)}")
    return Arm(name=name, model=model, agent=agent, trials=len(trials), published_percent=published, warnings=warnings)


def _mismatches(trial: PublishedTrial, known: set[str]) -> Iterator[str]:
    source = shown_path(Path(trial.source))
    if outside := sorted(trial.verdicts.keys() - known):
        yield f"left out {count(len(outside), 'id')} outside the set, such as {outside[0][:200]} ({source})"
    elif trial.total not in (None, len(known)):
        yield f"the summary covers {trial.total} tasks, and the set has {len(known)} ({source})"
    if missing := sum(trial.verdicts.get(task, trial.unlisted).note == ABSENT.note for task in known):
        yield f"no verdict for {count(missing, 'task')}, counted as not resolved ({source})"
