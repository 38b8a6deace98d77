"""The Debian that the base image starts from: pulled, or bootstrapped from its packages where no registry answers."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness.errors import InfraError
from harness.files import digest
from harness.images.build_settings import BuildSettings
from harness.images.layer import BUILT_LABEL, last_lines
from harness.sandbox.engine import Engine
from harness.sandbox.faults import engine_call

_OPTIONS = [
    "--variant=apt",
    "--include=git,patch,ca-certificates",
    "--dpkgopt=force-unsafe-io",
    *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "info", "locale", "man")),
    "--dpkgopt=path-include=/usr/share/doc/*/copyright",
    '--aptopt=Acquire::Languages "none"',
    # mmdebstrap copies these two from the host.
    '--customize-hook=rm -f "$1/etc/resolv.conf" "$1/etc/hostname"',
    "bookworm",
]
_BOOTSTRAPPED = f"swe-harness/debian:{digest(_OPTIONS)[:20]}"


def debian_image(engine: Engine, settings: BuildSettings, say: Callable[[str], None]) -> str:
    """The name of a Debian image that is here. Bootstrapping comes first, since it meets no rate limit."""
    ways = []
    if settings.bootstrap != "never":
        ways.append((_BOOTSTRAPPED, "Bootstrapping Debian with mmdebstrap", _bootstrap))
    if settings.bootstrap != "always":
        ways.append((settings.debian_image, f"Pulling {settings.debian_image}", _pull))
    for name, _, _ in reversed(ways):
        if engine.image_id(name):
            return name
    faults = []
    for name, doing, make in ways:
        try:
            make(engine, settings, lambda doing=doing: say(doing))  # type: ignore[misc]
            return name
        except InfraError as error:
            faults.append(str(error))
    raise InfraError("no Debian to build the base image on:\n" + "\n".join(faults))


def _bootstrap(engine: Engine, settings: BuildSettings, announce: Callable[[], None]) -> None:
    if not shutil.which("mmdebstrap"):
        raise InfraError("mmdebstrap, which makes one without a registry, is not installed")
    announce()
    with tempfile.TemporaryFile() as rootfs:
        try:
            done = subprocess.run(
                ["mmdebstrap", "--format=tar", *_OPTIONS, "-"],
                stdin=subprocess.DEVNULL,
                stdout=rootfs,
                stderr=subprocess.PIPE,
                env=os.environ | settings.proxy_variables(),
                timeout=settings.timeout_seconds,
                cwd=Path("/"),
            )
        except subprocess.TimeoutExpired as error:
            raise InfraError(f"mmdebstrap took over {settings.timeout_seconds:g} s") from error
        if done.returncode:
            raise InfraError(f"mmdebstrap failed:\n{last_lines(done.stderr.decode(errors='replace'))}")
        rootfs.seek(0)
        with engine_call("import Debian"):
            reply = engine.api.import_image_from_data(rootfs, _BOOTSTRAPPED, changes=[f"LABEL {BUILT_LABEL}=1"])
    if not engine.image_id(_BOOTSTRAPPED):
        raise InfraError(f"the engine could not import Debian: {reply}")


def _pull(engine: Engine, settings: BuildSettings, announce: Callable[[], None]) -> None:
    announce()
    with engine_call(f"pull {settings.debian_image}"):
        for event in engine.api.pull(settings.debian_image, stream=True, decode=True):
            if "error" in event:
                raise InfraError(f"could not pull {settings.debian_image}: {event['error']}")
