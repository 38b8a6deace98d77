"""A pool: the nodes that a run may use."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Protocol

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from harness.errors import InfraError, InputError
from harness.runs.pools.local import LocalNode
from harness.runs.trial import PlannedTrial, Progress
from harness.runs.worker import WorkerSettings, open_worker
from harness.sandbox.limits import Limits
from harness.tasks.task import Task


class Node(Protocol):
    """A machine with an engine. An InfraError from any call but `fetch` means that it is lost."""

    name: str
    threads: int
    """How many trials it takes at once."""
    limits: Limits
    """As they apply on it."""

    def images(self, tasks: Sequence[Task]) -> dict[str, str]:
        """By instance id, the ids of the images that it has."""

    def expect(self, tasks: Sequence[Task]) -> None:
        """All these trials will come to it, so it may fetch their images ahead."""

    def fetch(self, task: Task) -> None: ...

    def perform(self, trial: PlannedTrial) -> Progress: ...

    def cancel(self, folder: str) -> None:
        """Ends the trial with this folder, in this step or at the start of its next. Does not wait."""

    def done(self, trial: PlannedTrial) -> None: ...


class Pool:
    """With no node, a run is still written, with its trials ungraded because of `fault`."""

    def __init__(self, nodes: Sequence[Node], asked: Limits, say: Callable[[str], None]) -> None:
        self.nodes = list(nodes)
        self.limits = min((node.limits for node in nodes), key=lambda limits: limits.cpus, default=asked)
        self.fault = InfraError("no node is left")
        self._say = say

    def images(self, tasks: Sequence[Task]) -> dict[str, set[str]]:
        """By instance id, the ids that each task's image has where it is present."""
        found: dict[str, set[str]] = {}
        for held in self._held(tasks).values():
            for instance_id, image in held.items():
                found.setdefault(instance_id, set()).add(image)
        return found

    def expect(self, tasks: Sequence[Task]) -> dict[str, dict[str, str]]:
        """Takes the coming work, an entry a trial. Where there is a choice of nodes, returns the images of each."""
        if len(self.nodes) != 1:
            return self._held(list({task.instance_id: task for task in tasks}.values()))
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
                self._say(f"warning: node {node.name} is lost, and its trials go to the others: {cause}")

    def _held(self, tasks: Sequence[Task]) -> dict[str, dict[str, str]]:
        held = {}
        for node in self.nodes:
            try:
                held[node.name] = node.images(tasks)
            except InfraError as error:
                self.lose(node, error)
        return held


@contextmanager
def open_pool(
    settings: WorkerSettings, say: Callable[[str], None], *, ray: str | None = None, threads: int | None = None
) -> Iterator[Pool]:
    """`threads` is for trials that mostly wait, as agents do. Tests still run `workers` at a time."""
    if ray and not find_spec("ray"):
        raise InputError("--ray needs Ray: install swe-harness[ray]")
    retrying = Retrying(
        retry=retry_if_exception_type(InfraError), stop=stop_after_attempt(3), wait=wait_exponential(), reraise=True
    )
    with ExitStack() as stack:
        nodes: Sequence[Node]
        try:
            if ray:
                from harness.runs.pools.ray_nodes import open_cluster

                nodes = stack.enter_context(open_cluster(ray, settings, say, threads))
            else:
                nodes = [LocalNode(retrying(lambda: stack.enter_context(open_worker(settings, say))), threads)]
            pool = Pool(nodes, settings.grading.limits, say)
        except InfraError as error:
            pool = Pool([], settings.grading.limits, say)
            pool.fault = error
        yield pool
