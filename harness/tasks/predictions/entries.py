"""Reads the patches in one file or folder, in the shapes that people's tools write them."""

import codecs
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness.documents import read_document
from harness.errors import InputError
from harness.tasks.formats.swebench.columns import names_in
from harness.tasks.patch import patch_bytes
from harness.tasks.predictions.outages import ending_of, outage
from harness.tasks.predictions.submission import Prediction
from harness.tasks.records import Record, is_missing, read_records

MAX_PATCH_BYTES = 2**28
MAX_SAMPLES = 2000
_PATCH_SUFFIXES = (".patch", ".diff")
_PATCH_KEYS = ("model_patch", "test_result.git_patch", "git_patch")
_LIST_KEYS = ("model_patch", "model_patches", "patches")
_MODEL_KEYS = ("model_name_or_path", "model_name", "model", "metadata.llm_config.model", "metadata.llm.model", "prefix")
_KEYS_OF_A_SET = ("base_commit", "fail_to_pass", "problem_statement", "test_patch")
_SAMPLE_KEYS = ("sample", "sample_id", "sample_idx", "sample_index", "trial")
_USAGE_KEYS = {
    "tokens", "total_tokens", "prompt_tokens", "completion_tokens", "cache_read_tokens", "cache_write_tokens",
    "reasoning_tokens", "cost", "instance_cost", "accumulated_cost", "steps", "api_calls", "seconds",
    "duration_seconds",
}  # fmt: skip
_LIST_AS_TEXT = re.compile(r"""\s*\[\s*["']""")
_MODEL_ERROR = re.compile(rb"litellm\.\w{1,60}: ")


@dataclass(frozen=True)
class PredictionEntry:
    """One patch, where it stands in its file."""

    file: str
    """Or the folder of patches."""
    where: str
    instance_id: str
    prediction: Prediction
    model: str | None = None
    agent: str | None = None
    sample: str | None = None
    """Which of the task's samples it is, where the file says."""


class _ExitStatuses(BaseModel):
    instances_by_exit_status: dict[str | None, list[str]] = {}


def patch_files(folder: Path) -> Iterator[PredictionEntry]:
    """ID.patch, ID.diff, and the same or patch.diff in a folder ID."""
    try:
        for path in sorted(folder.iterdir()):
            if path.name.startswith("."):
                continue
            if path.is_dir():
                names = ("patch.diff", *(path.name + suffix for suffix in _PATCH_SUFFIXES))
                yield from (_patch_file(folder, path / name, path.name) for name in names if (path / name).is_file())
            elif path.suffix.lower() in _PATCH_SUFFIXES:
                yield _patch_file(folder, path, path.stem)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error


def _patch_file(folder: Path, path: Path, instance_id: str) -> PredictionEntry:
    if not path.is_file() or path.stat().st_size > MAX_PATCH_BYTES:
        raise InputError(f"{path}: not a plain file of at most {MAX_PATCH_BYTES:,} bytes")
    record = Record(str(path), {"instance_id": instance_id})
    patch = path.read_bytes()
    # What `git diff > file` writes in Windows PowerShell. Git would refuse it, and the model would take the blame.
    if patch.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{path}:1: UTF-16 text; write it with `git diff --output=FILE`")
    return PredictionEntry(
        str(folder), record.where, record.instance_id, Prediction(patch.removeprefix(codecs.BOM_UTF8))
    )


def read_entries(path: Path, columns: Sequence[str] = ()) -> Iterator[PredictionEntry]:
    """The patches in a file's rows, each with its values in `columns`."""
    statuses = _exit_statuses(path.parent) if path.name == "preds.json" else {}
    for record in read_records(path, lists_as="model_patch"):
        for sample in _samples_in(record):
            yield _entry(path, sample, statuses, columns)


def _samples_in(record: Record) -> list[Record]:
    """The row itself, or a row for each patch in its list."""
    fields = {str(key).lower(): value for key, value in record.fields.items()}
    key = next((key for key in _LIST_KEYS if key in fields), "")
    patches = _as_list(fields.pop(key, None))
    if patches is None:
        return [record]
    if len(patches) > MAX_SAMPLES:
        raise InputError(f"{record.where}: {key} holds {len(patches):,} patches, and the limit is {MAX_SAMPLES:,}")
    samples = []
    for place, patch in enumerate(patches):
        own = {name: _share(name, value, place, len(patches)) for name, value in fields.items()}
        own.pop("model_patch", None)
        given = {str(name).lower(): value for name, value in patch.items()} if isinstance(patch, dict) else {}
        if "patch" in given or not given:
            own["model_patch"] = given["patch"] if given else patch
        samples.append(Record(record.where, own | given | {"instance_id": record.instance_id, "sample": place + 1}))
    return samples


def _as_list(value: Any) -> list[Any] | None:
    """The patches, if it is a list of them or the text that JSON or Python makes of one."""
    if isinstance(value, str) and _LIST_AS_TEXT.match(value):
        with suppress(ValueError):
            value = names_in(value)
    return (value or [None]) if isinstance(value, list) else None


def _share(name: str, value: Any, place: int, samples: int) -> Any:
    """One sample's part of a column: its item of a list as long as the patches', or its share of what all cost."""
    if isinstance(value, list) and len(value) == samples:
        return value[place]
    if isinstance(value, dict) and name in ("metrics", "accumulated_token_usage"):
        return {key: _share(str(key).lower(), inner, place, samples) for key, inner in value.items()}
    if name in _USAGE_KEYS and type(value) in (int, float, str):
        with suppress(ValueError, OverflowError):
            return float(value) / samples
    return value


def _exit_statuses(folder: Path) -> dict[str, str]:
    """How each task's agent ended, as mini-swe-agent and SWE-agent list it in files beside the patches."""
    statuses: dict[str, str] = {}
    # Each resumption of the run writes one more file, and a run that was killed may have left one empty.
    for path in sorted(folder.glob("*exit_statuses*.yaml")):
        if path.is_file() and path.stat().st_size:
            listed = read_document(path, _ExitStatuses).instances_by_exit_status
            statuses |= {name: status or "" for status, names in listed.items() for name in names}
    return statuses


def _entry(path: Path, record: Record, statuses: Mapping[str, str], columns: Sequence[str]) -> PredictionEntry:
    patch = _patch(record)
    listed_status = statuses.get(record.instance_id, "")
    prediction = Prediction(
        patch=patch,
        tokens=_tokens(record),
        cost=_amount(record, "cost", "instance_cost", "metrics.accumulated_cost"),
        steps=_count(record, "steps", "api_calls"),
        seconds=_amount(record, "seconds", "duration_seconds"),
        outage=_outage(record, patch) or outage("", listed_status, left_work=bool(patch.strip())),
        scores=tuple(_score(record, column) for column in columns),
    )
    model, agent = _name(record, *_MODEL_KEYS), _name(record, "agent", "metadata.agent_class")
    sample = _name(record, *_SAMPLE_KEYS)
    return PredictionEntry(str(path), record.where, record.instance_id, prediction, model, agent, sample)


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
        total = read + written
        if cached > read:
            total += cached
        if reasoning > written:
            total += reasoning
        totals.append(total)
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
    # SWE-bench Pro's and SWE-rebench V2's predictions call it `patch`. In a set's row, that is the gold patch.
    if not found and not list(_values(record, _KEYS_OF_A_SET)):
        found = list(_values(record, ["patch"]))
    # OpenHands leaves the patch out where its agent failed.
    if not found and "test_result" not in record.fields:
        columns = ", ".join(list(record.fields)[:12])
        raise InputError(f"{record.where}: no model_patch (write null for no patch); the row has {columns}")
    patch = next((value for value in found if not is_missing(value)), "")
    if isinstance(patch, bytes):
        return patch
    if not isinstance(patch, str):
        raise InputError(
            f"{record.where}: model_patch must be text, null or a list of them, not {type(patch).__name__}"
        )
    return patch_bytes(patch)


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


def _score(record: Record, column: str) -> float | None:
    """The value by which the patch may be chosen. Unlike an amount it decides a score, so a bad one is an error."""
    value = next((value for value in _values(record, [column.lower()]) if not is_missing(value)), "")
    text = str(value).strip().lower()
    try:
        score = float({"": "nan", "true": "1", "false": "0"}.get(text, text))
    except ValueError:
        problem = "a list that is not as long as the patches'" if isinstance(value, list) else repr(text[:40])
        raise InputError(f"{record.where}: {column} must be a number to choose by, not {problem}") from None
    return None if math.isnan(score) else score


def _count(record: Record, *keys: str) -> int | None:
    amount = _amount(record, *keys)
    return None if amount is None else round(amount)


def _name(record: Record, *keys: str) -> str | None:
    names = (str(value).strip() for value in _values(record, keys) if type(value) in (str, int, float))
    return next((name.encode(errors="replace").decode() for name in names if name), None)
