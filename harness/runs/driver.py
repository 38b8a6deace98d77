"""Runs trials on a pool's nodes, step by step."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Self

from harness.errors import InfraError
from harness.grading.verifiers.protocol import ungraded
from harness.images.quota import HeldUp
from harness.logs import Logger, about_trial
from harness.runs.pools.dispatch import Dispatcher, OpenTrial
from harness.runs.pools.pool import Node, Pool
from harness.runs.trial import StepResult, Trial
from harness.tasks.task import Task
from harness.threads import start_thread

_log = Logger(__name__)

_CLOSING_SECONDS = 8


class Driver:
    """Hands trials to a pool's nodes. It takes them at any time, from any thread.

    `record` gets each step's result, one call at a time, and a trial's next step waits for it. It is called from the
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
        self._dispatcher = Dispatcher([node.name for node in pool.nodes])
        self._changed = threading.Condition()
        self._open: dict[str, OpenTrial] = {}
        self._fault: BaseException | None = None
        self._started: set[str] = set()
        self._closed = False

    def submit(self, *trials: Trial) -> None:
        """Queues trials, which start in order unless a quota holds up their images.

        Given together, their images can be fetched ahead.
        """
        jobs = []
        for trial in trials:
            if result := trial.result_without_worker():
                self._keep(trial, StepResult(result))
            else:
                jobs.append(OpenTrial(trial))
        if not jobs:
            return
        held = self._announce([job.task for job in jobs])
        with self._changed:
            self._open |= {job.trial.folder: job for job in jobs}
            self._dispatcher.add(jobs, held)
            self._start_threads()
            self._abandon_if_no_node_is_left()

    def cancel(self, trial: Trial) -> None:
        """Ends a trial with no result. What its agent has done and spent is still recorded."""
        with self._changed:
            job = self._open.get(trial.folder)
            if not job:
                return
            job.cancelled = True
            if job.node:
                job.node.cancel(trial.folder)
            elif self._dispatcher.withdraw(job):
                self._finish(job)

    def cancel_all(self) -> None:
        with self._changed:
            for job in list(self._open.values()):
                self.cancel(job.trial)

    def wait(self) -> None:
        """Blocks until no trial is left. Raises what a trial or `record` raised."""
        with self._changed:
            self._changed.wait_for(lambda: self._fault or not self._open)
            if self._fault:
                raise self._fault

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._changed:
            try:
                self.cancel_all()
                self._changed.wait_for(lambda: not self._open, _CLOSING_SECONDS)
            finally:
                self._closed = True
                self._dispatcher.close()

    def _announce(self, tasks: Sequence[Task]) -> Mapping[str, Iterable[str]]:
        """Tells the pool of the coming work. Returns each node's instance ids whose image it has."""
        return self._pool.expect(tasks)

    def _start_threads(self) -> None:
        for node in self._pool.nodes:
            if node.name not in self._started:
                self._started.add(node.name)
                for _ in range(node.threads):
                    start_thread(self._work, node)

    def _work(self, node: Node) -> None:
        """One of the node's threads. It fetches no more images ahead once that has failed, and ends at an exception."""
        may_fetch = True
        while taken := self._dispatcher.take(node.name, may_fetch=may_fetch):
            try:
                if isinstance(taken, Task):
                    may_fetch = self._fetch(node, taken)
                else:
                    self._run(node, taken)
            except BaseException as fault:  # noqa: BLE001 - raised again by `wait`
                with self._changed:
                    self._fault = self._fault or fault
                    self._changed.notify_all()
                    if isinstance(taken, OpenTrial):
                        self._finish(taken)
                return

    def _fetch(self, node: Node, task: Task) -> bool:
        """Gets the task's image onto the node, and tells whether that worked."""
        try:
            node.fetch(task)
        except (InfraError, HeldUp) as error:
            _log.debug("%s could not fetch the image of %s ahead: %s", node.name, task.instance_id, error)
            return False
        self._dispatcher.hold(node.name, task.instance_id)
        return True

    def _run(self, node: Node, job: OpenTrial) -> None:
        with self._changed:
            job.node = node
            wanted = self._admit(job.trial)
        while wanted and not job.cancelled:
            try:
                step = node.perform(job.trial)
            except InfraError as error:
                self._lose(node, job, error)
                return
            except HeldUp as held:
                self._set_aside(node, job, held.retry_in)
                return
            wanted = self._advance(job, step)
        node.done(job.trial)
        self._finish(job)

    def _advance(self, job: OpenTrial, step: StepResult) -> bool:
        """Records a step, and tells whether another remains."""
        with self._changed:
            if job.cancelled:
                step = replace(step, result=None)
            self._keep(job.trial, step)
            rest = job.trial.next_step(step)
            job.trial = rest or job.trial
            return rest is not None

    def _keep(self, trial: Trial, step: StepResult) -> None:
        with self._changed:
            if not self._closed:
                self._record(trial, step)

    def _finish(self, job: OpenTrial) -> None:
        with self._changed:
            self._open.pop(job.trial.folder, None)
            if not self._open:
                self._changed.notify_all()

    def _give_up(self, job: OpenTrial, cause: InfraError | str) -> None:
        """Ends a trial as ungraded."""
        self._keep(job.trial, StepResult(job.trial.result(ungraded(cause))))
        self._finish(job)

    def _set_aside(self, node: Node, job: OpenTrial, seconds: float) -> None:
        """Frees the thread for trials whose images are here."""
        with self._changed:
            job.node = None
            self._dispatcher.set_aside(node.name, job, seconds)
            if job.cancelled:
                self.cancel(job.trial)

    def _lose(self, node: Node, job: OpenTrial | None, cause: InfraError) -> None:
        with self._changed:
            self._pool.lose(node, cause)
            self._dispatcher.lose(node.name, job)
            if job:
                job.node = None
                with about_trial(job.trial.folder):
                    _log.debug("%s is lost, so this step waits for another machine: %s", node.name, cause)
                if job.cancelled:
                    self.cancel(job.trial)
            self._abandon_if_no_node_is_left()

    def _abandon_if_no_node_is_left(self) -> None:
        if self._pool.nodes:
            return
        for job in self._dispatcher.drain():
            self._give_up(job, self._pool.fault)
