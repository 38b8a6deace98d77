"""Checks that this machine can grade, and says how to mend what it finds."""

import shutil
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from harness.errors import InfraError
from harness.images.budget import AMPLE_FREE, LEAST_FREE, human_size
from harness.sandbox.backend import Backend, BackendFault, Obstacle
from harness.sandbox.registry import NoBackend, connect
from harness.sandbox.settings import Limits

_LEAST_MEMORY = 4 * 2**30
_Level = Literal["ok", "warning", "failed"]


class Diagnosis(NamedTuple):
    """What one check found and, if that is a problem, how to mend it."""

    topic: str
    level: _Level
    found: str
    mend: str = ""


def examine() -> Iterator[Diagnosis]:
    try:
        with connect() as backend:
            yield Diagnosis("engine", "ok", backend.name)
            yield from map(_without_root, backend.obstacles())
            for check in (_containers, _limits, _disk, _cpus, _memory, _architecture):
                yield check(backend)
    except NoBackend as error:
        yield from _no_engine(error.faults)
    except InfraError as error:
        yield from _no_engine([error])
    if git := shutil.which("git"):
        yield Diagnosis("git", "ok", git)
    else:
        yield Diagnosis("git", "warning", "not installed", "install git, which building images and the demo need")


def _no_engine(faults: Sequence[InfraError]) -> Iterator[Diagnosis]:
    """One fault for each back end that was tried. To mend any one of them is enough."""
    explained = [fault for fault in faults if isinstance(fault, BackendFault)]
    mend = ". Or ".join(fault.mend for fault in explained) or "mend that, or try another engine with HARNESS_ENGINE"
    yield Diagnosis("engine", "failed", ", and ".join(map(str, faults)), mend)
    for fault in explained:
        yield from map(_without_root, fault.obstacles)


def _without_root(obstacle: Obstacle) -> Diagnosis:
    level: _Level = "failed" if obstacle.is_fatal else "warning"
    return Diagnosis("without root", level, obstacle.found, f"have an administrator run `{obstacle.command}`")


def _containers(backend: Backend) -> Diagnosis:
    """Starts a sandbox, since an engine can answer and yet start nothing."""
    image = next((name for name in backend.images.built() if name.startswith("swe-harness/base")), None)
    if not image:
        return Diagnosis("containers", "ok", "not tried: `harness images build --set demo` makes an image to try")
    try:
        with backend.start(image, Limits(), lifetime=60) as box:
            result = box.exec("true", timeout=30)
        fault = None if result.ok else f"a command failed: {result.text}"
    except InfraError as error:
        fault = str(error)
    if fault:
        mend = "mend the engine's runtime, or try another with HARNESS_ENGINE"
        return Diagnosis("containers", "failed", fault, mend)
    return Diagnosis("containers", "ok", "one started and ran a command")


def _limits(backend: Backend) -> Diagnosis:
    if lacking := backend.capabilities.unenforced:
        return Diagnosis("limits", "warning", f"the engine cannot limit {', '.join(lacking)}", backend.limits_advice)
    return Diagnosis("limits", "ok", "memory, processes and CPU can be limited")


def _disk(backend: Backend) -> Diagnosis:
    if (free := backend.images.free_space()) is None:
        return Diagnosis("disk", "ok", "not measured, as the engine's folder cannot be seen from here")
    found = f"{human_size(free)} free in {backend.images.folder}"
    if free >= AMPLE_FREE:
        return Diagnosis("disk", "ok", found)
    mend = "make room, as with `harness images prune`, and run with a --disk-budget"
    return Diagnosis("disk", "failed" if free < LEAST_FREE else "warning", found, mend)


def _cpus(backend: Backend) -> Diagnosis:
    if (count := backend.capabilities.cpus) < 2:
        return Diagnosis("CPUs", "warning", str(count), "give the engine more, or run with --workers 1")
    return Diagnosis("CPUs", "ok", str(count))


def _memory(backend: Backend) -> Diagnosis:
    if (total := backend.capabilities.memory_bytes) < _LEAST_MEMORY:
        return Diagnosis("memory", "warning", human_size(total), "give the engine more, or run with fewer --workers")
    return Diagnosis("memory", "ok", human_size(total))


def _architecture(backend: Backend) -> Diagnosis:
    if (found := backend.capabilities.architecture) in ("x86_64", "amd64"):
        return Diagnosis("architecture", "ok", found)
    mend = "grade on an x86-64 engine through DOCKER_HOST, or build images here with `harness images build`"
    return Diagnosis("architecture", "warning", f"{found}: the official images are x86-64, and run emulated", mend)
