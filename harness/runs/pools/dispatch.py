"""Which node gets which job: one that has the job's image already, where there is one."""

import threading
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Generic, Protocol, TypeVar

from harness.tasks.task import Task

_LONG_QUEUE = 8
"""Tasks that wait for one node before an idle node fetches an image to help."""


class _OnTask(Protocol):
    @property
    def task(self) -> Task: ...


Job = TypeVar("Job", bound=_OnTask)


class Dispatcher(Generic[Job]):
    """Safe to use from many threads."""

    def __init__(self, nodes: Iterable[str]) -> None:
        self._change = threading.Condition()
        self._jobs: dict[str, deque[Job]] = {}
        self._near: dict[str, deque[str]] = {node: deque() for node in nodes}
        self._held: dict[str, set[str]] = {node: set() for node in self._near}
        self._free: deque[str] = deque()
        self._offered: set[str] = set()

    def add(self, jobs: Iterable[Job], held: Mapping[str, Iterable[str]]) -> None:
        """`held` gives each node's instance ids whose image it has."""
        with self._change:
            for node, ids in self._held.items():
                ids.update(held.get(node, ()))
            for job in jobs:
                waiting = self._jobs.setdefault(job.task.instance_id, deque())
                waiting.append(job)
                if len(waiting) == 1:
                    self._list(job.task.instance_id)
            self._change.notify_all()

    def take(self, node: str, *, may_fetch: bool) -> Job | Task | None:
        """A job, or a task whose image to fetch and then `hold`. None once this is closed or the node is lost."""
        with self._change:
            while node in self._near:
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

    def withdraw(self, job: Job) -> bool:
        """False if a node has taken it."""
        with self._change:
            waiting = self._jobs[job.task.instance_id]
            if job not in waiting:
                return False
            waiting.remove(job)
            return True

    def lose(self, node: str, job: Job) -> None:
        """The node gets no more, and `job` waits again."""
        with self._change:
            self._near.pop(node, None)
            self._held.pop(node, None)
            self._jobs[job.task.instance_id].appendleft(job)
            for queue in (self._free, *self._near.values()):
                queue.clear()
            for instance_id in (name for name, waiting in self._jobs.items() if waiting):
                self._list(instance_id)
            self._change.notify_all()

    def drain(self) -> list[Job]:
        """Withdraws all that wait."""
        with self._change:
            left = [job for waiting in self._jobs.values() for job in waiting]
            for waiting in self._jobs.values():
                waiting.clear()
            return left

    def close(self) -> None:
        with self._change:
            self._near.clear()
            self._held.clear()
            self._change.notify_all()

    def _list(self, instance_id: str) -> None:
        queues = [self._near[node] for node, ids in self._held.items() if instance_id in ids]
        for queue in queues or [self._free]:
            queue.append(instance_id)

    def _worth_fetching(self) -> Task | None:
        longest = max(self._near.values(), key=len)
        for place, name in enumerate(reversed(longest)):
            if len(longest) - place <= _LONG_QUEUE:
                break
            if self._jobs[name] and name not in self._offered:
                self._offered.add(name)
                return self._jobs[name][0].task
        return None
