"""Reads the patches that a system wrote, in the shapes that people's tools write them."""

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness.documents import read_document
from harness.errors import InputError
from harness.tasks.formats.demo import sample_predictions
from harness.tasks.outages import ending_of, outage
from harness.tasks.records import Record, is_missing, plain_name, read_records, typed_path
from harness.tasks.task import TaskSet

MAX_PATCH_BYTES = 2**28
_PATCH_SUFFIXES = (".patch", ".diff")
_PATCH_KEYS = ("model_patch", "test_result.git_patch", "git_patch")
_MODEL_KEYS = ("model_name_or_path", "model_name", "model", "metadata.llm_config.model", "metadata.llm.model")
_MODEL_ERROR = re.compile(rb"litellm\.\w{1,60}: ")
_RAW_BYTES = re.compile("([\udc80-\udcff]+)")


@dataclass(frozen=True)
class Prediction:
    """One task's patch, with what its tool says that it cost."""

    patch: bytes
    tokens: int | None = None
    cost: float | None = None
    steps: int | None = None
    seconds: float | None = None
    outage: str = ""
    """The cause, where a provider or a sandbox failed under the agent. Such a trial is ungraded, whatever its patch."""


@dataclass(frozen=True)
class Submission:
    """One trial of one arm: what one source holds under one model name."""

    arm: str
    source: str
    predictions: dict[str, Prediction]
    """For tasks of the set only."""
    gold: bool
    outside: list[str]
    """Ids that are not in the set."""
    agent: str | None = None


@dataclass(frozen=True)
class _PredictionEntry:
    where: str
    instance_id: str
    prediction: Prediction
    model: str | None = None
    agent: str | None = None


class _ExitStatuses(BaseModel):
    instances_by_exit_status: dict[str | None, list[str]] = {}


def load_predictions(sources: Sequence[str], tasks: TaskSet) -> list[Submission]:
    """Each source's submissions. Those with the same arm are that arm's trials. `tasks` is the whole set."""
    return [submission for source in sources for submission in _load(source, tasks)]


def _load(source: str, tasks: TaskSet) -> list[Submission]:
    word, _, name = source.strip().partition(":")
    if word.lower() == "gold" and not name:
        patches = {task.instance_id: Prediction(task.gold) for task in tasks.tasks}
        return [Submission("gold", "gold", patches, gold=True, outside=[])]
    if word.lower() == "demo":
        return [found for sample, path in _samples(name) for found in _submissions(path, f"demo:{sample}", tasks)]
    return _submissions(typed_path(source), source, tasks)


def _samples(name: str) -> list[tuple[str, Path]]:
    samples = sample_predictions()
    if chosen := [(sample, path) for sample, path in samples.items() if name.lower() in ("", sample.lower())]:
        return chosen
    raise InputError(f"demo:{name}: no such sample; there are {', '.join(f'demo:{sample}' for sample in samples)}")


def _submissions(path: Path, source: str, tasks: TaskSet) -> list[Submission]:
    is_folder = path.is_dir()
    entries = list(_distinct(_folder(path) if is_folder else _file(path)))
    if not entries:
        hint = " (ID.patch, ID.diff or ID/patch.diff)" if is_folder else ""
        raise InputError(f"{path}: holds no predictions{hint}")
    file_name = path.resolve().name if is_folder else plain_name(path).stem
    # A row that lost its model's name, as a failed one may, is not an arm of its own.
    models = {entry.model for entry in entries if entry.model}
    unnamed = models.pop() if len(models) == 1 else file_name
    arms: dict[str, list[_PredictionEntry]] = {}
    for entry in entries:
        arms.setdefault(entry.model or unnamed, []).append(entry)
    return [_submission(arm, source, list(_distinct(rows, arm)), tasks) for arm, rows in arms.items()]


def _distinct(entries: Iterable[_PredictionEntry], unnamed: str | None = None) -> Iterator[_PredictionEntry]:
    """The entries, as far as the first id that a model has twice: a file of endless repeats is never held."""
    places: dict[tuple[str | None, str], str] = {}
    for entry in entries:
        key = (entry.model or unnamed, entry.instance_id)
        if key in places:
            raise InputError(
                f"{entry.where}: duplicate id {entry.instance_id}, first at {places[key]}. "
                "Put each trial in a file of its own"
            )
        places[key] = entry.where
        yield entry


def _submission(arm: str, source: str, entries: list[_PredictionEntry], tasks: TaskSet) -> Submission:
    inside = {entry.instance_id: entry.prediction for entry in entries if entry.instance_id in tasks.by_id}
    if not inside:
        example = f", whose ids look like {tasks.tasks[0].instance_id}" if tasks.tasks else ""
        raise InputError(
            f"{entries[0].where}: the predictions of {arm}, such as {entries[0].instance_id}, "
            f"have no id in common with the set {tasks.name}{example}"
        )
    outside = [entry.instance_id for entry in entries if entry.instance_id not in inside]
    agent = next((entry.agent for entry in entries if entry.agent), None)
    return Submission(arm, source, inside, gold=False, outside=outside, agent=agent)


def _folder(folder: Path) -> Iterator[_PredictionEntry]:
    try:
        for path in sorted(folder.iterdir()):
            if path.name.startswith("."):
                continue
            if path.is_dir():
                names = ("patch.diff", *(path.name + suffix for suffix in _PATCH_SUFFIXES))
                yield from (_patch_file(path / name, path.name) for name in names if (path / name).is_file())
            elif path.suffix.lower() in _PATCH_SUFFIXES:
                yield _patch_file(path, path.stem)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error


def _patch_file(path: Path, instance_id: str) -> _PredictionEntry:
    if not path.is_file() or path.stat().st_size > MAX_PATCH_BYTES:
        raise InputError(f"{path}: not a plain file of at most {MAX_PATCH_BYTES:,} bytes")
    record = Record(str(path), {"instance_id": instance_id})
    patch = path.read_bytes()
    # What `git diff > file` writes in Windows PowerShell. Git would refuse it, and the model would take the blame.
    if patch.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{path}:1: UTF-16 text; write it with `git diff --output=FILE`")
    return _PredictionEntry(record.where, record.instance_id, Prediction(patch.removeprefix(codecs.BOM_UTF8)))


def _file(path: Path) -> Iterator[_PredictionEntry]:
    statuses = _exit_statuses(path.parent) if path.name == "preds.json" else {}
    return (_entry(record, statuses) for record in read_records(path))


def _exit_statuses(folder: Path) -> dict[str, str]:
    """How each task's agent ended, as mini-swe-agent and SWE-agent list it in files beside the patches."""
    statuses: dict[str, str] = {}
    # Each resumption of the run writes one more file, and a run that was killed may have left one empty.
    for path in sorted(folder.glob("*exit_statuses*.yaml")):
        if path.is_file() and path.stat().st_size:
            listed = read_document(path, _ExitStatuses).instances_by_exit_status
            statuses |= {name: status or "" for status, names in listed.items() for name in names}
    return statuses


def _entry(record: Record, statuses: Mapping[str, str]) -> _PredictionEntry:
    patch = _patch(record)
    listed_status = statuses.get(record.instance_id, "")
    prediction = Prediction(
        patch=patch,
        tokens=_tokens(record),
        cost=_amount(record, "cost", "instance_cost", "metrics.accumulated_cost"),
        steps=_count(record, "steps", "api_calls"),
        seconds=_amount(record, "seconds", "duration_seconds"),
        outage=_outage(record, patch) or outage("", listed_status, left_work=bool(patch.strip())),
    )
    model, agent = _name(record, *_MODEL_KEYS), _name(record, "agent", "metadata.agent_class")
    return _PredictionEntry(record.where, record.instance_id, prediction, model, agent)


def _tokens(record: Record) -> int | None:
    """The largest total that the row shows."""

    def used(kind: str) -> int | None:
        return _count(record, f"{kind}_tokens", f"metrics.accumulated_token_usage.{kind}_tokens")

    totals = [_count(record, "tokens"), _count(record, "total_tokens")]
    read, written = used("prompt"), used("completion")
    if read is not None and written is not None:
        # Tools differ on whether these lie within the two counts. One that is larger cannot.
        cached = (used("cache_read") or 0) + (used("cache_write") or 0)
        reasoning = used("reasoning") or 0
        totals.append(read + written + cached * (cached > read) + reasoning * (reasoning > written))
    return max((total for total in totals if total is not None), default=None)


def _values(record: Record, keys: Iterable[str]) -> Iterator[Any]:
    """The values that are present, null or not. A dot reaches into an object."""
    for key in keys:
        holder: Any = record.fields
        *parents, last = key.split(".")
        for parent in parents:
            holder = holder.get(parent) if isinstance(holder, Mapping) else None
        if isinstance(holder, Mapping):
            yield from (value for name, value in holder.items() if name.lower() == last)


def _patch(record: Record) -> bytes:
    found = list(_values(record, _PATCH_KEYS))
    # OpenHands leaves the patch out where its agent failed.
    if not found and "test_result" not in record.fields:
        columns = ", ".join(list(record.fields)[:12])
        raise InputError(f"{record.where}: no model_patch (write null for no patch); the row has {columns}")
    patch = next((value for value in found if not is_missing(value)), "")
    if isinstance(patch, bytes):
        return patch
    if not isinstance(patch, str):
        raise InputError(f"{record.where}: model_patch must be text or null, not {type(patch).__name__}")
    # Python writes a byte that is not UTF-8 as U+DC80 to U+DCFF. Any other lone surrogate is kept as it is.
    parts = enumerate(_RAW_BYTES.split(patch))
    return b"".join(part.encode(errors="surrogateescape" if odd % 2 else "surrogatepass") for odd, part in parts)


def _outage(record: Record, patch: bytes) -> str:
    error, exit_status = ending_of(record.fields)
    # mini-swe-agent 1 wrote the text of an exception in the place of the patch.
    if _MODEL_ERROR.match(patch):
        return outage(patch.decode(errors="replace"), exit_status, left_work=False)
    return outage(error, exit_status, left_work=bool(patch.strip()))


def _amount(record: Record, *keys: str) -> float | None:
    """The first of these values that is an amount. They only inform a report, so a bad one is no error."""
    for value in _values(record, keys):
        with suppress(ValueError, OverflowError):
            if type(value) in (int, float, str) and 0 <= float(value) < 2**53:
                return float(value)
    return None


def _count(record: Record, *keys: str) -> int | None:
    amount = _amount(record, *keys)
    return None if amount is None else round(amount)


def _name(record: Record, *keys: str) -> str | None:
    names = (str(value).strip() for value in _values(record, keys) if type(value) in (str, int, float))
    return next((name.encode(errors="replace").decode() for name in names if name), None)
