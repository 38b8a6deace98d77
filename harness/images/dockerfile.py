"""Builds a task's own Dockerfile with the engine's build API, whose builder has no here-documents or secrets."""

import base64
import hashlib
import re
import shlex
from collections import deque
from contextlib import closing
from pathlib import Path

from certifi import where as public_bundle
from docker.utils import create_archive, exclude_paths

from harness.errors import InputError
from harness.files import digest, read_text
from harness.images.build_settings import BuildSettings, trust_variables
from harness.images.layer import BUILT_LABEL, BuildFailed, last_lines
from harness.sandbox.engine import Engine
from harness.sandbox.faults import engine_call

_FLAGS = re.IGNORECASE | re.MULTILINE
_COPIES = re.compile(r"^[ \t]*(COPY|ADD)\s", _FLAGS)
_SHELL_RUN = re.compile(r"[ \t]*RUN[ \t]+(?![ \t]|--|\[\s*\")", _FLAGS)
_HEREDOC = re.compile(r"(?<!<)<<(-?)([\"']?)([A-Za-z_]\w*)\2")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
# Builders keep proxy arguments, and no others, out of an image's history. This one has no other use today.
_CARRIER = "FTP_PROXY"
_LONGEST_ARGUMENT = 120_000


def dockerfile_image_name(dockerfile: Path) -> str:
    text = _read(dockerfile)
    files = [_fingerprint(dockerfile.parent, name) for name in _context(dockerfile, text)]
    return f"swe-harness/task:{digest(text, files)[:20]}"


def build_dockerfile(engine: Engine, dockerfile: Path, name: str, settings: BuildSettings) -> None:
    text, trust = _read(dockerfile), _trust_script(settings)
    own = (".swe-harness.Dockerfile", plain_dockerfile(text, f'eval "${_CARRIER}"; ' if trust else ""))
    log: deque[str] = deque(maxlen=200)
    with (
        engine_call(f"build {dockerfile}"),
        closing(create_archive(str(dockerfile.parent), _context(dockerfile, text), extra_files=[own])) as context,
    ):
        for event in engine.api.build(
            fileobj=context,  # type: ignore[arg-type]
            custom_context=True,
            dockerfile=own[0],
            tag=name,
            labels={BUILT_LABEL: "1"},
            buildargs=settings.proxy_variables() | ({_CARRIER: trust} if trust else {}),
            network_mode=settings.network,
            timeout=int(settings.timeout_seconds) + 1,
            rm=True,
            forcerm=True,
            decode=True,
        ):
            log.append(event.get("stream") or event.get("error") or "")
            if "error" in event or engine.closed.is_set():
                raise BuildFailed(f"building {dockerfile} failed:\n{last_lines(''.join(log))}")


def plain_dockerfile(text: str, prefix: str) -> str:
    """The same steps without here-documents, and with `prefix` before each shell command."""
    lines, result, continued = deque(text.split("\n")), [], False
    while lines:
        line = lines.popleft()
        if not continued and (run := _SHELL_RUN.match(line)):
            command = line[run.end() :]
            line = f"RUN {prefix}{_without_heredoc(command, lines) or command}"
        if line.strip() and not line.lstrip().startswith("#"):
            continued = line.rstrip().endswith("\\")
        result.append(line)
    return "\n".join(result)


def _without_heredoc(command: str, lines: deque[str]) -> str | None:
    """Takes the document's lines from `lines`."""
    if not (start := _HEREDOC.search(command)):
        return None
    stripped = [line.lstrip("\t") if start[1] else line for line in lines]
    if start[3] not in stripped:
        return None
    body = stripped[: stripped.index(start[3])]
    for _ in range(len(body) + 1):
        lines.popleft()
    script = "\n".join(body if command.strip() == start[0] else [command, *body, start[3]]) + "\n"
    encoded = base64.encodebytes(script.encode()).decode().replace("\n", "\\\n")
    if script.startswith("#!"):
        return f"echo {encoded} | base64 -d > /dev/shm/step && {body[0][2:]} /dev/shm/step"
    return f'step=$(echo {encoded} | base64 -d) && eval "$step"'


def _trust_script(settings: BuildSettings) -> str:
    """Adds the bundle's private authorities to the image's own, in a folder that is no part of a layer."""
    public = {"".join(found.split()) for found in _CERTIFICATE.findall(read_text(Path(public_bundle())))}
    private = [found for found in _CERTIFICATE.findall(settings.certificates()) if "".join(found.split()) not in public]
    if not private:
        return ""
    variables = trust_variables("/dev/shm/ca.crt")
    script = (
        f"{{ cat /etc/ssl/certs/ca-certificates.crt 2> /dev/null || :; echo {shlex.quote(chr(10).join(private))}; }}"
        f" > /dev/shm/ca.crt; unset {_CARRIER}; export {' '.join(map('='.join, variables.items()))}"
    )
    if len(script) > _LONGEST_ARGUMENT:
        raise InputError(f"{settings.ca_bundle}: over 120 kB of private certificates; name a bundle of those needed")
    return script


def _read(dockerfile: Path) -> str:
    return read_text(dockerfile, max_bytes=2**22).replace("\r\n", "\n")


def _context(dockerfile: Path, text: str) -> list[str]:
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
