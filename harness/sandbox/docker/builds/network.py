"""Keeps a set's build off the host's network, and says when that may be why it failed."""

import json
import os
import re
from collections.abc import Iterable, Iterator

from docker.utils.config import load_general_config

from harness.sandbox.docker.builds.instructions import BACKSLASH, instructions, listed, parsed
from harness.sandbox.docker.engine import Engine
from harness.sandbox.settings import DOWNLOAD_VARIABLE, PROXY_VARIABLES, BuildSettings, in_both_cases

_HOST = r"(?:(?:[\w-]{1,63}\.)?localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\])"
_LOOPBACK = re.compile(rf"(?:://|@){_HOST}(?![\w.-])|(?<![\w.-]){_HOST}:\d", re.IGNORECASE)
_OTHER_ESCAPE = re.compile(r"#\s*escape\s*=\s*`", re.IGNORECASE)
_REFERENCE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})")
_REMOTE = ("http://", "https://", "git://", "ssh://", "git@")
_OWN_NETWORK = ("--network=default", "--network=none")
_PODMAN_NETWORK_DISABLED = "1"


def network_query(engine: Engine, network: str) -> dict[str, str]:
    """What asks the engine's builder for that network."""
    if not engine.name.startswith("Podman"):
        return {"networkmode": network}
    # Podman takes no name in `networkmode`, and builds on the host's network unless it is given a namespace.
    name = "" if network in ("bridge", "host", "none") else network
    query = {"nsoptions": json.dumps([{"Name": "network", "Host": network == "host", "Path": name}])}
    if network == "none":
        query["networkmode"] = _PODMAN_NETWORK_DISABLED
    return query


def step_on_host_network(dockerfile: str) -> str | None:
    """An instruction that would use the host's network, whichever network the build has."""
    for keyword, arguments in _steps(dockerfile):
        flags, words = _split(arguments)
        if keyword == "RUN" and any(flag.startswith("--net") and flag not in _OWN_NETWORK for flag in flags):
            return f"{keyword} {arguments}"
        # The engine itself fetches these.
        if keyword == "ADD" and any(map(_may_be_remote, words[:-1])):
            return f"{keyword} {arguments}"
    return None


def parent_images(dockerfile: str) -> Iterator[tuple[str, str | None]]:
    """The name and platform of each image that a stage starts from."""
    variables: dict[str, str] = {}
    stages: set[str] = set()

    def expanded(word: str) -> str:
        return _REFERENCE.sub(lambda found: variables.get(found[1] or found[2]) or found[3] or "", word)

    for keyword, arguments in _steps(dockerfile):
        flags, words = _split(arguments)
        if keyword == "ARG" and not stages:
            for name, _, value in (word.partition("=") for word in words):
                variables[name] = expanded(value)
        elif keyword == "FROM" and words:
            platforms = [flag.removeprefix("--platform=") for flag in flags if flag.startswith("--platform=")]
            if (image := expanded(words[0])).lower() not in {"scratch", *stages}:
                yield image, expanded("".join(platforms)) or None
            stages.add(words[2].lower() if len(words) > 2 else "")


def loopback_hint(settings: BuildSettings, texts: Iterable[str]) -> str:
    """A line for a failed build's message, if a proxy, an index or one of `texts` points to loopback."""
    variables = os.environ | proxy_variables(settings)
    addresses = [
        value for name, value in variables.items() if DOWNLOAD_VARIABLE.search(name) and name.lower() != "no_proxy"
    ]
    if settings.network == "host" or not any(map(_LOOPBACK.search, [*addresses, *texts])):
        return ""
    return (
        "\nA build cannot reach this machine's loopback. If its proxy or package index is there, "
        "and you trust the set, give --build-network host"
    )


def _steps(dockerfile: str) -> Iterator[tuple[str, str]]:
    # Builders differ on where a directive counts, and on whether a doubled escape joins lines, so each way is read.
    escapes = [BACKSLASH, "`"] if _OTHER_ESCAPE.search(dockerfile) else [BACKSLASH]
    for escape in (*escapes, *(f"(?<!{escape}){escape}" for escape in escapes)):
        for instruction in instructions(dockerfile, escape):
            keyword, arguments = parsed(instruction, escape)
            yield parsed(arguments) if keyword == "ONBUILD" else (keyword, arguments)


def _split(arguments: str) -> tuple[list[str], list[str]]:
    """The flags and the other words, unquoted."""
    flags = []
    while flag := re.match(r"""\s*(--(?:"[^"]*"|'[^']*'|\\.|\S)*)""", arguments):
        flags.append(_unquoted(flag[1]))
        arguments = arguments[flag.end() :]
    return flags, [_unquoted(word) for word in listed(arguments) or arguments.split()]


def _unquoted(word: str) -> str:
    return re.sub(r"""["'\\`]""", "", word)


def _may_be_remote(source: str) -> bool:
    start, variable, _ = source.lower().partition("$")
    return start.startswith(_REMOTE) or (bool(variable) and any(scheme.startswith(start) for scheme in _REMOTE))


def proxy_variables(settings: BuildSettings) -> dict[str, str]:
    """For a build's commands: the host's, or else those of Docker's config.json."""
    proxies = load_general_config().get("proxies") or {}
    chosen = proxies.get(os.environ.get("DOCKER_HOST")) or proxies.get("default") or {}
    return (
        in_both_cases({name: chosen.get(key) for name, key in PROXY_VARIABLES.items()})
        | settings.host_proxy_variables()
    )
