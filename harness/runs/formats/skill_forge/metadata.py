"""eval_metadata.json. A model often writes it, so one thing has several spellings."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from harness.documents import MAX_DOCUMENT_BYTES, read_fields, validating
from harness.errors import InputError
from harness.tasks.verification.kinds import Eval

_WORDING = ("check", "text", "description", "assertion", "expectation")


class Declared(NamedTuple):
    """An eval, as its folder describes it."""

    entry: Eval
    labels: tuple[tuple[str, ...], ...] = ()
    """For each of its assertions, all that a ruling may call it."""


def read_metadata(file: Path, unless_stated: Mapping[str, object]) -> Declared:
    """Raises InputError for a file that does not show what was declared."""
    fields = {key: value for key, value in read_fields(file, MAX_DOCUMENT_BYTES).items() if value is not None}
    for theirs, ours in (("id", "eval_id"), ("name", "eval_name"), ("files", "input_files")):
        if theirs in fields and _fits(ours, fields[theirs]):
            fields.setdefault(ours, fields[theirs])
    if not isinstance(fields.get("expected_output", ""), str):
        del fields["expected_output"]
    items = listed(fields, ("assertions", "expectations"), file)
    labels = tuple(labels_of(item) for item in items)
    if not all(labels):
        raise InputError(f"{file}: assertion {labels.index(()) + 1} has neither a name nor a text")
    names = distinct(own[0] for own in labels)
    assertions = [_assertion(name, item) for name, item in zip(names, items, strict=True)]
    with validating(file):
        return Declared(Eval.model_validate({**unless_stated, **fields, "assertions": assertions}), labels)


def listed(fields: Mapping[str, Any], keys: Iterable[str], where: object) -> list[Any]:
    """The items of the lists under these keys. One that a later list only repeats is taken once."""
    given = {key: fields[key] for key in keys if fields.get(key)}
    lists = [value for value in given.values() if isinstance(value, list)]
    if given and not lists:
        raise InputError(f"{where}: {next(iter(given))}: expected a list")
    items: list[Any] = []
    for own in lists:
        seen = {(label, _outcome(item)) for item in items for label in labels_of(item)}
        items += [item for item in own if seen.isdisjoint((label, _outcome(item)) for label in labels_of(item))]
    return items


def labels_of(item: object) -> tuple[str, ...]:
    """All that an assertion or a ruling is called, its name first."""
    values = [item.get(key) for key in ("name", *_WORDING, "id")] if isinstance(item, dict) else [item]
    return tuple(str(value) for value in values if type(value) in (str, int) and str(value).strip())


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number after each repeat."""
    times: Counter[str] = Counter()
    found: dict[str, None] = {}
    for name in names:
        own = name
        while own in found:
            times[name] += 1
            own = f"{name} ({times[name] + 1})"
        found[own] = None
    return list(found)


def _fits(field: str, value: object) -> bool:
    """Whether a key with a common name holds what we mean by it, and not something of the tool's own."""
    if field == "input_files":
        return isinstance(value, list) and all(isinstance(name, str) for name in value)
    return isinstance(value, str) or (field == "eval_id" and isinstance(value, int))


def _outcome(item: object) -> str:
    return repr(item.get("passed") if isinstance(item, dict) else None)


def _assertion(name: str, item: object) -> dict[str, object]:
    if not isinstance(item, dict):
        return {"name": name, "check": str(item)}
    check = next((item[key] for key in _WORDING if item.get(key) and isinstance(item[key], str)), "")
    command = item.get("command") if isinstance(item.get("command"), str) else None
    weight = 1.0 if item.get("weight") is None else item["weight"]
    return {"name": name, "check": check, "command": command, "weight": weight}
