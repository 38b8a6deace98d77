"""Which node gets which job: one that has the job's image already, where there is one."""

import threading
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Generic

from harness.runs.jobs import Job, T
from harness.tasks.task import Task

_LONG_QUEUE = 8
"""Tasks that wait for one node before an idle node fetches an image to help."""


class Dispatcher(Generic[T]):
    """Safe to use from many threads. Each job that `take` gives out comes back through `finish` or `lose`."""

    def __init__(self, jobs: Sequence[Job[T]], held: Mapping[str, set[str]]) -> None:
        """`held` gives each node's instance ids whose image it has."""
        self._change = threading.Condition()
        self._jobs: dict[str, deque[Job[T]]] = {}
        for job in jobs:
            self._jobs.setdefault(job.task.instance_id, deque()).append(job)
        self._near = {node: deque(name for name in self._jobs if name in ids) for node, ids in held.items()}
        self._held = {node: set(ids) for node, ids in held.items()}
        self._free = self._unheld()
        self._offered: set[str] = set()
        self._unfinished = len(jobs)

    def take(self, node: str, *, may_fetch: bool) -> Job[T] | Task | None:
        """A job, or a task whose image to fetch and then `hold`. None at the end, or once the node is lost."""
        with self._change:
            while self._unfinished and node in self._near:
                near = self._near[node]
                while near and not self._jobs[near[0]]:
                    near.popleft()
                if near:
                    return self._jobs[near[0]].popleft()
                if self._free:
                    self.hold(node, self._free.popleft())
                elif may_fetch and (task := self._worth_fetching()):
                    return task
                else:
                    self._change.wait()
            return None

    def hold(self, node: str, instance_id: str) -> None:
        with self._change:
            if node in self._near:
                self._held[node].add(instance_id)
                self._near[node].append(instance_id)
                self._change.notify_all()
            else:
                self._free = self._unheld()

    def finish(self) -> None:
        with self._change:
            self._unfinished -= 1
            self._change.notify_all()

    def lose(self, node: str, job: Job[T] | None) -> bool:
        """The node gets no more, and `job` waits again. Whether this is the first word of the loss."""
        with self._change:
            first = self._near.pop(node, None) is not None
            self._held.pop(node, None)
            if job:
                self._jobs[job.task.instance_id].appendleft(job)
                for other, ids in self._held.items():
                    if job.task.instance_id in ids:
                        self._near[other].appendleft(job.task.instance_id)
            self._free = self._unheld()
            self._change.notify_all()
            return first

    def close(self) -> Iterable[Job[T]]:
        """Ends every wait, and returns the jobs that no node took."""
        with self._change:
            self._near.clear()
            self._change.notify_all()
            return [job for jobs in self._jobs.values() for job in jobs]

    def _unheld(self) -> deque[str]:
        held = set[str]().union(*self._held.values())
        return deque(name for name, jobs in self._jobs.items() if jobs and name not in held)

    def _worth_fetching(self) -> Task | None:
        longest = max(self._near.values(), key=len)
        for place, name in enumerate(reversed(longest)):
            if len(longest) - place <= _LONG_QUEUE:
                break
            if self._jobs[name] and name not in self._offered:
                self._offered.add(name)
                return self._jobs[name][0].task
        return None
