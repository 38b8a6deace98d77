"""Reads an iteration: its evals, and each arm's trials."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError
from harness.runs.formats import official_logs
from harness.runs.formats.results import PublishedResults, PublishedTrial, PublishedVerdict, no_verdict
from harness.runs.formats.skill_forge import layout
from harness.runs.formats.skill_forge.layout import EVAL_FOLDER, METADATA_FILE, TIMING_FILE
from harness.runs.formats.skill_forge.metadata import Declared, distinct, read_metadata
from harness.runs.formats.skill_forge.trial import read_trial, stored_rulings
from harness.runs.store.records import ASSERTIONS, BASELINE, WITH_SKILL
from harness.runs.store.run import Run, trial_path
from harness.tasks.verification.kinds import Eval

LISTS_ITS_TASKS = True

_NO_SUCH_TRIAL = no_verdict("the iteration has no folder for this trial")
_NUMBERED = re.compile(r"eval[-_](0|[1-9][0-9]{0,17})(?:[-_](.+))?", re.IGNORECASE)


class _EvalFolder(NamedTuple):
    path: Path
    trials: dict[str, list[Path]]
    entry: Eval
    declared: Declared | None
    """None if its metadata is broken."""


def recognises(path: Path) -> bool:
    """An iteration. A night of ours has the same folders, but its run.json decides."""
    if not path.is_dir() or (path / "run.json").is_file():
        return False
    named, described = set(), set()
    with suppress(InputError):  # any folder may be asked about, and it need not be readable
        for folder in layout.top_folders(path):
            if EVAL_FOLDER.fullmatch(folder.name):
                named.add(folder)
            with suppress(InputError, OSError):
                if layout.holds_an_eval(folder):
                    described.add(folder)
    # A run of the official harness may be called eval-1 too, or its model `baseline`.
    is_sure = named & described or any((folder / METADATA_FILE).exists() for folder in described)
    return bool(is_sure or ((named or described) and not official_logs.recognises(path)))


def read(path: Path) -> PublishedResults:
    """An arm's n-th trial is made of the n-th folder of each eval that has so many."""
    warnings: list[str] = []
    evals = _by_id([_eval_folder(folder, warnings) for folder in layout.eval_folders(path)])
    arms = _arm_names(path, {arm for folder in evals.values() for arm in folder.trials})
    read_in = {name: _verdicts(folder, warnings) for name, folder in evals.items()}
    trials = []
    for theirs, ours in arms.items():
        by_number: dict[int, dict[str, PublishedVerdict]] = {0: {}}
        for name, own in read_in.items():
            for number, verdict in enumerate(own.get(theirs, [])):
                by_number.setdefault(number, {})[name] = verdict
        trials += [PublishedTrial(str(path), verdicts, _NO_SUCH_TRIAL, ours) for verdicts in by_number.values()]
    entries = {name: folder.entry for name, folder in evals.items()}
    folders = {
        (arms[arm], name, number): str(trial.relative_to(path))
        for name, folder in evals.items()
        for arm, own in folder.trials.items()
        for number, trial in enumerate(own, 1)
    }
    return PublishedResults(trials, ASSERTIONS, tuple(evals), entries, warnings, arms.get(layout.OLD_SKILL), folders)


def read_evals(path: Path, warnings: list[str]) -> dict[str, Eval]:
    """By instance id, each eval of a night of ours that has a sound eval_metadata.json."""
    found = {}
    for file in sorted(path.glob(f"eval-*/{METADATA_FILE}")):
        name = file.parent.name.removeprefix("eval-")
        try:
            found[name] = read_metadata(file, {"eval_id": name}).entry
        except InputError as error:
            warnings.append(str(error))
    return found


def with_evals(run: Run) -> Run:
    """A run of ours, with what only its evals' folders tell. Release 0.1.0 kept the rulings out of its rows."""
    warnings: list[str] = []
    evals = read_evals(run.path, warnings)
    if run.info.rule.is_for_evals:
        for row in run.trials:
            if row.folder and row.status.policy.completed and not row.assertions:
                row.assertions = stored_rulings(trial_path(run, row.folder), warnings)
    return replace(run, evals=evals, warnings=warnings)


def _verdicts(folder: _EvalFolder, warnings: list[str]) -> dict[str, list[PublishedVerdict]]:
    """By arm. Where no assertion is declared, the eval's other trials show how many there are."""
    found = {
        arm: [read_trial(trial, folder.declared, warnings, _timing_file(trial, own, folder.path)) for trial in own]
        for arm, own in folder.trials.items()
    }
    if folder.entry.assertions:
        return found
    most = max((len(verdict.assertions or ()) for own in found.values() for verdict in own), default=0)
    for arm, own in found.items():
        for place, verdict in enumerate(own):
            ruled = len(verdict.assertions or ())
            if verdict.status.policy.completed and ruled < most:
                own[place] = no_verdict(f"it has {ruled} of the {most} rulings that another trial of its eval has")
                warnings.append(f"{folder.trials[arm][place]}: {own[place].note}")
    return found


def _eval_folder(folder: Path, warnings: list[str]) -> _EvalFolder:
    trials, by_name = layout.trial_folders(folder), _from_its_name(folder)
    # skill-creator's viewer also finds the file in an arm's folder, or a trial's.
    places = [folder, *(place for own in trials.values() for trial in own for place in (trial.parent, trial))]
    file = next((place / METADATA_FILE for place in places if (place / METADATA_FILE).exists()), None)
    try:
        declared = read_metadata(file, by_name) if file else Declared(Eval.model_validate(by_name))
    except InputError as error:
        warnings.append(str(error))
        return _EvalFolder(folder, trials, Eval.model_validate(by_name), None)
    return _EvalFolder(folder, trials, declared.entry, declared)


def _from_its_name(folder: Path) -> dict[str, object]:
    if numbered := _NUMBERED.fullmatch(folder.name):
        return {"eval_id": int(numbered[1]), "eval_name": numbered[2]}
    return {"eval_id": _short_name(folder), "eval_name": _short_name(folder)}


def _short_name(folder: Path) -> str:
    found = EVAL_FOLDER.fullmatch(folder.name)
    return found[1] if found else folder.name


def _by_id(folders: list[_EvalFolder]) -> dict[str, _EvalFolder]:
    """Each under its id in the evals.json or, where several claim one id, under its folder's name."""
    claims = Counter(str(folder.entry.eval_id) for folder in folders)
    ids = distinct(
        str(folder.entry.eval_id) if claims[str(folder.entry.eval_id)] == 1 else _short_name(folder.path)
        for folder in folders
    )
    found = dict(zip(ids, folders, strict=True))
    return {name: found[name] for name in sorted(ids, key=lambda name: (len(name) if name.isdecimal() else 999, name))}


def _arm_names(path: Path, found: Collection[str]) -> dict[str, str]:
    """Our name for each of theirs. Several baselines keep their own, and the user must choose one."""
    skills = [arm for arm in layout.SKILL_ARMS if arm in found] or [WITH_SKILL]
    if len(skills) > 1:
        raise InputError(f"{path}: it has both {' and '.join(skills)}, and only one can be the skill under test")
    baselines = [arm for arm in layout.BASELINE_ARMS if arm in found]
    return {skills[0]: WITH_SKILL} | {arm: BASELINE if len(baselines) == 1 else arm for arm in baselines}


def _timing_file(trial: Path, of_its_arm: list[Path], eval_folder: Path) -> Path:
    """A lone run-1 may have left it in the arm's folder."""
    is_lone_run = len(of_its_arm) == 1 and trial.parent != eval_folder
    return (trial.parent if is_lone_run and not (trial / TIMING_FILE).exists() else trial) / TIMING_FILE
