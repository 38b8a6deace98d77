"""Builds a task's own Dockerfile with the engine's build API."""

import hashlib
import json
import re
import shlex
import tempfile
from collections import deque
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

from certifi import where as public_bundle
from docker.utils import create_archive, exclude_paths
from docker.utils.json_stream import json_stream

from harness.errors import InputError
from harness.files import digest, read_text
from harness.redaction import hide_vendor_keys_in
from harness.sandbox.docker.builds.commit import BUILT_LABEL
from harness.sandbox.docker.builds.instructions import (
    instructions,
    parent_images,
    parse,
    step_on_host_network,
    with_prefix,
)
from harness.sandbox.docker.builds.proxies import proxy_variables
from harness.sandbox.docker.builds.search import SecretSearch
from harness.sandbox.docker.calls import engine_call, request
from harness.sandbox.docker.engine import Engine
from harness.sandbox.protocol import BuildFailed
from harness.sandbox.recipes.layer import last_lines
from harness.sandbox.recipes.network import loopback_hint, trust_variables
from harness.sandbox.recipes.secrets import SEARCHED, marked_if_searched
from harness.sandbox.settings import BuildSettings

_COPIES = re.compile(r"^[ \t]*(COPY|ADD)\s", re.IGNORECASE | re.MULTILINE)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_STEP_IMAGE = re.compile(r"^ ?-{2,3}> ([0-9a-f]{11,64})$", re.MULTILINE)
_BUILT = re.compile(r"^Successfully built ([0-9a-f]{12,64})\s*\Z", re.MULTILINE)
_SETTINGS_FILE = re.compile(r"(^|/)\.(?!git/)|\.env$")
_OWN_DOCKERFILE = ".swe-harness.Dockerfile"
# Builders keep proxy arguments, and no others, out of an image's history. This one has no other use today.
_CARRIER = "FTP_PROXY"
_LONGEST_ARGUMENT = 120_000
_LONGEST_SCRIPT = 2**20
_PODMAN_NETWORK_DISABLED = "1"


def dockerfile_image_name(dockerfile: Path) -> str:
    text = _read(dockerfile)
    files = _context_files(dockerfile, text)
    name = f"swe-harness/task:{digest(text, [_fingerprint(dockerfile.parent, file) for file in files])[:20]}"
    return marked_if_searched(name, chain([text], _small_texts(dockerfile.parent, files)))


def build_dockerfile(engine: Engine, dockerfile: Path, name: str, settings: BuildSettings) -> None:
    root, text = dockerfile.parent, _read(dockerfile)
    files = _context_files(dockerfile, text)
    rewritten, arguments = _rewrite(text, settings, fresh=name.endswith(SEARCHED))
    # A checkout's own settings hold the URL that it was cloned from.
    recipe = [text, *_small_texts(root, [file for file in files if f"/{file}".endswith("/.git/config")])]
    for hidden in _small_texts(root, [file for file in files if _SETTINGS_FILE.search(file)]):
        hide_vendor_keys_in(hidden)
    with engine_call(f"build {dockerfile}"), tempfile.TemporaryFile() as context:
        create_archive(str(root), files, context, extra_files=[(_OWN_DOCKERFILE, rewritten)])
        search = SecretSearch(engine, settings, recipe, context)
        if settings.network != "host":
            _refuse_host_network(engine, dockerfile, rewritten)
        context.seek(0)
        log: deque[str] = deque(maxlen=200)
        steps: list[str] = []
        try:
            for event in _build(engine, context, arguments, settings):
                failure = event.get("errorDetail", {}).get("message") or event.get("error")
                log.append(event.get("stream") or failure or "")
                steps += _STEP_IMAGE.findall(log[-1])
                engine.cancellation.raise_if_closed()
                if failure:
                    break
            built = _BUILT.search("".join(log))
            if not built:
                said = last_lines("".join(log))
                hint = loopback_hint(settings, proxy_variables(settings), [text, said])
                raise BuildFailed(f"building {dockerfile} failed:\n{said}{hint}")
            search.name_if_clean(built[1], name)
        finally:
            search.clean_leftovers(steps)


def _rewrite(text: str, settings: BuildSettings, *, fresh: bool) -> tuple[str, dict[str, str]]:
    """The Dockerfile to build, and its arguments. A `fresh` one shares no cached step with the file as it was given."""
    arguments = proxy_variables(settings)
    # ENV, LABEL and the history keep an argument that the file names, so then only its commands get the proxy.
    named = [name for name in arguments if name.lower() != "no_proxy" and name in text]
    carried = _trust_script(settings) + _exports({name: arguments.pop(name) for name in named})
    steps = []
    for step in instructions(text):
        keyword = parse(step)[0]
        if carried:
            if keyword != "RUN":
                step = re.sub(rf"\b{_CARRIER}\b", _CARRIER.lower(), step)
            step = with_prefix(step, f'eval "${_CARRIER}"; ', add_shell=bool(named))
        steps.append(step)
        if fresh and keyword == "FROM":
            steps.append(f"LABEL {BUILT_LABEL}=1")
    if carried:
        arguments[_CARRIER] = f"{carried}unset {_CARRIER}"
    return "\n".join(steps), arguments


def _refuse_host_network(engine: Engine, dockerfile: Path, text: str) -> None:
    for source in chain([text], _inherited_steps(engine, text)):
        if step := step_on_host_network(source):
            raise BuildFailed(
                f"{dockerfile}: `{last_lines(step)}` can use this machine's own network. "
                "Download in a plain RUN or, if you trust the set, give --build-network host"
            )


def _inherited_steps(engine: Engine, text: str) -> Iterator[str]:
    """The ONBUILD instructions of the file's parents, which run as its own do."""
    for parent, platform in parent_images(text):
        config = engine.describe_image(engine.pull_if_missing(parent, platform)).get("Config") or {}
        yield from config.get("OnBuild") or ()


def _build(engine: Engine, context: IO[bytes], arguments: dict[str, str], settings: BuildSettings) -> Iterator[Any]:
    """The events of a build. The SDK's own `build` cannot ask Podman for a network."""
    query = {
        "dockerfile": _OWN_DOCKERFILE,
        "labels": json.dumps({BUILT_LABEL: "1"}),
        "buildargs": json.dumps(arguments),
        "rm": "1",
        "forcerm": "1",
        # Otherwise Podman may add the proxies of its own environment.
        "httpproxy": "0",
        **_network_query(engine, settings.network),
    }
    headers = {"Content-Type": "application/tar"}
    engine.api._set_auth_headers(headers)  # type: ignore[attr-defined]
    options = {"params": query, "data": context, "headers": headers, "stream": True}
    with request(engine.api, "POST", "build", timeout=settings.timeout_seconds, **options) as reply:
        yield from json_stream(reply.iter_lines())


def _network_query(engine: Engine, network: str) -> dict[str, str]:
    """What asks the engine's builder for that network."""
    if not engine.is_podman:
        return {"networkmode": network}
    # Podman takes no name in `networkmode`, and builds on the host's network unless it is given a namespace.
    name = "" if network in ("bridge", "host", "none") else network
    query = {"nsoptions": json.dumps([{"Name": "network", "Host": network == "host", "Path": name}])}
    if network == "none":
        query["networkmode"] = _PODMAN_NETWORK_DISABLED
    return query


def _trust_script(settings: BuildSettings) -> str:
    """Adds the bundle's private authorities to the image's own, in a folder that is no part of a layer."""
    public = {"".join(found.split()) for found in _CERTIFICATE.findall(read_text(Path(public_bundle())))}
    private = [found for found in _CERTIFICATE.findall(settings.certificates()) if "".join(found.split()) not in public]
    if not private:
        return ""
    script = (
        f"{{ cat /etc/ssl/certs/ca-certificates.crt 2> /dev/null || :; echo {shlex.quote(chr(10).join(private))}; }}"
        f" > /dev/shm/ca.crt; {_exports(trust_variables('/dev/shm/ca.crt'))}"
    )
    if len(script) > _LONGEST_ARGUMENT:
        raise InputError(f"{settings.ca_bundle}: over 120 kB of private certificates; name a bundle of those needed")
    return script


def _exports(variables: dict[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}; " for name, value in variables.items())


def _small_texts(root: Path, files: list[str]) -> Iterator[str]:
    """The texts of those files that are small enough to be a script or to hold settings."""
    for path in (root / name for name in files):
        if path.is_file() and not path.is_symlink() and path.stat().st_size < _LONGEST_SCRIPT:
            yield path.read_text("utf-8", "replace")


def _read(dockerfile: Path) -> str:
    return read_text(dockerfile, max_bytes=2**22).replace("\r\n", "\n")


def _context_files(dockerfile: Path, text: str) -> list[str]:
    if not _COPIES.search(text):
        return []
    ignore = dockerfile.with_name(".dockerignore")
    lines = [line.strip() for line in read_text(ignore).splitlines()] if ignore.exists() else []
    patterns = [line for line in lines if line and not line.startswith("#")]
    return sorted(exclude_paths(str(dockerfile.parent), patterns, dockerfile.name))


def _fingerprint(root: Path, name: str) -> tuple[str, ...]:
    path = root / name
    if path.is_symlink():
        return name, str(path.readlink())
    if not path.is_file():
        return (name,)
    try:
        with path.open("rb") as file:
            return name, hashlib.file_digest(file, "sha256").hexdigest(), str(path.stat().st_mode & 0o100)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
