"""The room that is left where the engine keeps its images."""

from collections.abc import Callable

from pydantic import ByteSize

from harness.errors import InfraError
from harness.sandbox import host
from harness.sandbox.engine import Engine

LEAST_FREE = 10**9
SPARE = 10 * 10**9
# Only for a warning: a registry does not tell how large an image is once it is unpacked.
_ASSUMED_IMAGE = 10**9


def free_space(engine: Engine) -> int | None:
    """None if the engine is on another machine, or in a virtual one."""
    root = host.engine_root(engine.info)
    return host.free_space(root) if root else None


def require_room(engine: Engine) -> None:
    if (free := free_space(engine)) is not None and free < LEAST_FREE:
        raise InfraError(
            f"only {spelled(free)} is free in {engine.info['DockerRootDir']}, too little for another image: "
            "make room, as with `harness images prune`, or give a smaller --disk-budget"
        )


def has_spare_room(engine: Engine) -> bool:
    return (free := free_space(engine)) is None or free >= SPARE


def check_room(engine: Engine, missing: int, budget: int | None, say: Callable[[str], None]) -> None:
    require_room(engine)
    if (free := free_space(engine)) is not None and free < min(missing * _ASSUMED_IMAGE, budget or float("inf")):
        say(
            f"warning: {spelled(free)} is free, which may be too little for {missing} more images; "
            "a --disk-budget below that keeps the run within it"
        )


def spelled(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")
