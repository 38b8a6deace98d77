"""The Debian that the base image starts from: pulled, or bootstrapped from its packages where no registry answers."""

import logging
import os
import shutil
import subprocess
import tempfile

from harness.errors import InfraError
from harness.files import digest
from harness.sandbox.docker.builds.layer import BUILT_LABEL, last_lines, on_closing
from harness.sandbox.docker.builds.network import host_proxy_variables
from harness.sandbox.docker.calls import engine_call, request
from harness.sandbox.docker.engine import Engine
from harness.sandbox.settings import BuildSettings

_log = logging.getLogger(__name__)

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
_OFFICIAL = "docker.io/library/debian:bookworm-slim"
_BOOTSTRAPPED = f"swe-harness/debian:{digest(_OPTIONS)[:20]}"


def debian_image(engine: Engine, settings: BuildSettings) -> str:
    """The name of a Debian image that is here. Bootstrapping comes before pulling, since it meets no rate limit."""
    if settings.debian_image:
        return pull_if_missing(engine, settings.debian_image)
    if engine.image_id(_BOOTSTRAPPED):
        return _BOOTSTRAPPED
    if engine.image_id(_OFFICIAL):
        return _OFFICIAL
    try:
        return _bootstrap(engine, settings)
    except InfraError as error:
        if settings.bootstrap_only or engine.cancellation.closed.is_set():
            raise
        try:
            return pull_if_missing(engine, _OFFICIAL)
        except InfraError as second:
            raise InfraError(f"no Debian to build the base image on: {error}\nand {second}") from second


def pull_if_missing(engine: Engine, name: str, platform: str | None = None) -> str:
    if not engine.image_id(name):
        _log.info("Pulling %s", name)
        engine.pull(name, engine.cancellation.raise_if_stopping, platform)
    return name


def _bootstrap(engine: Engine, settings: BuildSettings) -> str:
    if not shutil.which("mmdebstrap"):
        raise InfraError("mmdebstrap, which makes one without a registry, is not installed")
    _log.info("Bootstrapping Debian with mmdebstrap")
    timeout = settings.timeout_seconds
    # Unlike a kill, `timeout` lets mmdebstrap remove its mounts.
    command = ["timeout", f"{timeout:f}", "mmdebstrap", "--format=tar", *_OPTIONS, "-"]
    variables = os.environ | host_proxy_variables(settings)
    with tempfile.TemporaryFile() as rootfs:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=rootfs, stderr=subprocess.PIPE, env=variables, cwd="/"
        )
        try:
            with on_closing(engine, process.terminate):
                log = process.communicate()[1]
        finally:
            process.terminate()
        if process.returncode:
            raise InfraError(f"mmdebstrap failed:\n{last_lines(log.decode(errors='replace'))}")
        rootfs.seek(0)
        query = {"fromSrc": "-", "repo": _BOOTSTRAPPED, "changes": f"LABEL {BUILT_LABEL}=1"}
        with engine_call(f"save {_BOOTSTRAPPED}"):
            reply = request(engine.api, "POST", "images/create", params=query, data=rootfs, timeout=timeout)
    if not engine.image_id(_BOOTSTRAPPED):
        raise InfraError(f"the engine could not save {_BOOTSTRAPPED}: {reply.text.strip()}")
    return _BOOTSTRAPPED
