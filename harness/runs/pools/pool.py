"""A pool: the machines that a run may use, each a node. Without a cluster it is this machine alone."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import count
from typing import Protocol

from harness.errors import InfraError, needs_extra
from harness.logs import Logger, about_trial, keeping_for_run_log
from harness.retry import retry
from harness.runs.settings import RunSettings
from harness.runs.trial import StepResult, Trial
from harness.runs.worker import Worker, open_worker
from harness.sandbox.settings import Limits
from harness.tasks.task import Task
from harness.threads import start_thread

_log = Logger(__name__)


class Node(Protocol):
    """A machine with an engine. An InfraError from any call but `fetch` means that it is lost.

    `fetch` and `perform` raise HeldUp, with nothing done, if the image has to wait for a registry's quota.
    """

    name: str
    """A machine that comes back after it was lost is a new node, with another name."""
    threads: int
    """How many trials it takes at once."""
    limits: Limits
    """As they apply on it."""
    unenforced: tuple[str, ...]
    """Those of them that it cannot enforce."""

    def images(self, tasks: Sequence[Task]) -> dict[str, str]:
        """By instance id, the ids of the images that it has."""

    def expect(self, tasks: Sequence[Task]) -> None:
        """Tells it that all these trials will come to it, so that it may fetch their images ahead."""

    def fetch(self, task: Task) -> None: ...

    def perform(self, trial: Trial) -> StepResult: ...

    def cancel(self, folder: str) -> None:
        """Ends the trial with this folder, in this step or at the start of its next. Does not wait."""

    def done(self, trial: Trial) -> None: ...

    def check(self) -> None:
        """Shows that its engine answers, and removes the containers that a fault has left."""

    def close(self) -> None:
        """Lets go of its engine, which ends its trials. It never raises."""


class LocalNode:
    """This machine, as a `Node`."""

    def __init__(self, settings: RunSettings, threads: int | None = None) -> None:
        self._connection = ExitStack()
        self.worker: Worker = self._connection.enter_context(open_worker(settings))
        self.name = "this machine"
        self.threads = threads or self.worker.threads
        self.limits = self.worker.backend.capabilities.applied(settings.grading.limits)
        self.unenforced = self.worker.backend.capabilities.dropped(settings.grading.limits)
        self.worker.supply.hands_back = True
        self._stops: dict[str, threading.Event] = {}

    def images(self, tasks: Sequence[Task]) -> dict[str, str]:
        found = self.worker.runner.retries.call(lambda: list(map(self.worker.supply.present, tasks)))
        return {task.instance_id: image for task, image in zip(tasks, found, strict=True) if image}

    def expect(self, tasks: Sequence[Task]) -> None:
        self.worker.runner.retries.call(lambda: self.worker.supply.expect(tasks))

    def fetch(self, task: Task) -> None:
        with self.worker.image(task):
            pass

    def perform(self, trial: Trial) -> StepResult:
        with about_trial(trial.folder), self.worker.backend.cancellation.scope(self._stop(trial.folder)):
            return trial.perform(self.worker)

    def cancel(self, folder: str) -> None:
        self.worker.backend.cancellation.cancel(self._stop(folder))

    def done(self, trial: Trial) -> None:
        self._stops.pop(trial.folder, None)
        self.worker.supply.done(trial.task)

    def check(self) -> None:
        try:
            retry(self.worker.backend.sweep)
            self.worker.runner.retries.raise_while_down()  # a new connection would not wait that out
        except InfraError as error:
            self.worker.backend.cancellation.cause = f"the engine was lost: {error}"
            raise

    def close(self) -> None:
        self._connection.close()

    def _stop(self, folder: str) -> threading.Event:
        return self._stops.setdefault(folder, threading.Event())


Connect = Callable[[Sequence[Node]], Sequence[Node]]
"""Makes a node of each machine that can work, and is not among the given ones. Raises InfraError if none is left."""


class Pool:
    """The nodes that are left. With none, a run is still written, with its trials ungraded because of `fault`."""

    def __init__(self, connect: Connect, asked: Limits) -> None:
        self.nodes: list[Node] = []
        self.fault = InfraError("no node is left")
        self._connect = connect
        self._unclosed: list[Node] = []
        self._returns = count(2)
        self._names: set[str] = set()
        self.nodes = self.find_nodes()
        self.limits = min((node.limits for node in self.nodes), key=lambda limits: limits.cpus, default=asked)
        self.unenforced = sorted({name for node in self.nodes for name in node.unenforced})
        if self.unenforced:
            _log.warning(f"the engine cannot enforce the limit on {' or '.join(self.unenforced)}: see `harness doctor`")

    def find_nodes(self) -> list[Node]:
        """Lets go of the lost nodes, and connects to the machines that it lacks. The caller adds them to `nodes`."""
        self._close([node for node in self._unclosed if node not in self.nodes])
        try:
            found = list(self._connect(self.nodes))
        except InfraError as error:
            self.fault = error
            return []
        for node in found:
            if node.name in self._names:
                node.name += f" ({next(self._returns)})"
            self._names.add(node.name)
        self._unclosed += found
        return found

    def close(self) -> None:
        self._close(list(self._unclosed))

    def images(self, tasks: Sequence[Task]) -> dict[str, set[str]]:
        """By instance id, the ids that each task's image has where it is present."""
        found: dict[str, set[str]] = {}
        for held in self._images_by_node(tasks).values():
            for instance_id, image in held.items():
                found.setdefault(instance_id, set()).add(image)
        return found

    def expect(self, tasks: Sequence[Task]) -> dict[str, dict[str, str]]:
        """Takes the coming work, an entry a trial. Where there is a choice of nodes, returns the images of each."""
        if len(self.nodes) != 1:
            return self._images_by_node(list({task.instance_id: task for task in tasks}.values()))
        try:
            self.nodes[0].expect(tasks)
        except InfraError as error:
            self.lose(self.nodes[0], error)
        return {}

    def lose(self, node: Node, cause: InfraError) -> None:
        if node in self.nodes:
            self.nodes = [other for other in self.nodes if other is not node]
            self.fault = cause
            if self.nodes:
                _log.warning(f"node {node.name} is lost, and its trials go to the others: {cause}")

    def _close(self, nodes: Sequence[Node]) -> None:
        for thread in [start_thread(node.close) for node in nodes]:
            thread.join()
        self._unclosed = [node for node in self._unclosed if node not in nodes]

    def _images_by_node(self, tasks: Sequence[Task]) -> dict[str, dict[str, str]]:
        held = {}
        for node in self.nodes:
            try:
                held[node.name] = node.images(tasks)
            except InfraError as error:
                self.lose(node, error)
        return held


@contextmanager
def open_pool(settings: RunSettings, *, threads: int | None = None) -> Iterator[Pool]:
    """As `connect_pool`, for a run. What goes wrong with connecting is kept for run.log."""
    with keeping_for_run_log(), connect_pool(settings, threads=threads) as pool:
        yield pool


@contextmanager
def connect_pool(settings: RunSettings, *, threads: int | None = None) -> Iterator[Pool]:
    """Connects to the cluster, or to this machine's back end.

    `threads` is for trials that mostly wait, as agents do. Tests still run `workers` at a time.
    """
    if settings.ray and not find_spec("ray"):
        raise needs_extra("--ray", "ray")
    with ExitStack() as stack:
        connect: Connect = partial(_connect_locally, settings, threads)
        if settings.ray:
            from harness.runs.pools.cluster import Cluster

            connect = stack.enter_context(closing(Cluster(settings.ray, settings, threads))).connect
        yield stack.enter_context(closing(Pool(connect, settings.grading.limits)))


def _connect_locally(settings: RunSettings, threads: int | None, present: Sequence[Node]) -> list[Node]:
    return [] if present else [retry(partial(LocalNode, settings, threads))]
