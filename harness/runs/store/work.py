"""What an agent left, as its trial's folder keeps it."""

import errno
import gzip
import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from harness.agents.record import AgentRecord
from harness.errors import InputError
from harness.files import digest, write_atomic, write_json
from harness.grading.verifiers.protocol import Answer
from harness.runs.store.result import PATCH_FILE, without_secrets
from harness.runs.store.trajectories import TRAJECTORY_FILE, read_trajectory
from harness.tar import File
from harness.tasks.task import Task
from harness.tasks.verification.outputs import Outputs

AGENT_FILE = "agent.json"
OUTPUTS_FILE, OUTPUTS_FOLDER, RESPONSE_FILE = "workspace.tar.gz", "outputs", "response.txt"
ARTIFACTS_FOLDER = "artifacts"
WorkPart = Literal["patch", "response", "outputs"]
_BAD_NAMES = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL, errno.EEXIST, errno.ENOTDIR, errno.EISDIR)


@dataclass(frozen=True)
class AgentWork:
    """An agent's patch or outputs, with the record of how they came about."""

    patch: bytes
    """As it is stored, with secrets masked."""
    record: AgentRecord
    risks: tuple[str, ...] = ()
    blanked: frozenset[WorkPart] = frozenset()
    """The parts whose stored form is not what the agent left."""
    answer: Answer | None = field(default=None, repr=False)
    """Only in the run that the agent worked in."""
    outputs: Outputs | None = None
    """For an eval, and as they are stored."""
    artifacts: Outputs | None = None
    """Only in the run that the agent worked in: nothing reads them back."""

    @classmethod
    def of(
        cls, task: Task, patch: bytes, record: AgentRecord, risks: Iterable[str], outputs: Outputs | None = None
    ) -> Self:
        stored = without_secrets(patch, task, patch)
        stored_outputs = outputs and outputs.masked()
        changed: dict[WorkPart, bool] = {
            "patch": stored != patch,
            "response": record.text != record.response,
            "outputs": stored_outputs != outputs,
        }
        blanked = frozenset(part for part, is_changed in changed.items() if is_changed)
        answer = _answer(patch, record.response, record, outputs)
        return cls(stored, record, tuple(risks), blanked, answer, stored_outputs)

    def to_grade(self, *, only_the_patch: bool) -> Answer | None:
        """The answer as the agent gave it, or None if all that is left of it has been blanked or cut."""
        if self.answer:
            return self.answer
        if only_the_patch and "patch" in self.blanked:
            return None
        if not only_the_patch and (self.blanked or not self.outputs):
            return None
        return _answer(self.patch, self.record.text, self.record, self.outputs)


def _answer(patch: bytes, response: str, record: AgentRecord, outputs: Outputs | None) -> Answer:
    steps = "".join(f"[{event.kind}]\n{event.text}\n" for event in record.trajectory.events()) if outputs else ""
    return Answer(patch, response, record.skill_used, outputs, steps)


class _StoredOutputs(BaseModel):
    digest: str
    """Of the archive's file."""
    removed: tuple[str, ...]


class _StoredWork(BaseModel):
    """agent.json. It is written last, so a folder that has one holds the whole patch."""

    format_version: Literal[1, 2] = 2
    record: AgentRecord
    risks: tuple[str, ...] = ()
    blanked: frozenset[WorkPart] = frozenset()
    patch_digest: str | None = None
    """A power cut can leave the patch's file empty. Version 1 has none."""
    outputs: _StoredOutputs | None = None


def store_work(folder: Path, work: AgentWork) -> None:
    write_atomic(folder / PATCH_FILE, work.patch)
    stored = _StoredWork(record=work.record, risks=work.risks, blanked=work.blanked, patch_digest=digest(work.patch))
    if work.outputs:
        archive = gzip.compress(work.outputs.archive(), compresslevel=1)
        write_atomic(folder / OUTPUTS_FILE, archive)
        write_atomic(folder / RESPONSE_FILE, work.record.text)
        own = {path: file for path, file in work.outputs.files.items() if not work.outputs.tool_folder(path)}
        _unpack_for_people(folder / OUTPUTS_FOLDER, own)
        stored.outputs = _StoredOutputs(digest=digest(archive), removed=work.outputs.removed)
    if work.artifacts:
        _unpack_for_people(folder / ARTIFACTS_FOLDER, work.artifacts.files)
    _store(folder, stored)


def _unpack_for_people(folder: Path, files: Mapping[str, File]) -> None:
    """Writes plain files alone: a link, a mode or a repository's config could act on the host."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    for path, file in files.items():
        if file.symlink or ".git" in path.lower().split("/"):
            continue
        try:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(file.content)
        except OSError as error:
            # The archive has what this file system cannot name.
            if error.errno not in _BAD_NAMES:
                raise


def store_interrupted(folder: Path, record: AgentRecord) -> None:
    """Keeps an attempt that our fault or a stop cut short, in a folder of its own beside the one that counts."""
    places = (folder / f"interrupted-{number}" for number in count(1))
    _store(next(place for place in places if not place.exists()), _StoredWork(record=record))


def stored_work(folder: Path, *, with_outputs: bool = True) -> AgentWork | None:
    with suppress(OSError, ValueError):
        stored = _StoredWork.model_validate(json.loads((folder / AGENT_FILE).read_bytes()))
        patch = (folder / PATCH_FILE).read_bytes()
        if stored.patch_digest not in (None, digest(patch)):
            return None
        work = AgentWork(patch, stored.record, stored.risks, stored.blanked)
        return _with_outputs(folder, work, stored.outputs) if stored.outputs and with_outputs else work
    return None


def _with_outputs(folder: Path, work: AgentWork, stored: _StoredOutputs) -> AgentWork:
    """The work with all that its assertions can look at, if that is still there."""
    with suppress(OSError, ValueError, InputError):
        archive, trajectory = (folder / OUTPUTS_FILE).read_bytes(), read_trajectory(folder)
        if trajectory and digest(archive) == stored.digest:
            outputs = Outputs.from_archive(gzip.decompress(archive), stored.removed)
            return replace(work, record=work.record.model_copy(update={"trajectory": trajectory}), outputs=outputs)
    return work


def _store(folder: Path, stored: _StoredWork) -> None:
    write_atomic(folder / TRAJECTORY_FILE, stored.record.trajectory.as_json())
    write_json(folder / AGENT_FILE, stored.model_dump(mode="json", exclude={"record": {"trajectory"}}))
