"""Reads a file of verdicts, in the shapes in which people publish them: summaries, leaderboards, tables, lists."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError

from harness.documents import parse_problem, validating
from harness.errors import InputError, first_problem
from harness.files import decoded, read_rest
from harness.grading.status import Stage, Status
from harness.grading.verdict import without_tests
from harness.runs.formats.results import ABSENT, PublishedResults, PublishedTrial, PublishedVerdict, no_verdict
from harness.runs.store.run import load_run, official_summary
from harness.runs.store.tests_status import ListResults, TestsStatus
from harness.tasks.packed import table_format, unpacked
from harness.tasks.predictions.outages import ending_of, outage
from harness.tasks.records import Record, is_missing, read_records, records_in

LISTS_ITS_TASKS = False
MAX_BYTES = 2**28
_COUNT = TypeAdapter(int)
_SHAPES = "an official summary, a leaderboard's results, verdicts by instance id, or a list of resolved ids"

RESOLVED = PublishedVerdict(Status.RESOLVED, Stage.RESOLVED, credit=1.0)
UNRESOLVED = PublishedVerdict(Status.UNRESOLVED)
_EMPTY = PublishedVerdict(Status.EMPTY_PATCH, Stage.NO_PATCH, credit=0.0)
DID_NOT_APPLY = PublishedVerdict(Status.PATCH_FAILED, Stage.DID_NOT_APPLY, credit=0.0)
TIMED_OUT = PublishedVerdict(Status.TIMEOUT, Stage.TESTS_DID_NOT_RUN, credit=0.0)
_OUTAGE = no_verdict("published as a failure of the infrastructure")
UNFINISHED = no_verdict("published before it had a verdict")
# A refused pull ends there, just as a patch that does not apply.
_ERROR = no_verdict("published as an error, with no cause; the folder of its logs may tell")
_UNFINISHED_WORDS = {"pending", "queued", "running", "in_progress", "not_run", "ungraded", "error", "errored"}

# The lists of the official summary and of sb-cli, then the leaderboard's. The first that names a task decides.
_LISTS = {
    "resolved_ids": RESOLVED,
    "infra_failure_ids": _OUTAGE,
    "pending_ids": UNFINISHED,
    "failed_ids": _OUTAGE,
    "unresolved_ids": UNRESOLVED,
    "empty_patch_ids": _EMPTY,
    "error_ids": _ERROR,
    "incomplete_ids": ABSENT,
    "resolved": RESOLVED,
    "no_generation": PublishedVerdict(Status.NO_PREDICTION, Stage.NO_PATCH, credit=0.0),
    "no_apply": DID_NOT_APPLY,
    "test_timeout": TIMED_OUT,
    **{
        name: no_verdict(f"published under {name}, which does not show that the patch failed")
        for name in ("no_logs", "install_fail", "reset_failed", "test_errored")
    },
    "unresolved": UNRESOLVED,
}


class _Instance(BaseModel):
    resolved: bool | None
    tokens: int | None = Field(None, ge=0, lt=2**53)
    cost: float | None = Field(None, ge=0, allow_inf_nan=False)
    steps: int | None = Field(None, ge=0, lt=2**53, validation_alias=AliasChoices("steps", "api_calls"))
    infra_failure: bool | None = False
    patch_exists: bool = True
    patch_successfully_applied: bool = True
    tests_status: dict[str, ListResults] | None = None


class _System(BaseModel):
    instances: dict[str, Any] = Field(validation_alias=AliasChoices("instances", "per_instance_details"))
    percent: float | None = Field(None, ge=0, le=100, validation_alias=AliasChoices("published_percent", "resolved"))


def recognises(path: Path) -> bool:
    """Anything but a folder, since it may be a pipe."""
    return not path.is_dir()


def read(path: Path) -> PublishedResults:
    with unpacked(path) as stream:
        if not table_format(path, stream):
            text = decoded(read_rest(stream, MAX_BYTES, str(path)), path)
            return PublishedResults(_from_json(path, text))
    return PublishedResults(_from_rows(path, read_records(path)))


def missing_from_summary(folder: Path) -> dict[str, Any]:
    """What the summaries of early releases leave out, from the run's own rows. Empty for any other folder."""
    try:
        summary = official_summary(load_run(folder))
    except InputError:
        return {}
    return {key: summary[key] for key in ("pending_ids", "failure_reasons") if key in summary}


def without_repeats(where: str, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The pairs as a dict. Raises InputError for a key that is given twice."""
    found = {}
    for key, value in pairs:
        if key.strip() in found:
            raise InputError(f"{where}: {key.strip()[:200]!r} is given twice")
        found[key.strip()] = value
    return found


def _from_json(path: Path, text: str) -> list[PublishedTrial]:
    if not text.strip():
        raise InputError(f"{path}: the file is empty")
    try:
        document = json.loads(text, object_pairs_hook=lambda pairs: without_repeats(str(path), pairs))
        if _is_rows(document):
            return _from_rows(path, records_in(text, path))
        if path.name == "summary.json" and isinstance(document, dict):
            document |= missing_from_summary(path.parent)
        return _from_document(str(path), document)
    except RecursionError as error:
        raise InputError(f"{path}: JSON nested too deeply") from error
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return _from_rows(path, records_in(text, path))
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}. Expected {_SHAPES}") from error
    except ValueError as error:
        raise InputError(f"{path}: {parse_problem(error)}") from error


def _lower(fields: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in fields.items()}


def _is_rows(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and "instance_id" in _lower(first)


def _from_rows(path: Path, records: Iterable[Record]) -> list[PublishedTrial]:
    pairs = ((record.instance_id, _verdict(record.where, record.fields)) for record in records)
    return [PublishedTrial(str(path), without_repeats(str(path), pairs))]


def _from_document(where: str, document: Any, *, is_one_system: bool = False) -> list[PublishedTrial]:
    if isinstance(document, list):
        lists = document if _is_list_of_lists(document) else [document]
        return [_from_lists(where, {"resolved": ids}) for ids in lists]
    if not isinstance(document, dict) or not document:
        raise InputError(f"{where}: expected {_SHAPES}")
    fields = _lower(document)
    if "resolved_ids" in fields or isinstance(fields.get("resolved"), list):
        return [_from_lists(where, fields)]
    if any(isinstance(fields.get(key), dict) for key in ("instances", "per_instance_details")):
        return [_from_system(where, fields)]
    if not is_one_system and "leaderboards" in fields:
        document = _boards(where, fields["leaderboards"])
    if is_one_system or not all(map(_is_system, document.values())):
        return [PublishedTrial(where, _verdicts(where, document))]
    return [
        replace(trial, system=name, model=name or None)
        for name, value in document.items()
        for trial in _from_document(f"{where}: {name}", value, is_one_system=True)
    ]


def _is_list_of_lists(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, list) for item in value)


def _is_system(value: Any) -> bool:
    """Whether it is a system's results, as against one task's verdict."""
    if not isinstance(value, dict):
        # Not a flat list, which under a name such as "failed" would be read as successes.
        return _is_list_of_lists(value)
    fields = _lower(value)
    if fields.keys() & {"instances", "per_instance_details", "resolved_ids"}:
        return True
    if "resolved" in fields:
        return isinstance(fields["resolved"], list)
    return all(isinstance(verdict, bool | dict) for verdict in value.values())


def _boards(where: str, boards: Any) -> dict[str, Any]:
    """The systems in the leaderboard site's own file. Only some have verdicts, and one may be on several boards."""
    try:
        found = {row["name"]: row for board in boards for row in board["results"] if row.get("per_instance_details")}
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{where}: each of the leaderboards needs results, and each result a name") from error
    if not found:
        raise InputError(f"{where}: no result has per_instance_details")
    return {str(name): row for name, row in found.items()}


def _from_lists(where: str, fields: dict[str, Any]) -> PublishedTrial:
    verdicts: dict[str, PublishedVerdict] = {}
    official = "resolved_ids" in fields
    for key, verdict in _LISTS.items():
        if key.endswith("_ids") != official:
            continue
        for name in _ids(where, fields, key):
            if verdicts.setdefault(name, verdict) is RESOLVED and verdict is UNRESOLVED:
                raise InputError(f"{where}: {name} is listed as both resolved and unresolved")
    _refuse_unnamed_gaps(where, fields)
    reasons = fields.get("failure_reasons")
    if isinstance(reasons, dict):
        verdicts |= {name: _explained(str(reason)) for name, reason in reasons.items() if verdicts.get(name) is _ERROR}
    unlisted = UNRESOLVED
    if "unresolved_ids" in fields:
        unlisted = ABSENT
        for name in _ids(where, fields, "submitted_ids"):
            verdicts.setdefault(name, UNFINISHED)
    return PublishedTrial(where, verdicts, unlisted, total=_count(fields, "total_instances"))


def _ids(where: str, fields: dict[str, Any], key: str) -> list[str]:
    ids = fields.get(key, [])
    if not isinstance(ids, list) or not all(isinstance(name, str) for name in ids):
        raise InputError(f"{where}: {key} must be a list of instance ids. Expected {_SHAPES}")
    return [name.strip() for name in ids]


def _count(fields: dict[str, Any], key: str) -> int | None:
    try:
        return _COUNT.validate_python(fields.get(key))
    except ValidationError:
        return None


def _refuse_unnamed_gaps(where: str, fields: dict[str, Any]) -> None:
    for kind in ("pending", "failed", "infra_failure"):
        stated = _count(fields, f"{kind}_instances")
        if stated and stated > len(_ids(where, fields, f"{kind}_ids")):
            raise InputError(f"{where}: an unfinished report: {kind}_instances is {stated}, and {kind}_ids lacks some")


def _explained(reason: str) -> PublishedVerdict:
    """An error that was not put down to the infrastructure, and whose cause the summary gives."""
    if reason in ("tests_timed_out", Status.TIMEOUT):
        return TIMED_OUT
    if reason in (Status.PATCH_FAILED, Status.OUT_OF_MEMORY, Status.AGENT_FAILED):
        return PublishedVerdict(Status(reason), without_tests(Status(reason)).stage, credit=0.0)
    return _ERROR


def _from_system(where: str, fields: dict[str, Any]) -> PublishedTrial:
    with validating(where):
        entry = _System.model_validate(fields)
    return PublishedTrial(where, _verdicts(where, entry.instances), published_percent=entry.percent)


def _verdicts(where: str, by_id: dict[str, Any]) -> dict[str, PublishedVerdict]:
    return {name: _verdict(f"{where}: {name[:200]}", value) for name, value in by_id.items()}


def _verdict(where: str, value: Any) -> PublishedVerdict:
    fields = _lower(value) if isinstance(value, dict) else {"resolved": value}
    fields = {key: None if is_missing(given) else given for key, given in fields.items()}
    try:
        found = _Instance.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{where}: {first_problem(error)}. Expected {_SHAPES}") from error
    return _outcome(found, *ending_of(fields))._replace(tokens=found.tokens, cost=found.cost, steps=found.steps)


def _outcome(found: _Instance, error: str, status: str) -> PublishedVerdict:
    if found.resolved:
        return RESOLVED
    if found.infra_failure or status in (Status.INFRA_ERROR, Status.ENVIRONMENT_ERROR):
        return _OUTAGE
    if cause := outage(error, status, left_work=found.patch_exists):
        return no_verdict(f"published with an outage: {cause}")
    if found.resolved is None or (status.lower() in _UNFINISHED_WORDS and not error):
        return UNFINISHED
    if not found.patch_exists:
        return _EMPTY
    if not found.patch_successfully_applied:
        # The official harness writes this for a log that holds no results, too.
        return PublishedVerdict(Status.UNRESOLVED, note="the patch did not apply, or its tests did not run", credit=0.0)
    to_fix, to_keep = ((found.tests_status or {}).get(kind, ListResults()) for kind in ("FAIL_TO_PASS", "PASS_TO_PASS"))
    if not (to_fix.failure or to_keep.failure):
        return UNRESOLVED
    tests = TestsStatus(FAIL_TO_PASS=to_fix, PASS_TO_PASS=to_keep)
    failure = UNRESOLVED._replace(failed_tests=(*to_fix.failure, *to_keep.failure), counts=tests.counts)
    if to_keep.failure:
        # With no success at all, the report cannot tell broken tests from a suite that never started.
        broke = Stage.BROKE_PASS_TO_PASS if to_fix.success or to_keep.success else None
        return failure._replace(stage=broke, credit=0.0)
    credit = len(to_fix.success) / len(to_fix.tests)
    return failure._replace(stage=Stage.of_share(credit), credit=credit)
