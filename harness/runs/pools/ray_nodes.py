"""The nodes of a Ray cluster, each with an engine of its own. Only the driver writes, so a trial is recorded once."""

import logging
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness import __version__
from harness.errors import InfraError, InputError
from harness.runs.pools.ray_actor import Actor
from harness.runs.trial import PlannedTrial, Progress
from harness.runs.worker import WorkerSettings
from harness.sandbox.limits import Limits
from harness.tasks.task import Task

_ANSWER_SECONDS = 180
_CLOSING_SECONDS = 10
_MAX_CALLS = 2048


@dataclass(eq=False)
class RayNode:
    name: str
    actor: Any
    threads: int
    limits: Limits
    say: Callable[[str], None]

    def images(self, tasks: Sequence[Task]) -> dict[str, str]:
        return dict(_answer(self.actor.images.remote(list(tasks)), _ANSWER_SECONDS))

    def expect(self, tasks: Sequence[Task]) -> None:
        """It fetches an image when a trial needs it."""

    def fetch(self, task: Task) -> None:
        _answer(self.actor.fetch.remote(task))

    def perform(self, trial: PlannedTrial) -> Progress:
        answer: tuple[Progress, list[str]] = _answer(self.actor.perform.remote(trial))
        progress, said = answer
        for message in said:
            self.say(f"{self.name}: {message}")
        return progress

    def cancel(self, folder: str) -> None:
        self.actor.cancel.remote(folder)

    def done(self, trial: PlannedTrial) -> None:
        """The actor knows it already."""


@contextmanager
def open_cluster(
    address: str, settings: WorkerSettings, say: Callable[[str], None], threads: int | None
) -> Iterator[list[RayNode]]:
    """Uses the nodes that are alive now and offer a CPU. Raises InfraError if none can work."""
    _connect(address)
    actors: dict[str, Any] = {}
    try:
        for node in ray.nodes():
            if node["Alive"] and node["Resources"].get("CPU"):
                there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
                kind = ray.remote(num_cpus=0, max_concurrency=_MAX_CALLS, scheduling_strategy=there)(Actor)
                actors[f"{node['NodeManagerHostname']}-{node['NodeID'][:6]}"] = kind.remote()
        lock = settings.images.lock.read_bytes() if settings.images.lock else None
        members = []
        for name, call in [(name, actor.open.remote(settings, lock, __version__)) for name, actor in actors.items()]:
            try:
                usual, limits = _answer(call, _ANSWER_SECONDS)
                members.append(RayNode(name, actors[name], threads or usual, limits, say))
            except InfraError as error:
                say(f"warning: node {name} is left out: {error}")
        if not members:
            raise InfraError(f"no node of the Ray cluster at {address} has a CPU, swe-harness and an engine")
        say(f"Running on {len(members)} Ray node(s)")
        yield members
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
