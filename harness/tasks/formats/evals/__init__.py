"""An evals.json: prompts with input files, verified by assertions on what the agent leaves."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from harness.documents import read_document
from harness.errors import InputError
from harness.files import ID_PATTERN, reading
from harness.tar import File
from harness.tasks.formats.evals.file import EvalSet
from harness.tasks.recipe import Environment, Recipe
from harness.tasks.task import Task, require_known
from harness.tasks.verification.kinds import ByAssertions, Eval
from harness.uploads.gather import Upload, gather, log_left_out, read_file
from harness.uploads.private import EVALS_LIST, refuse_secret_file

WORKDIR = "/workspace"


def recognises(path: Path) -> bool:
    """Whether it is JSON with a list called `evals`, which a set of rows never has."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return False
    with reading(path) as file:
        return bool(EVALS_LIST.search(file.read(2**20)))


def read(path: Path, split: str | None, ids: Sequence[str] | None) -> list[Task]:
    entries = {str(entry.eval_id): entry for entry in read_document(path, EvalSet).evals}
    require_known(ids or (), list(entries), path.name)
    tasks, inputs, wanted = [], _Inputs(path.parent), set(ids or entries)
    for name, listed in entries.items():
        if name not in wanted:
            continue
        where, entry = f"{path}: eval {name}", Eval.model_validate(listed.model_dump())
        if problem := _problem(entry):
            raise InputError(f"{where}: {problem}")
        refuse_secret_file(where, entry.model_dump_json().encode(), may_hold_samples=True)
        try:
            files, empty_folders = inputs.of(entry)
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
        task = Task(
            instance_id=name,
            base_commit="",
            problem_statement=listed.statement,
            inputs=files,
            empty_folders=empty_folders,
            verification=ByAssertions(entry=entry),
            workdir=WORKDIR,
            recipe=Recipe(environment=Environment(python="3.11")),
        )
        tasks.append(task)
    log_left_out("the evals' inputs", inputs.left_out)
    return tasks


def _problem(entry: Eval) -> str | None:
    if not re.fullmatch(ID_PATTERN, str(entry.eval_id)):
        return "its id becomes a folder name, so it may hold only letters, digits and _.+@=-"
    if not entry.prompt.strip():
        return "it has no prompt"
    if not any(one.weight for one in entry.assertions) and (entry.assertions or entry.should_trigger is None):
        return "it has no assertion with a weight, so nothing could be graded"
    for one in entry.assertions:
        if not (one.command or one.check).strip():
            return f"the assertion {one.name!r} has neither a command nor a check"
    return None


class _Inputs:
    """The input files of a set. One that several evals name is held once."""

    def __init__(self, folder: Path) -> None:
        self.left_out: list[str] = []
        self._folder, self._roots = folder, [folder.resolve()]
        # Both tools keep evals.json in the skill's `evals` folder, and may give paths from the skill's.
        if self._roots[0].name == "evals":
            self._roots.append(self._roots[0].parent)
        self._gathered, self._file = cache(self._gather), cache(_read_input)

    def of(self, entry: Eval) -> tuple[dict[str, File], tuple[str, ...]]:
        """Its files, and its empty folders."""
        names: dict[Path, set[str]] = {root: set() for root in self._roots}
        for name in (name.replace("\\", "/") for name in entry.input_files):
            if name.startswith("/") or ".." in name.split("/") or "\0" in name:
                raise InputError(f"the input file {name} must lie under {self._folder}")
            root = next((root for root in self._roots if os.path.exists(root / name)), None)  # noqa: PTH110
            if not root:
                raise InputError(f"no input file {self._folder / name}")
            names[root].add(Path(name).as_posix())
        uploads = [self._gathered(root, frozenset(named)) for root, named in names.items()]
        paths = {name: path for upload in uploads for name, path in upload.paths.items()}
        files = {name: self._file(path.resolve()) for name, path in paths.items() if path.is_file()}
        folders = (name for name, path in paths.items() if path.is_dir() and not any(path.iterdir()))
        return files, tuple(sorted(folders))

    def _gather(self, root: Path, named: frozenset[str]) -> Upload:
        found = gather(root, named, where="its inputs", fixtures=True)
        # Without a file that it names, the eval would fail through no fault of the agent's.
        if name := min(named.intersection(found.left_out), default=""):
            raise InputError(f"the input {name} cannot go into the agent's box: it {found.left_out[name]}")
        for path in found.paths.values():
            if not path.resolve().is_relative_to(self._roots[-1]):
                raise InputError(f"{path} is a link to something outside {self._roots[-1]}")
        self.left_out += found.notes
        return found


def _read_input(path: Path) -> File:
    file = read_file(path)
    refuse_secret_file(f"its input {path.name}", file.content, may_hold_samples=True)
    return file
