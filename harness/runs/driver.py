"""Hands trials to a pool's nodes, and their progress to whoever keeps it."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from harness.errors import InfraError
from harness.logs import about_trial
from harness.runs.pools.dispatch import Dispatcher
from harness.runs.pools.pool import Node, Pool
from harness.runs.store.folder import RunFolder
from harness.runs.store.records import TrialRecord
from harness.runs.trial import StepResult, Trial
from harness.tasks.task import Task

_log = logging.getLogger(__name__)

# JOINED How a workflow tells its caller what is going on.


class ProgressListener:
    """Is told how far a run has got. This one ignores it."""

    def begin(self, planned: int, finished: Sequence[TrialRecord]) -> None:
        pass

    def advance(self, row: TrialRecord) -> None:
        pass


_CLOSING_SECONDS = 8


@dataclass(eq=False, slots=True)
class _Ticket:
    trial: Trial
    """From the step that is next."""
    node: Node | None = None
    cancelled: bool = False

    @property
    def task(self) -> Task:
        return self.trial.task


class Driver:
    """Takes trials at any time, from any thread.

    `record` gets each step's progress, one call at a time, and a trial's next step waits for it. It is called from the
    nodes' threads, where no signal can land in the middle of storing paid work.
    A trial that `admit` turns down when its time comes is left out.
    """

    def __init__(
        self,
        pool: Pool,
        record: Callable[[Trial, StepResult], None],
        admit: Callable[[Trial], bool] = lambda trial: True,
    ) -> None:
        self._pool, self._record, self._admit = pool, record, admit
        self._dispatcher: Dispatcher[_Ticket] = Dispatcher([node.name for node in pool.nodes])
        self._change = threading.Condition()
        self._open: dict[str, _Ticket] = {}
        self._fault: BaseException | None = None
        self._started = self._closed = False

    def submit(self, *trials: Trial) -> None:
        """They start in order. Given together, their images can be fetched ahead."""
        tickets = []
        for trial in trials:
            if progress := trial.at_once():
                self._keep(trial, progress)
            else:
                tickets.append(_Ticket(trial))
        if not tickets:
            return
        held = self._pool.expect([ticket.task for ticket in tickets])
        with self._change:
            self._open |= {ticket.trial.folder: ticket for ticket in tickets}
            self._dispatcher.add(tickets, held)
            self._start_threads()
            self._abandon_if_no_node_is_left()

    def cancel(self, trial: Trial) -> None:
        """It gets no result. What its agent has done and spent is still recorded."""
        with self._change:
            ticket = self._open.get(trial.folder)
            if not ticket:
                return
            ticket.cancelled = True
            if ticket.node:
                ticket.node.cancel(trial.folder)
            elif self._dispatcher.withdraw(ticket):
                self._finish(ticket)

    def cancel_all(self) -> None:
        with self._change:
            for ticket in list(self._open.values()):
                self.cancel(ticket.trial)

    def wait(self) -> None:
        """Until no trial is left. Raises what a trial or `record` raised."""
        with self._change:
            self._change.wait_for(lambda: self._fault or not self._open)
            if self._fault:
                raise self._fault

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._change:
            try:
                self.cancel_all()
                self._change.wait_for(lambda: not self._open, _CLOSING_SECONDS)
            finally:
                self._closed = True
                self._dispatcher.close()

    def _start_threads(self) -> None:
        for node in () if self._started else self._pool.nodes:
            for _ in range(node.threads):
                # Daemons, since a call to an engine that hangs must not keep the process alive.
                threading.Thread(target=self._work, args=(node,), daemon=True).start()
        self._started = True

    def _work(self, node: Node) -> None:
        may_fetch = True
        while taken := self._dispatcher.take(node.name, may_fetch=may_fetch):
            try:
                if isinstance(taken, Task):
                    may_fetch = self._fetch(node, taken)
                else:
                    self._run(node, taken)
            except BaseException as fault:  # noqa: BLE001 - raised again by `wait`
                with self._change:
                    self._fault = self._fault or fault
                    self._change.notify_all()
                    if isinstance(taken, _Ticket):
                        self._finish(taken)
                return

    def _fetch(self, node: Node, task: Task) -> bool:
        with suppress(InfraError):
            node.fetch(task)
            self._dispatcher.hold(node.name, task.instance_id)
            return True
        return False

    def _run(self, node: Node, ticket: _Ticket) -> None:
        with self._change:
            ticket.node = node
            wanted = self._admit(ticket.trial)
        while wanted and not ticket.cancelled:
            try:
                progress = node.perform(ticket.trial)
            except InfraError as error:
                self._lose(node, ticket, error)
                return
            wanted = self._advance(ticket, progress)
        node.done(ticket.trial)
        self._finish(ticket)

    def _advance(self, ticket: _Ticket, progress: StepResult) -> bool:
        """Whether a step remains."""
        with self._change:
            self._keep(ticket.trial, replace(progress, result=None) if ticket.cancelled else progress)
            rest = ticket.trial.after(progress)
            ticket.trial = rest or ticket.trial
            return rest is not None

    def _keep(self, trial: Trial, progress: StepResult) -> None:
        with self._change:
            if not self._closed:
                self._record(trial, progress)

    def _finish(self, ticket: _Ticket) -> None:
        with self._change:
            self._open.pop(ticket.trial.folder, None)
            if not self._open:
                self._change.notify_all()

    def _lose(self, node: Node, ticket: _Ticket, cause: InfraError) -> None:
        with self._change:
            ticket.node = None
            with about_trial(ticket.trial.folder):
                _log.debug("%s is lost, so this step waits for another machine: %s", node.name, cause)
            self._pool.lose(node, cause)
            self._dispatcher.lose(node.name, ticket)
            if ticket.cancelled:
                self.cancel(ticket.trial)
            self._abandon_if_no_node_is_left()

    def _abandon_if_no_node_is_left(self) -> None:
        for ticket in () if self._pool.nodes else self._dispatcher.drain():
            self._keep(ticket.trial, ticket.trial.abandon(self._pool.fault))
            self._finish(ticket)


# JOINED Runs a plan of trials into a run folder, doing only what that folder still lacks.


def resume(
    folder: RunFolder, trials: Sequence[Trial], images: Mapping[str, set[str]], watcher: ProgressListener
) -> list[Trial]:
    """Keeps what is finished, and returns the rest. `images` has the ids that each task's image has now."""
    kept, remaining, stored = [], [], 0
    for planned in trials:
        trial = planned.resumed(folder.run.path)
        row = folder.take(trial.folder, lambda row, trial=trial: _still_holds(row, trial, images))  # type: ignore[misc]
        if row:
            kept.append(trial.placed(row))
            stored += 1
        elif (ended := trial.at_once()) and ended.result and not ended.result.row.folder:
            kept.append(ended.result.row)  # it has no folder to be kept in
        else:
            remaining.append(trial)
    folder.begin(kept)
    if stored:
        _log.info(f"Resuming {folder.run.path}: {len(kept)} of {len(trials)} trials are already graded")
    watcher.begin(len(trials), kept)
    return remaining


def run_trials(
    folder: RunFolder,
    trials: Sequence[Trial],
    pool: Pool,
    watcher: ProgressListener,
    *,
    admit: Callable[[Trial], bool] = lambda trial: True,
    is_enough: Callable[[StepResult], bool] = lambda progress: False,
) -> None:
    """`is_enough` sees each step's progress once it is stored, and can end the run."""

    def record(trial: Trial, progress: StepResult) -> None:
        trial.store(folder.run.path, progress)
        if progress.result:
            folder.add(progress.result)
            _log_ending(trial, progress.result.row)
            watcher.advance(progress.result.row)
        if is_enough(progress):
            driver.cancel_all()

    nodes = ", ".join(node.name for node in pool.nodes) or f"no machine ({pool.fault})"
    _log.debug("%d trial(s) to run on %s", len(trials), nodes)
    with Driver(pool, record, admit) as driver:
        driver.submit(*trials)
        driver.wait()


def _still_holds(row: TrialRecord, trial: Trial, images: Mapping[str, set[str]]) -> bool:
    """An image that is no longer here, as after an eviction, is taken to be the one that its name had."""
    if not (trial.key and row.key == trial.key and row.status.policy.graded):
        return False
    here = images.get(row.instance_id)
    if here and row.image and row.image not in here:
        return False
    return trial.cache or not row.cached


def _log_ending(trial: Trial, row: TrialRecord) -> None:
    with about_trial(trial.folder):
        _log.debug("ended as %s%s", row.status, f": {row.note}" if row.note else "")
