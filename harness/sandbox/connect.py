"""Finds the engine to use."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

import docker

from harness.sandbox.engine import Engine
from harness.sandbox.faults import engine_call


@contextmanager
def connect() -> Iterator[Engine]:
    """An engine that answers. On the way out, its containers are removed."""
    with engine_call("give its version"):
        client = docker.from_env(timeout=int(os.environ.get("HARNESS_ENGINE_TIMEOUT", 60)), max_pool_size=64)
    with closing(client), closing(Engine(client.api)) as engine:
        yield engine
