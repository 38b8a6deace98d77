"""The runs beneath the paths that were given. A request can name only these, and never a path."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from harness.errors import InputError
from harness.files import printable
from harness.reports.confined import plain_size
from harness.runs.formats import harbor
from harness.runs.formats.registry import has_results, load_results
from harness.runs.formats.skill_forge.layout import ERROR_FILE, GRADING_FILE, METADATA_FILE, TIMING_FILE
from harness.runs.formats.skill_forge.metadata import distinct
from harness.runs.store.run import Run, iterations, load_run
from harness.workflows.results.report import require_a_plan

_DEPTH = 3
_RUNS_KEPT = 64
_OWN_FILES = ("run.json", "trials.jsonl")
_READ_WITH_EVALS = (METADATA_FILE, GRADING_FILE, TIMING_FILE, ERROR_FILE)


@dataclass(frozen=True)
class ListedRun:
    name: str
    folder: Path
    """With no link in it, unless it is a night that is one."""
    night: int | None
    """Its number in its workspace."""

    @property
    def workspace(self) -> Path | None:
        return None if self.night is None else self.folder.parent

    def load(self) -> Run:
        """The run as it is now. Raises InputError if it is damaged, or would lead out of its folder."""
        if self.folder.is_symlink():
            raise InputError(f"{self.name} is a link, and none is followed. Give its target as a PATH")
        if not (self.folder / "run.json").exists():
            if (self.folder / "bench.json").exists() or not has_results(self.folder):
                raise InputError(f"{self.name} has no results yet: it is just starting, or was stopped")
            if harbor.recognises(self.folder):
                return require_a_plan(load_results(self.folder))
            return _with_evals(self.folder)
        for name in _OWN_FILES:
            if plain_size(self.folder / name) is None:
                raise InputError(f"{self.name}: its {name} is missing, or is not a plain file")
        states = ((self.folder / name).stat() for name in _OWN_FILES)
        return _own_run(self.folder, tuple((own.st_ino, own.st_size, own.st_ctime_ns) for own in states))

    @property
    def written(self) -> float:
        for path in (self.folder / "trials.jsonl", self.folder):
            with suppress(OSError):
                return path.lstat().st_mtime
        return 0


class Catalog:
    """The runs that can be viewed. It is made anew for each request, so a night that has begun since is there."""

    def __init__(self, paths: Sequence[Path]) -> None:
        found = {
            folder: (f"{top.name}/{name}" if len(paths) > 1 and folder != top else name, night)
            for top in map(Path.resolve, paths)
            for folder, name, night in _listed(top)
        }
        names = distinct(printable(name) for name, _ in found.values())
        self.runs = [ListedRun(name, folder, found[folder][1]) for name, folder in zip(names, found, strict=True)]
        self.folders = [run.folder for run in self.runs if not run.folder.is_symlink()]

    def named(self, name: str) -> ListedRun:
        for run in self.runs:
            if run.name == name:
                return run
        raise InputError(f"no run is called {name!r}")

    def series(self, run: ListedRun) -> list[ListedRun]:
        """The nights of its workspace, oldest first. For a run that is no night, all such runs."""
        return sorted(
            (other for other in self.runs if other.workspace == run.workspace), key=lambda own: own.night or 0
        )

    def heads(self) -> list[ListedRun]:
        """Each workspace's last night and every other run, the last written first."""
        last = {run.workspace or run.folder: run for run in sorted(self.runs, key=lambda run: run.night or 0)}
        if not last:
            raise InputError("there is no run here any more")
        return sorted(last.values(), key=lambda run: -run.written)


def require_runs(path: Path) -> None:
    if not path.is_dir():
        raise InputError(f"{path}: no such folder")
    if not any(_listed(path.resolve())):
        raise InputError(f"{path} holds no run: give a workspace, a night, a run, or a folder of them")


def _listed(top: Path) -> Iterator[tuple[Path, str, int | None]]:
    for folder, night in _runs_in(top, _DEPTH):
        yield folder, top.name if folder == top else str(folder.relative_to(top)), night


def _runs_in(folder: Path, depth: int) -> Iterator[tuple[Path, int | None]]:
    with suppress(OSError, InputError):
        # Every night is listed, readable or not, or an older one that passed would stand in for the last.
        nights = iterations(folder)
        for number, night in nights.items():
            yield night, number
        if not nights and _is_a_run(folder):
            numbers = {night: number for number, night in iterations(folder.parent).items()}
            yield folder, numbers.get(folder)
        elif depth:
            for inner in sorted(folder.iterdir()):
                is_plain = inner.is_dir() and not inner.is_symlink() and not inner.name.startswith(".")
                if is_plain and inner not in nights.values():
                    yield from _runs_in(inner, depth - 1)


def _is_a_run(folder: Path) -> bool:
    if (folder / "run.json").exists() or (folder / "bench.json").exists():
        return True
    # A run called `eval-1` or `baseline` makes the folders above it look like another tool's iteration.
    return has_results(folder) and not any(any(folder.glob(inner)) for inner in ("*/run.json", "*/*/run.json"))


@lru_cache(_RUNS_KEPT)
def _own_run(folder: Path, state: object) -> Run:
    """`state` changes whenever the run's files do."""
    run = require_a_plan(load_run(folder))
    return _with_evals(folder) if run.info.rule.is_for_evals else run


def _with_evals(folder: Path) -> Run:
    """Loads a run of evals. Their readers follow links, so any link that leads out of the run is refused first."""
    for parent, folders, files in os.walk(folder):
        is_agents_work = {"outputs", "artifacts"}.intersection(Path(parent).relative_to(folder).parts)
        read = [name for name in files if name in _READ_WITH_EVALS]
        for name in read if is_agents_work else [*read, *folders]:
            path = Path(parent, name)
            target = Path(os.path.realpath(path))
            if not name.startswith(".") and not (target.is_relative_to(folder) and (path.is_dir() or path.is_file())):
                raise InputError(f"{path} leads out of the run, or is not a plain file or folder")
    return require_a_plan(load_results(folder))
