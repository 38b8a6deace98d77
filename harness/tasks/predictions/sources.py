"""From what `--predictions` names to arms and their trials."""

import glob
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.errors import InputError
from harness.files import natural_order, typed_path
from harness.logs import Logger
from harness.tasks.formats.demo import sample_predictions
from harness.tasks.predictions.choice import Chooser, with_choices
from harness.tasks.predictions.entries import PredictionEntry, patch_files, read_entries
from harness.tasks.predictions.samples import Sample, samples_across, samples_in_file, within_the_limit
from harness.tasks.predictions.submission import Prediction, Submission
from harness.tasks.records import SUFFIXES, plain_name
from harness.tasks.task import TaskSet

_log = Logger(__name__)

Source = str | Sequence[str]
"""What a user typed, or the paths that a shell made of a pattern."""
MAX_NAME = 200


def load_predictions(
    sources: Sequence[Source], tasks: TaskSet, names: Sequence[str] = (), choose_by: Sequence[str] = ()
) -> list[Submission]:
    """The sources' submissions. Those with the same arm are that arm's trials. `tasks` is the whole set.

    `names` has one name for all the sources, or one for each.
    """
    choosers = list(dict.fromkeys(map(Chooser.parse, choose_by)))
    columns, submissions = [chooser.column for chooser in choosers], []
    for source, name in zip(sources, _name_of_each(names, len(sources)), strict=True):
        submissions += [replace(found, arm=name or found.arm) for found in _load(source, tasks, columns)]
    return with_choices(submissions, choosers)


def _name_of_each(names: Sequence[str], sources: int) -> list[str]:
    if len(names) not in (0, 1, sources):
        raise InputError(f"--name is given {len(names)} times: give it once, or once for each of the {sources} sources")
    if not all(name.strip() and name.isprintable() and len(name) <= MAX_NAME for name in names):
        raise InputError(f"--name takes 1 to {MAX_NAME} printable characters")
    stripped = [name.strip() for name in names] or [""]
    return stripped * (sources // len(stripped))


def _load(source: Source, tasks: TaskSet, columns: Sequence[str]) -> list[Submission]:
    if not isinstance(source, str):
        return _submissions(list(map(typed_path, source)), source[0], tasks, columns)
    word, _, name = source.strip().partition(":")
    if word.lower() == "gold" and not name:
        patches = {task.instance_id: Prediction(task.gold) for task in tasks.tasks}
        return [Submission("gold", "gold", patches, gold=True, outside=[])]
    if word.lower() == "demo":
        return [one for demo, path in _demos(name) for one in _submissions([path], f"demo:{demo}", tasks, columns)]
    return _submissions(_matches(source), source, tasks, columns)


def _demos(name: str) -> list[tuple[str, Path]]:
    samples = sample_predictions()
    if chosen := [(sample, path) for sample, path in samples.items() if name.lower() in ("", sample.lower())]:
        return chosen
    raise InputError(f"demo:{name}: no such sample; there are {', '.join(f'demo:{sample}' for sample in samples)}")


def _matches(source: str) -> list[Path]:
    path = typed_path(source)
    if path.exists() or not glob.has_magic(source):
        return [path]
    if found := glob.glob(str(path), recursive=True):  # noqa: PTH207 - Path.glob takes no absolute pattern
        return list(map(Path, found))
    raise InputError(f"{source}: no file matches it")


def _submissions(paths: Sequence[Path], source: str, tasks: TaskSet, columns: Sequence[str]) -> list[Submission]:
    files = {file.resolve(): file for path in paths for file in _files_of(path)}.values()
    unnamed, by_arm = _default_name(paths), dict[str, list[list[Sample]]]()
    for file in sorted(files, key=lambda file: natural_order(str(file))):
        for arm, entries in _by_arm(file, unnamed, columns).items():
            by_arm.setdefault(arm, []).append(samples_in_file(entries))
    submissions = []
    for arm, of_files in by_arm.items():
        samples = samples_across(of_files)
        _require_a_known_id(arm, samples, tasks)
        _warn_of_gaps(arm, samples, tasks)
        _warn_of_copies(arm, samples)
        for number, sample in enumerate(samples, 1):
            origin = source if len(files) == 1 else next(iter(sample.values())).file
            submissions.append(_submission(arm, origin, number, sample, tasks))
    return submissions


def _files_of(path: Path) -> list[Path]:
    """A folder that holds no patches stands for its files of rows, or else for its folders of patches."""
    if not path.is_dir() or any(patch_files(path)):
        return [path]
    files = (file for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
    of_rows = [file for file in files if plain_name(file).suffix.lower() in SUFFIXES]
    return of_rows or [inner for inner in path.glob("[!.]*/") if any(patch_files(inner))] or [path]


def _default_name(paths: Sequence[Path]) -> str:
    """For rows that name no model: the file's name, or that of the folder that holds them all."""
    if len(paths) == 1 and not paths[0].is_dir():
        return plain_name(paths[0]).stem
    return Path(os.path.commonpath([path.resolve() for path in paths])).name or "predictions"


def _by_arm(path: Path, unnamed: str, columns: Sequence[str]) -> dict[str, list[PredictionEntry]]:
    entries = list(within_the_limit(patch_files(path) if path.is_dir() else read_entries(path, columns)))
    if not entries:
        hint = " (ID.patch, ID.diff, ID/patch.diff, or files of rows)" if path.is_dir() else ""
        raise InputError(f"{path}: holds no predictions{hint}")
    # A row that lost its model's name, as a failed one may, is not an arm of its own.
    models = {entry.model for entry in entries if entry.model}
    if len(models) == 1:
        unnamed = models.pop()
    arms: dict[str, list[PredictionEntry]] = {}
    for entry in entries:
        arms.setdefault(entry.model or unnamed, []).append(entry)
    return arms


def _require_a_known_id(arm: str, samples: Sequence[Sample], tasks: TaskSet) -> None:
    if all(tasks.by_id.keys().isdisjoint(sample) for sample in samples):
        first = next(iter(samples[0].values()))
        example = f", whose ids look like {tasks.tasks[0].instance_id}" if tasks.tasks else ""
        raise InputError(
            f"{first.where}: the predictions of {arm}, such as {first.instance_id}, "
            f"have no id in common with the set {tasks.name}{example}"
        )


def _warn_of_gaps(arm: str, samples: Sequence[Sample], tasks: TaskSet) -> None:
    short = [name for name in tasks.by_id if 0 < sum(name in sample for sample in samples) < len(samples)]
    if short:
        _log.warning(
            f"{arm}: {len(short):,} task(s), such as {short[0]}, have fewer than {len(samples)} samples. "
            "A missing sample scores 0"
        )


def _warn_of_copies(arm: str, samples: Sequence[Sample]) -> None:
    patches = [{name: entry.prediction.patch for name, entry in sample.items()} for sample in samples]
    if len(samples) > 1 and all(own == patches[0] for own in patches):
        _log.warning(f"{arm}: its {len(samples)} samples are the same on every task. Were the rows written again?")


def _submission(arm: str, source: str, number: int, sample: Sample, tasks: TaskSet) -> Submission:
    inside = {name: entry.prediction for name, entry in sample.items() if name in tasks.by_id}
    outside = [name for name in sample if name not in inside]
    agent = next((entry.agent for entry in sample.values() if entry.agent), None)
    model = next((entry.model for entry in sample.values() if entry.model), None)
    label = next(iter(sample.values())).sample or ""
    return Submission(
        arm, source, inside, gold=False, label=label, outside=outside, agent=agent, model=model, sample=number
    )
