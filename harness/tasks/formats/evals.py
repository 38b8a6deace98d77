"""skill-forge's evals.json: prompts with input files, verified by assertions on what the agent leaves."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, model_validator

from harness.documents import ConfigPath, read_document
from harness.errors import InputError
from harness.files import ID_PATTERN, reading
from harness.tasks.recipe import Environment, Recipe
from harness.tasks.task import Task, require_known
from harness.tasks.verification import ByAssertions, Eval
from harness.uploads.gather import Upload, gather, log_left_out
from harness.uploads.private import EVALS_LIST, refuse_secret_file

WORKDIR = "/workspace"


class EvalSet(BaseModel):
    """The content of an evals.json."""

    skill_name: str | None = None
    skill_path: ConfigPath | None = None
    evals: list[Eval] = Field(min_length=1)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        _refuse_repeats([str(entry.eval_id) for entry in self.evals], "eval_id")
        for entry in self.evals:
            _refuse_repeats([assertion.name for assertion in entry.assertions], f"eval {entry.eval_id}: assertion")
        return self


def recognises(path: Path) -> bool:
    """Whether it is JSON with a list called `evals`, which a set of rows never has."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return False
    with reading(path) as file:
        return bool(EVALS_LIST.search(file.read(2**20)))


def read(path: Path, split: str | None, ids: Sequence[str] | None) -> list[Task]:
    tasks, left_out = [], []
    for entry in read_document(path, EvalSet).evals:
        where = f"{path}: eval {entry.eval_id}"
        if problem := _problem(entry):
            raise InputError(f"{where}: {problem}")
        upload = _inputs(entry, path.parent, where)
        inputs = upload.files()
        left_out += upload.notes
        refuse_secret_file(where, entry.model_dump_json().encode(), may_hold_samples=True)
        for name, file in inputs.items():
            refuse_secret_file(f"{where}: its input {name}", file.content, may_hold_samples=True)
        task = Task(
            instance_id=str(entry.eval_id),
            base_commit="",
            problem_statement=entry.prompt,
            inputs=inputs,
            verification=ByAssertions(entry=entry),
            workdir=WORKDIR,
            recipe=Recipe(environment=Environment(python="3.11")),
        )
        tasks.append(task)
    require_known(ids or (), [task.instance_id for task in tasks], path.name)
    log_left_out("the evals' inputs", left_out)
    return tasks


def _problem(entry: Eval) -> str | None:
    if not re.fullmatch(ID_PATTERN, str(entry.eval_id)):
        return "its id becomes a folder name, so it may hold only letters, digits and _.+@=-"
    if not entry.prompt.strip():
        return "it has no prompt"
    if not any(one.weight for one in entry.assertions) and (entry.assertions or entry.should_trigger is None):
        return "it has no assertion with a weight, so nothing could be graded"
    for one in entry.assertions:
        if not (one.command or one.check.strip()):
            return f"the assertion {one.name!r} has neither a command nor a check"
    return None


def _inputs(entry: Eval, folder: Path, where: str) -> Upload:
    # skill-forge keeps evals.json in the skill's `evals` folder, and may give paths from the skill's.
    roots = [folder.resolve()]
    if roots[0].name == "evals":
        roots.append(roots[0].parent)
    names: dict[Path, set[str]] = {root: set() for root in roots}
    for name in (name.replace("\\", "/") for name in entry.input_files):
        if name.startswith("/") or ".." in name.split("/"):
            raise InputError(f"{where}: the input file {name} must lie under {folder}")
        root = next((root for root in roots if (root / name).exists()), None)
        if not root:
            raise InputError(f"{where}: no input file {folder / name}")
        names[root].add(Path(name).as_posix())
    inputs = Upload()
    for root, named in names.items():
        found = gather(root, named, where=f"{where}: its inputs", fixtures=True)
        # Without a file that it names, the eval would fail through no fault of the agent's.
        if name := min(named.intersection(found.left_out), default=""):
            raise InputError(f"{where}: the input {name} cannot go into the agent's box: it {found.left_out[name]}")
        for path in found.paths.values():
            if not path.resolve().is_relative_to(roots[-1]):
                raise InputError(f"{where}: {path} is a link to something outside {roots[-1]}")
        inputs.paths |= found.paths
        inputs.left_out |= found.left_out
    return inputs


def _refuse_repeats(names: list[str], kind: str) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"{kind} {repeated[0]!r} is given twice")
