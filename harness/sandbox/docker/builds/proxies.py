"""A build's proxies, which on Docker and Podman may also come from Docker's config.json."""

import os

from docker.utils.config import load_general_config

from harness.sandbox.recipes.network import host_proxy_variables, in_both_cases
from harness.sandbox.settings import BuildSettings

_PROXY_KEYS = {"http_proxy": "httpProxy", "https_proxy": "httpsProxy", "no_proxy": "noProxy"}
"""Each proxy variable, with its key in Docker's config.json."""


def proxy_variables(settings: BuildSettings) -> dict[str, str]:
    """The proxies for a build's commands: the host's, or else those of Docker's config.json."""
    proxies = load_general_config().get("proxies") or {}
    chosen = proxies.get(os.environ.get("DOCKER_HOST")) or proxies.get("default") or {}
    return in_both_cases({name: chosen.get(key) for name, key in _PROXY_KEYS.items()}) | host_proxy_variables(settings)
