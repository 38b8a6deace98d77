"""Takes each commit from a draft to a task or a rejection, several at once."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from queue import Empty, SimpleQueue

from harness.errors import InfraError
from harness.files import digest
from harness.runs.settings import RunSettings
from harness.runs.worker import Worker, open_worker
from harness.tasks.task import END_MARKER, Task
from harness.threads import start_thread
from harness.workflows.new_task.commits import Commit, History
from harness.workflows.new_task.forge import ForgeFault
from harness.workflows.new_task.interface import interface_of, with_interface
from harness.workflows.new_task.lists import TestedTask, with_test_lists
from harness.workflows.new_task.output import Output
from harness.workflows.new_task.project import Project, Rejected, draft_task
from harness.workflows.new_task.statement import Statement, Statements

_FAULTS_IN_A_ROW = 5
"""After this many, the engine is taken to be down."""


class CommitFate(StrEnum):
    CANDIDATE = "candidate"
    TASK = "task"
    REJECTED = "rejected"
    UNDECIDED = "undecided"
    """A fault of ours, which says nothing about the commit."""


@dataclass(frozen=True)
class CommitResult:
    commit: Commit
    fate: CommitFate
    note: str
    task: Task | None = None
    """A draft, unless the tests ran and made a task of it."""
    ran: bool = False
    """Whether containers decided it just now."""

    def lines(self) -> list[str]:
        label = self.task.instance_id if self.task and self.fate is CommitFate.TASK else self.fate
        return [f"{self.commit.sha[:10]} {self.commit.subject[:60]}", f"  {label}: {self.note}"]


@dataclass(frozen=True)
class Miner:
    project: Project
    history: History
    statements: Statements
    output: Output
    settings: RunSettings
    repeat: int
    retry_rejected: bool = False

    def survey(self, shas: Sequence[str]) -> Iterator[CommitResult]:
        """What git alone tells of each commit. It writes nothing, and asks no engine and no forge."""
        return map(self._screen, shas)

    def mine(self, shas: Sequence[str]) -> Generator[CommitResult, None, None]:
        """Yields each commit's result once it is stored. Raises InfraError for a fault that all commits would meet."""
        with self.output.locked():
            # Only hashes are kept, since the patches of a long history may not fit in memory.
            candidates = {}
            for place, result in enumerate(self.survey(shas)):
                if result.fate is CommitFate.CANDIDATE:
                    candidates[result.commit.sha] = place
                else:
                    yield result
            if not candidates:
                return
            with open_worker(self.settings) as worker:
                # If this fails, that is no reason to reject a commit.
                worker.backend.images.build_environment(self.project.environment, self.settings.images.build)
                faults = 0
                for result in self._try_all(list(candidates), worker):
                    self._store(result, candidates[result.commit.sha])
                    yield result
                    faults = faults + 1 if result.fate is CommitFate.UNDECIDED else 0
                    if faults == _FAULTS_IN_A_ROW:
                        raise InfraError(f"stopped after {faults} faults in a row. The same command takes up the rest")

    def _screen(self, sha: str) -> CommitResult:
        commit = self.history.commit(sha, self.project.is_test)
        try:
            draft = draft_task(self.project, commit)
            if self.output.has(draft.instance_id):
                advice = "; delete its row to give it this statement" if self.statements.is_written(commit) else ""
                return CommitResult(commit, CommitFate.TASK, f"already in {self.output.path}{advice}", draft)
            reason = self.output.rejection(sha, self._conditions(draft))
            if reason and not self.retry_rejected:
                raise Rejected(f"{reason} (an earlier run found so; --retry-rejected tries it again)")
            sizes = f"{len(commit.fix_paths)} file(s) of fix, {len(commit.test_paths)} of tests"
            return CommitResult(commit, CommitFate.CANDIDATE, f"{sizes}; {self.statements.preview(commit)}", draft)
        except Rejected as cause:
            return CommitResult(commit, CommitFate.REJECTED, str(cause))

    def _conditions(self, draft: Task) -> str:
        given = (self.project.environment, self.settings.grading)
        return digest(draft.digest, self.repeat, *(settings.model_dump(mode="json") for settings in given))

    def _try_all(self, shas: list[str], worker: Worker) -> Iterator[CommitResult]:
        """The results as they come. Only the caller's thread stores them, so a stopped run rejects nothing."""
        waiting: SimpleQueue[str] = SimpleQueue()
        finished: SimpleQueue[CommitResult | BaseException] = SimpleQueue()
        for sha in shas:
            waiting.put(sha)

        def work() -> None:
            with suppress(Empty):
                while not worker.backend.cancellation.closed.is_set():
                    sha = waiting.get_nowait()
                    try:
                        finished.put(self._try(sha, worker))
                    except BaseException as error:  # noqa: BLE001 - raised in the caller's thread
                        finished.put(error)
                        return

        for _ in range(min(worker.workers, len(shas))):
            start_thread(work)
        for _ in shas:
            result = finished.get()
            if isinstance(result, BaseException):
                raise result
            yield result

    def _try(self, sha: str, worker: Worker) -> CommitResult:
        commit = self.history.commit(sha, self.project.is_test)
        draft = draft_task(self.project, commit)
        statement = None
        try:
            statement = self.statements.of(commit)
            return self._finish(commit, statement, with_test_lists(draft, worker, self.repeat))
        except Rejected as cause:
            return CommitResult(commit, CommitFate.REJECTED, str(cause), draft, ran=statement is not None)
        except ForgeFault:
            raise
        except InfraError as error:
            return CommitResult(commit, CommitFate.UNDECIDED, str(error))

    def _finish(self, commit: Commit, statement: Statement, tested: TestedTask) -> CommitResult:
        interface = interface_of(tested.task, statement.text, self.history, tested.failure)
        text = with_interface(statement.text, interface)
        columns = {"statement_from": statement.source, "fails_only_on_import": tested.failure.only_on_import}
        task = tested.task.model_copy(update={"problem_statement": text, "columns": columns})
        counts = f"{len(task.fail_to_pass)} FAIL_TO_PASS, {len(task.pass_to_pass)} PASS_TO_PASS"
        notes = [counts, *tested.dropped, *statement.notes]
        if interface:
            notes.append(f"its interface gives {len(interface)} name(s) or string(s)")
        if tested.failure.only_on_import:
            notes.append("flagged: without the fix, its FAIL_TO_PASS fail only on import")
        if END_MARKER in task.test_patch:
            notes.append("swebench cannot run it, since its tests hold that harness's end marker")
        return CommitResult(commit, CommitFate.TASK, "; ".join(notes), task, ran=True)

    def _store(self, result: CommitResult, place: int) -> None:
        if not (result.ran and result.task):
            return
        if result.fate is CommitFate.TASK:
            self.output.add(result.task, result.commit.sha, place)
        else:
            self.output.reject(result.commit.sha, self._conditions(result.task), result.note)
