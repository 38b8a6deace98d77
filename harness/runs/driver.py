"""Hands trials to a pool's nodes, and their progress to whoever keeps it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from harness.errors import InfraError
from harness.runs.pools.dispatch import Dispatcher
from harness.runs.pools.pool import Node, Pool
from harness.runs.trial import PlannedTrial, Progress
from harness.tasks.task import Task

_CLOSING_SECONDS = 8


@dataclass(eq=False, slots=True)
class _Ticket:
    trial: PlannedTrial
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
        record: Callable[[PlannedTrial, Progress], None],
        admit: Callable[[PlannedTrial], bool] = lambda trial: True,
    ) -> None:
        self._pool, self._record, self._admit = pool, record, admit
        self._dispatcher: Dispatcher[_Ticket] = Dispatcher([node.name for node in pool.nodes])
        self._change = threading.Condition()
        self._open: dict[str, _Ticket] = {}
        self._fault: BaseException | None = None
        self._started = self._closed = False

    def submit(self, *trials: PlannedTrial) -> None:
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

    def cancel(self, trial: PlannedTrial) -> None:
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

    def _advance(self, ticket: _Ticket, progress: Progress) -> bool:
        """Whether a step remains."""
        with self._change:
            self._keep(ticket.trial, replace(progress, result=None) if ticket.cancelled else progress)
            rest = ticket.trial.after(progress)
            ticket.trial = rest or ticket.trial
            return rest is not None

    def _keep(self, trial: PlannedTrial, progress: Progress) -> None:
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
            self._pool.lose(node, cause)
            self._dispatcher.lose(node.name, ticket)
            if ticket.cancelled:
                self.cancel(ticket.trial)
            self._abandon_if_no_node_is_left()

    def _abandon_if_no_node_is_left(self) -> None:
        for ticket in () if self._pool.nodes else self._dispatcher.drain():
            self._keep(ticket.trial, ticket.trial.abandon(self._pool.fault))
            self._finish(ticket)
