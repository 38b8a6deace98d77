"""Reads verdicts that were reached elsewhere, in the shapes in which people publish them."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError

from harness.documents import parse_problem
from harness.errors import InputError, first_problem
from harness.files import decoded, read_rest
from harness.grading.evidence import Ending
from harness.grading.status import Stage, Status
from harness.grading.verdict import without_tests
from harness.runs.formats.official_logs import LogFolder, find_logs
from harness.runs.store.run import load_run, official_summary
from harness.tasks.outages import ending_of, outage
from harness.tasks.packed import table_format, unpacked
from harness.tasks.records import Record, is_missing, read_records, records_in

MAX_BYTES = 2**28
_COUNT = TypeAdapter(int)
_SHAPES = "an official summary, a leaderboard's results, verdicts by instance id, or a list of resolved ids"


class PublishedVerdict(NamedTuple):
    status: Status
    stage: Stage | None = None
    note: str = ""
    credit: float | None = None
    failed_tests: tuple[str, ...] = ()
    tokens: int | None = None
    cost: float | None = None
    steps: int | None = None


RESOLVED = PublishedVerdict(Status.RESOLVED, Stage.RESOLVED, credit=1.0)
UNRESOLVED = PublishedVerdict(Status.UNRESOLVED)
ABSENT = PublishedVerdict(Status.NO_PREDICTION, Stage.NO_PATCH, "no verdict was published", 0.0)
_EMPTY = PublishedVerdict(Status.EMPTY_PATCH, Stage.NO_PATCH, credit=0.0)


def _ungraded(note: str) -> PublishedVerdict:
    return PublishedVerdict(Status.INFRA_ERROR, note=note)


NOT_COVERED = _ungraded("the summary covers fewer tasks than the set")
_OUTAGE = _ungraded("published as a failure of the infrastructure")
_UNFINISHED = _ungraded("published before it had a verdict")
# A refused pull ends there, just as a patch that does not apply.
_ERROR = _ungraded("published as an error, with no cause; the folder of its logs may tell")
_UNFINISHED_WORDS = {"pending", "queued", "running", "in_progress", "not_run", "ungraded", "error", "errored"}

# The lists of the official summary and of sb-cli, then the leaderboard's. The first that names a task decides.
_LISTS = {
    "resolved_ids": RESOLVED,
    "infra_failure_ids": _OUTAGE,
    "pending_ids": _UNFINISHED,
    "failed_ids": _OUTAGE,
    "unresolved_ids": UNRESOLVED,
    "empty_patch_ids": _EMPTY,
    "error_ids": _ERROR,
    "incomplete_ids": ABSENT,
    "resolved": RESOLVED,
    "no_generation": PublishedVerdict(Status.NO_PREDICTION, Stage.NO_PATCH, credit=0.0),
    "no_apply": PublishedVerdict(Status.PATCH_FAILED, Stage.DID_NOT_APPLY, credit=0.0),
    "test_timeout": PublishedVerdict(Status.TIMEOUT, Stage.TESTS_DID_NOT_RUN, credit=0.0),
    **{
        name: _ungraded(f"published under {name}, which does not show that the patch failed")
        for name in ("no_logs", "install_fail", "reset_failed", "test_errored")
    },
    "unresolved": UNRESOLVED,
}


@dataclass(frozen=True)
class PublishedResults:
    """One trial of one system over a set."""

    source: str
    verdicts: dict[str, PublishedVerdict]
    unlisted: PublishedVerdict = ABSENT
    """For the other tasks. A file that lists successes says nothing of its failures."""
    system: str | None = None
    published_percent: float | None = None
    total: int | None = None
    """How many tasks the file says that it covers."""


class _Tests(BaseModel):
    success: list[str] = []
    failure: list[str] = []


class _Instance(BaseModel):
    resolved: bool | None
    tokens: int | None = Field(None, ge=0, lt=2**53)
    cost: float | None = Field(None, ge=0, allow_inf_nan=False)
    steps: int | None = Field(None, ge=0, lt=2**53, validation_alias=AliasChoices("steps", "api_calls"))
    infra_failure: bool | None = False
    patch_exists: bool = True
    patch_successfully_applied: bool = True
    tests_status: dict[str, _Tests] | None = None


class _System(BaseModel):
    instances: dict[str, Any] = Field(validation_alias=AliasChoices("instances", "per_instance_details"))
    percent: float | None = Field(None, ge=0, le=100, validation_alias=AliasChoices("published_percent", "resolved"))


def read_attempts(path: Path) -> list[PublishedResults]:
    """A folder is one trial, made of the official harness's folders beneath it."""
    if path.is_dir():
        return [_from_folder(path)]
    with unpacked(path) as stream:
        if not table_format(path, stream):
            return _from_json(path, decoded(read_rest(stream, MAX_BYTES, str(path)), path))
    return _rows(path, read_records(path))


def _from_json(path: Path, text: str) -> list[PublishedResults]:
    if not text.strip():
        raise InputError(f"{path}: the file is empty")
    try:
        document = json.loads(text, object_pairs_hook=lambda pairs: _once(str(path), pairs))
        if _is_rows(document):
            return _rows(path, records_in(text, path))
        if path.name == "summary.json" and isinstance(document, dict):
            document |= _from_our_run(path.parent)
        return _attempts(str(path), document)
    except RecursionError as error:
        raise InputError(f"{path}: JSON nested too deeply") from error
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return _rows(path, records_in(text, path))
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}. Expected {_SHAPES}") from error
    except ValueError as error:
        raise InputError(f"{path}: {parse_problem(error)}") from error


def _from_folder(folder: Path) -> PublishedResults:
    reports = [file for file in sorted(folder.rglob("report.json")) if file.is_file()]
    if not reports:
        raise InputError(f"{folder}: a folder with no report.json beneath it")
    pairs = (pair for file in reports for found in read_attempts(file) for pair in found.verdicts.items())
    verdicts = _once(str(folder), pairs)
    for log in find_logs(folder):
        if log.instance_id not in verdicts:
            verdicts[log.instance_id] = _without_report(log)
    for name in _from_our_run(folder).get("pending_ids", ()):
        verdicts.setdefault(name, _UNFINISHED)
    return PublishedResults(str(folder), verdicts)


def _without_report(log: LogFolder) -> PublishedVerdict:
    evidence = log.evidence()
    if evidence and evidence.facts.ending is Ending.PATCH_FAILED:
        return _LISTS["no_apply"]
    if evidence and evidence.facts.ending is Ending.TIMEOUT:
        return _LISTS["test_timeout"]
    return _ungraded("the official harness stopped before it reached a verdict")


def _from_our_run(folder: Path) -> dict[str, Any]:
    """What the summaries of early releases leave out, from the run's own rows. Empty for any other folder."""
    try:
        summary = official_summary(load_run(folder))
    except InputError:
        return {}
    return {key: summary[key] for key in ("pending_ids", "failure_reasons") if key in summary}


def _once(where: str, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    listed = [(key.strip(), value) for key, value in pairs]
    if len(found := dict(listed)) < len(listed):
        raise InputError(f"{where}: {Counter(key for key, _ in listed).most_common(1)[0][0][:200]!r} is given twice")
    return found


def _lower(fields: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in fields.items()}


def _is_rows(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and "instance_id" in _lower(first)


def _rows(path: Path, records: Iterable[Record]) -> list[PublishedResults]:
    pairs = ((record.instance_id, _verdict(record.where, record.fields)) for record in records)
    return [PublishedResults(str(path), _once(str(path), pairs))]


def _attempts(where: str, document: Any, system: str | None = None) -> list[PublishedResults]:
    if isinstance(document, list) and document and all(isinstance(item, list) for item in document):
        return [_from_lists(where, {"resolved": ids}, system) for ids in document]
    if isinstance(document, list):
        return [_from_lists(where, {"resolved": document}, system)]
    if not isinstance(document, dict) or not document:
        raise InputError(f"{where}: expected {_SHAPES}")
    fields = _lower(document)
    if "resolved_ids" in fields or isinstance(fields.get("resolved"), list):
        return [_from_lists(where, fields, system)]
    if any(isinstance(fields.get(key), dict) for key in ("instances", "per_instance_details")):
        return [_from_system(where, fields, system)]
    if system is None and "leaderboards" in fields:
        document = _boards(where, fields["leaderboards"])
    if system is None and all(map(_is_system, document.values())):
        return [found for name, value in document.items() for found in _attempts(f"{where}: {name}", value, name)]
    return [PublishedResults(where, _verdicts(where, document), system=system)]


def _is_system(value: Any) -> bool:
    """As against one task's verdict."""
    if not isinstance(value, dict):
        # Not a flat list, which under a name such as "failed" would be read as successes.
        return isinstance(value, list) and bool(value) and all(isinstance(item, list) for item in value)
    fields = _lower(value)
    if fields.keys() & {"instances", "per_instance_details", "resolved_ids"}:
        return True
    if "resolved" in fields:
        return isinstance(fields["resolved"], list)
    return all(isinstance(verdict, bool | dict) for verdict in value.values())


def _boards(where: str, boards: Any) -> dict[str, Any]:
    """The leaderboard site's own file. Only some entries have verdicts, and one may be on several boards."""
    try:
        found = {row["name"]: row for board in boards for row in board["results"] if row.get("per_instance_details")}
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{where}: each of the leaderboards needs results, and each result a name") from error
    if not found:
        raise InputError(f"{where}: no result has per_instance_details")
    return {str(name): row for name, row in found.items()}


def _from_lists(where: str, fields: dict[str, Any], system: str | None) -> PublishedResults:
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
    for name, reason in reasons.items() if isinstance(reasons, dict) else ():
        if verdicts.get(name) is _ERROR:
            verdicts[name] = _explained(str(reason))
    lists_failures = "unresolved_ids" in fields
    for name in _ids(where, fields, "submitted_ids") if lists_failures else ():
        verdicts.setdefault(name, _UNFINISHED)
    unlisted = ABSENT if lists_failures else UNRESOLVED
    return PublishedResults(where, verdicts, unlisted, system, total=_count(fields, "total_instances"))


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
        return _LISTS["test_timeout"]
    if reason in (Status.PATCH_FAILED, Status.OUT_OF_MEMORY, Status.AGENT_FAILED):
        return PublishedVerdict(Status(reason), without_tests(Status(reason)).stage, credit=0.0)
    return _ERROR


def _from_system(where: str, fields: dict[str, Any], system: str | None) -> PublishedResults:
    try:
        entry = _System.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{where}: {first_problem(error)}") from error
    return PublishedResults(where, _verdicts(where, entry.instances), system=system, published_percent=entry.percent)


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
        return _ungraded(f"published with an outage: {cause}")
    if found.resolved is None or (status.lower() in _UNFINISHED_WORDS and not error):
        return _UNFINISHED
    if not found.patch_exists:
        return _EMPTY
    if not found.patch_successfully_applied:
        # The official harness writes this for a log that holds no results, too.
        return PublishedVerdict(Status.UNRESOLVED, note="the patch did not apply, or its tests did not run", credit=0.0)
    to_fix, to_keep = ((found.tests_status or {}).get(kind, _Tests()) for kind in ("FAIL_TO_PASS", "PASS_TO_PASS"))
    if not (failed := (*to_fix.failure, *to_keep.failure)):
        return UNRESOLVED
    if to_keep.failure:
        # With no success at all, the report cannot tell broken tests from a suite that never started.
        broke = Stage.BROKE_PASS_TO_PASS if to_fix.success or to_keep.success else None
        return PublishedVerdict(Status.UNRESOLVED, broke, credit=0.0, failed_tests=failed)
    credit = len(to_fix.success) / (len(to_fix.success) + len(to_fix.failure))
    stage = Stage.FIXED_SOME if credit else Stage.FIXED_NONE
    return PublishedVerdict(Status.UNRESOLVED, stage, credit=credit, failed_tests=failed)
