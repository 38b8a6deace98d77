"""Builds a task's own Dockerfile with the engine's builder."""

from collections import deque
from pathlib import Path

from harness.errors import InfraError, InputError
from harness.files import digest
from harness.images.build_settings import BuildSettings
from harness.images.layer import BUILT_LABEL, last_lines
from harness.sandbox.engine import Engine
from harness.sandbox.faults import engine_call


def dockerfile_image_name(dockerfile: Path) -> str:
    if not dockerfile.is_file():
        raise InputError(f"{dockerfile}: no such Dockerfile")
    files = sorted(path for path in dockerfile.parent.rglob("*") if path.is_file())
    parts = [digest(str(path.relative_to(dockerfile.parent)), path.read_bytes()) for path in files]
    return f"swe-harness/task:{digest(dockerfile.name, parts)[:20]}"


def build_dockerfile(engine: Engine, dockerfile: Path, name: str, settings: BuildSettings) -> None:
    log: deque[str] = deque(maxlen=200)
    with engine_call(f"build {dockerfile}"):
        for event in engine.api.build(
            str(dockerfile.parent),
            dockerfile=dockerfile.name,
            tag=name,
            labels={BUILT_LABEL: "1"},
            buildargs=settings.proxy_variables(),
            network_mode=settings.network,
            rm=True,
            forcerm=True,
            decode=True,
        ):
            log.append(event.get("stream") or event.get("error") or "")
            if "error" in event:
                raise InfraError(f"building {dockerfile} failed:\n{last_lines(''.join(log))}")
