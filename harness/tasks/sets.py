"""Finds a set by name, path or hub id, and reads its tasks."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from harness.documents import read_document
from harness.errors import InfraError, InputError
from harness.files import cache_dir, digest, typed_path, write_json
from harness.tasks.formats import swebench
from harness.tasks.formats.demo import load_demo
from harness.tasks.formats.facts import SET_NAMES, SIBLING_NAMES, named_set
from harness.tasks.formats.hub import fetch
from harness.tasks.formats.registry import format_of
from harness.tasks.formats.swebench.columns import Host
from harness.tasks.records import SUFFIXES, plain_name
from harness.tasks.task import Task, TaskSet

_SPEC = re.compile(r"(?P<name>[^@:]+)(?:@(?P<revision>[^@:]+))?(?::(?P<split>[\w.-]+))?")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class _Source:
    """Where a set is."""

    kind: Literal["demo", "local", "hub"]
    name: str
    location: str
    revision: str | None = None
    split: str | None = None

    @property
    def config(self) -> str | None:
        """A named set's config also holds for its hub id: the default of Pro's is V2, which is not graded from rows."""
        known = (named_set(name) for name in SIBLING_NAMES)
        return next((one.config for one in known if one.source.lower() == self.location.lower()), None)

    @property
    def needs_file(self) -> Path:
        path = Path(self.location)
        if self.kind == "local":
            return path / "needs.json" if path.is_dir() else path.with_name(f"{path.name}.needs.json")
        return cache_dir() / "needs" / f"{digest(self.location.lower())[:16]}.json"


class _NetworkNeeds(BaseModel):
    """The content of a set's needs.json."""

    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1, 2] = 2
    network: frozenset[str] = frozenset()
    """Tasks that may reach any public host. Version 1 has no others."""
    hosts: dict[str, list[Host]] = {}

    def given_to(self, task: Task) -> Task:
        if task.instance_id in self.network:
            task = task.model_copy(update={"needs_network": True})
        return task.reaching(self.hosts.get(task.instance_id, ()))


def load_set(
    spec: str | PathLike[str],
    *,
    ids: Sequence[str] | None = None,
    split: str | None = None,
    revision: str | None = None,
) -> TaskSet:
    """The set's tasks in its own order. With `ids`, only those, and a fault in another row does not matter."""
    tasks = load_any_set(os.fspath(spec), ids=[ids] if isinstance(ids, str) else ids, split=split, revision=revision)
    if tasks.evals:
        raise InputError(f"{spec}: its tasks have no tests. Name it as `eval_set_path` in a config for `harness bench`")
    return tasks


def load_any_set(
    spec: str,
    *,
    ids: Sequence[str] | None = None,
    split: str | None = None,
    revision: str | None = None,
    download: bool = True,
) -> TaskSet:
    """As `load_set`, however the tasks are verified. Without `download`, a hub's set must be in the cache."""
    source = _find(spec, split, revision)
    if source.kind == "demo":
        tasks = list(load_demo().tasks)
    elif source.kind == "hub":
        files = fetch(source.location, source.revision, source.split, config=source.config, download=download)
        tasks = swebench.read_files(source.name, files, ids)
    else:
        path = Path(source.location)
        tasks = format_of(path).read(path, source.split, ids)
    needs = _read_needs(source.needs_file)
    return TaskSet(source.name, tuple(map(needs.given_to, tasks))).only(ids)


def require_set(spec: str) -> None:
    """Raises InputError if `spec` can name no set. Nothing is read or fetched."""
    _find(spec, None, None)


def record_network_needs(spec: str, hosts: Mapping[str, list[str]]) -> Path:
    """Adds to the hosts that `load_set` gives these tasks, and returns the file that lists them."""
    path = _find(spec, None, None).needs_file
    needs = _read_needs(path)
    added = {name: sorted({*needs.hosts.get(name, ()), *found}) for name, found in hosts.items()}
    try:
        write_json(path, {"format_version": 2, "network": sorted(needs.network), "hosts": needs.hosts | added})
    except OSError as error:
        raise InfraError(f"{path}: cannot record which tasks need a network: {error.strerror}") from error
    return path


def _read_needs(path: Path) -> _NetworkNeeds:
    return read_document(path, _NetworkNeeds) if path.exists() else _NetworkNeeds()


def _find(spec: str, split: str | None, revision: str | None) -> _Source:
    name = spec = spec.strip()
    parts = _SPEC.fullmatch(spec)
    # A path may itself hold @ or :.
    if parts and not typed_path(spec).exists():
        name = parts["name"]
        revision = _given_once("revision", parts["revision"], revision)
        split = _given_once("split", parts["split"], split)
    suffix = (f"@{revision}" if revision else "") + (f":{split}" if split else "")
    path = typed_path(name)
    if name.lower() == "demo":
        if suffix:
            raise InputError("the demo set has no revisions or splits")
        return _Source("demo", "demo", "demo")
    short = _short_name(name)
    # A folder of the user's may well be called `gym` or `live`.
    if name.lower() in SET_NAMES or (short and not path.exists()):
        known = named_set(short)
        return _Source("hub", short + suffix, known.source, revision, split or known.split)
    if path.exists():
        if revision or (split and not path.is_dir()):
            raise InputError(f"{path}: a local set has no revisions, and a single file no splits")
        return _Source("local", name + suffix, str(path), split=split)
    if _HUB_ID.fullmatch(name) and plain_name(path).suffix.lower() not in SUFFIXES:
        return _Source("hub", name + suffix, name, revision, split)
    raise InputError(
        f"{spec}: no such file or set. A set is demo, {', '.join(SET_NAMES + SIBLING_NAMES)}, a Hugging Face id "
        "(org/name[@revision][:split]), a .jsonl, .json or .parquet file, or a folder that holds a set"
    )


def _short_name(name: str) -> str:
    """The named set that a spelling such as `SWE-bench_Pro` or `swesmith` stands for. Empty if none."""
    letters = re.sub(r"^swe(bench)?|v1$", "", re.sub(r"[-_ ]", "", name.lower()))
    return next((known for known in SET_NAMES + SIBLING_NAMES if known.replace("-", "") == letters), "")


def _given_once(what: str, in_spec: str | None, given: str | None) -> str | None:
    if in_spec and given and in_spec != given:
        raise InputError(f"the {what} is given twice: {in_spec!r} and {given!r}")
    return in_spec or given
