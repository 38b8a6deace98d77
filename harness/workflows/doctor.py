"""Checks that this machine can grade, and says how to mend what it finds."""

import shutil
from collections.abc import Iterator
from typing import Literal, NamedTuple

from harness.errors import InfraError
from harness.images.disk import LEAST_FREE, SPARE, free_space, spelled
from harness.images.layer import BUILT_LABEL
from harness.images.ledger import own_images
from harness.sandbox.connect import connect
from harness.sandbox.engine import Engine
from harness.sandbox.limits import Limits

_ENFORCED = {"MemoryLimit": "memory", "PidsLimit": "processes", "CpuCfsQuota": "CPU"}
_LEAST_MEMORY = 4 * 2**30


class Check(NamedTuple):
    topic: str
    level: Literal["ok", "warning", "failed"]
    found: str
    mend: str = ""


def examine() -> Iterator[Check]:
    try:
        with connect() as engine:
            yield Check("engine", "ok", engine.name)
            for check in (_containers, _limits, _disk, _cpus, _memory, _architecture):
                yield check(engine)
    except InfraError as error:
        yield Check("engine", "failed", str(error).partition(". `harness doctor`")[0], _mend_engine(str(error)))
    if git := shutil.which("git"):
        yield Check("git", "ok", git)
    else:
        yield Check("git", "warning", "not installed", "install git, which building images and the demo need")


def _mend_engine(fault: str) -> str:
    if "Permission denied" in fault:
        return 'run `sudo usermod -aG docker "$USER"` and log in again, or install Podman'
    if "Podman's service" in fault:
        return "run `podman info`, which shows what Podman lacks"
    if shutil.which("docker"):
        return "start Docker (`sudo systemctl start docker`), and check DOCKER_HOST and `docker context ls`"
    return "install Docker or Podman, as with `sudo apt-get install -y podman`"


def _containers(engine: Engine) -> Check:
    """An engine can answer and yet start nothing."""
    image = next((name for name in own_images(engine, BUILT_LABEL) if name.startswith("swe-harness/base")), None)
    if not image:
        return Check("containers", "ok", "not tried: `harness images build --set demo` makes an image to try")
    try:
        with engine.start(image, Limits(), lifetime=60) as box:
            result = box.exec("true", timeout=30)
        fault = None if result.ok else f"a command failed: {result.text}"
    except InfraError as error:
        fault = str(error)
    if fault:
        return Check("containers", "failed", fault, "mend the engine's runtime, or try the other with HARNESS_ENGINE")
    return Check("containers", "ok", "one started and ran a command")


def _limits(engine: Engine) -> Check:
    if lacking := [limit for key, limit in _ENFORCED.items() if not engine.info.get(key)]:
        mend = "enable those cgroup controllers; an engine without root needs cgroup v2, with them delegated"
        return Check("limits", "warning", f"the engine cannot limit {', '.join(lacking)}", mend)
    return Check("limits", "ok", "memory, processes and CPU can be limited")


def _disk(engine: Engine) -> Check:
    if (free := free_space(engine)) is None:
        return Check("disk", "ok", "not measured, as the engine is on another machine")
    found = f"{spelled(free)} free in {engine.info['DockerRootDir']}"
    if free >= SPARE:
        return Check("disk", "ok", found)
    mend = "make room, as with `harness images prune`, and run with a --disk-budget"
    return Check("disk", "failed" if free < LEAST_FREE else "warning", found, mend)


def _cpus(engine: Engine) -> Check:
    if (count := engine.info["NCPU"]) < 2:
        return Check("CPUs", "warning", str(count), "give the engine more, or run with --workers 1")
    return Check("CPUs", "ok", str(count))


def _memory(engine: Engine) -> Check:
    if (total := engine.info["MemTotal"]) < _LEAST_MEMORY:
        return Check("memory", "warning", spelled(total), "give the engine more, or run with fewer --workers")
    return Check("memory", "ok", spelled(total))


def _architecture(engine: Engine) -> Check:
    if (found := engine.info["Architecture"]) in ("x86_64", "amd64"):
        return Check("architecture", "ok", found)
    mend = "grade on an x86-64 engine through DOCKER_HOST, or build images here with `harness images build`"
    return Check("architecture", "warning", f"{found}: the official images are x86-64, and run emulated", mend)
