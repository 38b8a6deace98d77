"""A pool of Ray nodes, each with an engine of its own. Only the driver writes, so a trial is recorded once."""

import logging
import socket
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness import __version__
from harness.errors import InfraError, InputError
from harness.runs.dispatch import Dispatcher
from harness.runs.jobs import Admit, Job, Send, T, gather
from harness.runs.node import Node
from harness.runs.worker import WorkerSettings
from harness.sandbox.limits import Limits
from harness.tasks.task import Task

_ANSWER_SECONDS = 180
_CLOSING_SECONDS = 10
_MAX_CALLS = 2048


@dataclass
class _Member:
    name: str
    actor: Any
    threads: int
    limits: Limits
    may_fetch: bool = True


class RayPool:
    def __init__(self, members: list[_Member], say: Callable[[str], None]) -> None:
        self._members, self._say = members, say
        self._limits = min((member.limits for member in members), key=lambda limits: limits.cpus)
        self._loss = InfraError("no node is left")

    def limits(self) -> Limits:
        return self._limits

    def images(self, task: Task) -> set[str]:
        return {image for held in self._held([task]).values() for image in held.values()}

    def run(self, jobs: Sequence[Job[T]], admit: Admit[T] | None = None) -> Generator[T]:
        held = self._held(list({job.task.instance_id: job.task for job in jobs}.values()))
        dispatcher = Dispatcher(jobs, {name: set(images) for name, images in held.items()})
        loops = [partial(self._work, m, dispatcher, admit) for m in self._members for _ in range(m.threads)]
        try:
            yield from gather(loops)
        finally:
            left = dispatcher.close()
        yield from (job.abandon(self._loss) for job in left)

    def _held(self, tasks: list[Task]) -> dict[str, dict[str, str]]:
        held = {}
        for member, call in [(member, member.actor.images.remote(tasks)) for member in self._members]:
            try:
                held[member.name] = _answer(call, _ANSWER_SECONDS)
            except InfraError as error:
                self._lose(member, error)
        return held

    def _work(self, member: _Member, dispatcher: Dispatcher[T], admit: Admit[T] | None, send: Send[T]) -> None:
        while taken := dispatcher.take(member.name, may_fetch=member.may_fetch):
            if isinstance(taken, Task):
                try:
                    _answer(member.actor.fetch.remote(taken))
                    dispatcher.hold(member.name, taken.instance_id)
                except InfraError:
                    member.may_fetch = False
                continue
            job = None if admit and not admit(taken) else taken
            while job:
                try:
                    result, said = _answer(member.actor.perform.remote(job))
                except InfraError as error:
                    if dispatcher.lose(member.name, job):
                        self._lose(member, error)
                    return
                for message in said:
                    self._say(f"{member.name}: {message}")
                if not send(result):
                    return
                job = job.after(result)
            dispatcher.finish()

    def _lose(self, member: _Member, cause: InfraError) -> None:
        self._members = [other for other in self._members if other is not member]
        self._loss = InfraError(f"no node is left; the last was lost because {cause}")
        self._say(f"warning: node {member.name} is lost, and its trials go to the others: {cause}")


@contextmanager
def open_cluster(
    address: str, settings: WorkerSettings, say: Callable[[str], None], threads: int | None
) -> Iterator[RayPool]:
    """Uses the nodes that are alive now and offer a CPU. Raises InfraError if none can work."""
    _connect(address)
    actors: dict[str, Any] = {}
    try:
        for node in ray.nodes():
            if node["Alive"] and node["Resources"].get("CPU"):
                there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
                kind = ray.remote(num_cpus=0, max_concurrency=_MAX_CALLS, scheduling_strategy=there)(Node)
                actors[f"{node['NodeManagerHostname']}-{node['NodeID'][:6]}"] = kind.remote()
        lock = settings.images.lock.read_bytes() if settings.images.lock else None
        members = []
        for name, call in [(name, actor.open.remote(settings, lock, __version__)) for name, actor in actors.items()]:
            try:
                usual, limits = _answer(call, _ANSWER_SECONDS)
                members.append(_Member(name, actors[name], threads or usual, limits))
            except InfraError as error:
                say(f"warning: node {name} is left out: {error}")
        if not members:
            raise InfraError(f"no node of the Ray cluster at {address} has a CPU, swe-harness and an engine")
        say(f"Running on {len(members)} Ray node(s)")
        yield RayPool(members, say)
    finally:
        with suppress(RayError):
            closing = [actor.close.remote() for actor in actors.values()]
            ray.wait(closing, num_returns=len(closing), timeout=_CLOSING_SECONDS)
        ray.shutdown()


def _connect(address: str) -> None:
    if address == "local":
        raise InputError("--ray takes the address of a running cluster, or auto")
    try:
        # Ray itself would try a dead address for many minutes.
        if address != "auto":
            parts = urlsplit(address if "://" in address else f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 6379), timeout=_CLOSING_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except ValueError as error:
        raise InputError(f"--ray {address}: {error}") from error
    except (OSError, RuntimeError, RayError) as error:
        raise InfraError(f"no Ray cluster answers at {address}: {error}") from error


def _answer(call: Any, seconds: float | None = None) -> Any:
    """What the node's own code raised is raised again. Any other failure is the node's loss."""
    try:
        return ray.get(call, timeout=seconds)
    except RayTaskError as error:
        raise error.cause from None
    except RayError as error:
        raise InfraError(" ".join(str(error).split())[-300:]) from error
