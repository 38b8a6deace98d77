"""Which of the user's secrets a build can see, and whether its image kept one."""

import gzip
import io
import re
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

from harness.errors import InfraError
from harness.files import printable
from harness.redaction import distinctive, hide_secrets_in, is_ordinary, passwords_in, redact
from harness.sandbox.docker.builds.network import proxy_variables
from harness.sandbox.docker.calls import engine_call
from harness.sandbox.docker.engine import Engine
from harness.sandbox.settings import BuildSettings

Secrets = Mapping[bytes, str]
"""Each spelling to look for, with what to call it."""

SEARCHED = "-searched"
"""Ends the name of an image that `may_keep_password`. One without it is of a release that made no search."""

_PROXY_VARIABLE = re.compile(r"(?<![a-z])(https?|ftp|all)_proxy", re.IGNORECASE)
_URL_WITH_USER = re.compile(r"https?://[^/\s\"'$]{1,1300}@[\w.\[-]+")
_PASSWORD_AND_HOST = re.compile(r"\w+://[^:]*(:.+@[\w.\[-]+)")
# Even ordinary words are in no image by chance, if there are enough of them.
_LONG_PHRASE = 20
_CHUNK = 2**20


def may_keep_password(text: str) -> bool:
    """Whether this part of a recipe names a proxy variable, or holds a URL with a password."""
    return bool(_PROXY_VARIABLE.search(text) or _URL_WITH_USER.search(text))


def secrets_in_play(settings: BuildSettings, recipe: Iterable[str], context: IO[bytes] | None = None) -> Secrets:
    """The proxies' passwords, those in the recipe's URLs, and any known secret that the recipe or `context` holds."""
    text = "\n".join(recipe)
    secrets: dict[bytes, str] = {}
    for url in _URL_WITH_USER.findall(text):
        # A set's made-up login, such as guest:guest, is for its tests.
        if any(password in url and not is_ordinary(password) for password in passwords_in(url)):
            secrets |= dict.fromkeys(_spellings(url), "a URL's password")
    for proxy in proxy_variables(settings).values():
        secrets |= dict.fromkeys(_spellings(proxy), "the proxy's password")
    known = {_bytes(value): name for value, name in distinctive().items()}
    for source in (io.BytesIO(_bytes(text)), context) if known else ():
        if source:
            secrets = {value: known[value] for value in _found(source, known)} | secrets
    # Engines write an ampersand in an image's settings as its code.
    return secrets | {value.replace(b"&", rb"\u0026"): name for value, name in secrets.items()}


def remove_if_holding(engine: Engine, image: str, secrets: Secrets, settings: BuildSettings) -> str | None:
    """Says which secret the image held, and where. An image that cannot be searched goes too."""
    if not secrets:
        return None
    is_clean = False
    try:
        found = _search(engine, image, secrets, settings.timeout_seconds)
        is_clean = not found
        return found
    finally:
        if not is_clean:
            # If it will not go, it still has no name, and nothing uses it.
            with suppress(InfraError):
                engine.remove_image(image)


def _spellings(url: str) -> Iterator[bytes]:
    for password in passwords_in(hide_secrets_in(url)):
        if password in distinctive() or len(password) >= _LONG_PHRASE:
            yield _bytes(password)
    # A short or ordinary password is known only by what stands around it.
    if found := _PASSWORD_AND_HOST.match(url):
        yield _bytes(found[1])


def _search(engine: Engine, image: str, secrets: Secrets, timeout: float) -> str | None:
    url = f"{engine.api.base_url}/v{engine.api.api_version}/images/{image}/get"
    with engine_call("read an image"), engine.api.get(url, stream=True, timeout=timeout) as reply:
        try:
            with tarfile.open(fileobj=reply.raw, mode="r|", bufsize=_CHUNK) as saved:
                for place, content in _places(saved):
                    for value in _found(content, secrets):
                        return f"{secrets[value]} in {printable(redact(place))}"
                is_whole = "manifest.json" in saved.getnames()
        except (tarfile.TarError, EOFError):
            is_whole = False
    if not is_whole:
        raise InfraError("the engine did not give the whole of a new image, to be searched for secrets")
    return None


def _places(saved: tarfile.TarFile) -> Iterator[tuple[str, IO[bytes]]]:
    """The settings, the history and every file of every layer, also those that a later layer hides."""
    for member in filter(tarfile.TarInfo.isfile, saved):
        part: Any = saved.extractfile(member)
        if part.peek(2).startswith(b"\x1f\x8b"):
            part = io.BufferedReader(gzip.GzipFile(fileobj=part))
        if part.peek(tarfile.BLOCKSIZE)[257:262] != b"ustar":
            yield "the image's settings or history", part
            continue
        with tarfile.open(fileobj=part, mode="r|") as layer:
            for entry in layer:
                yield f"/{entry.name}", io.BytesIO(_bytes(f"{entry.name}\0{entry.linkname}"))
                if entry.isfile() and (content := layer.extractfile(entry)):
                    yield f"/{entry.name}", content


def _found(source: IO[bytes], secrets: Secrets) -> Iterator[bytes]:
    overlap, data = max(map(len, secrets)), b""
    while chunk := source.read(_CHUNK):
        data = data[-overlap:] + chunk
        yield from (value for value in secrets if value in data)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
