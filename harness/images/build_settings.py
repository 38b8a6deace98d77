"""How a build reaches the outside. None of it changes an image's name, or stays in the image."""

import os
import ssl
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from harness.errors import InputError
from harness.files import read_text

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")
_CA_VARIABLES = (
    "SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO", "NODE_EXTRA_CA_CERTS",
)  # fmt: skip


def _host_ca_bundle() -> Path | None:
    found = os.environ.get("HARNESS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile
    return Path(found) if found else None


class BuildSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    proxy: str | None = Field(None, repr=False)
    """For HTTP and HTTPS. By default, the host's proxy variables."""
    ca_bundle: Path | None = Field(default_factory=_host_ca_bundle)
    network: str = Field(default_factory=lambda: os.environ.get("HARNESS_BUILD_NETWORK") or "host")
    debian_image: str | None = Field(default_factory=lambda: os.environ.get("HARNESS_DEBIAN_IMAGE"))
    """What the base image starts from. By default, Debian 12: bootstrapped or, failing that, pulled."""
    bootstrap_only: bool = False
    timeout_seconds: float = Field(3600, gt=0, allow_inf_nan=False)
    """For one layer."""

    def proxy_variables(self) -> dict[str, str]:
        """In both letter cases, since programs disagree."""
        found = {name: os.environ.get(name) or os.environ.get(name.upper()) for name in _PROXY_VARIABLES}
        if self.proxy:
            found |= {"http_proxy": self.proxy, "https_proxy": self.proxy}
        return {spelled: value for name, value in found.items() if value for spelled in (name, name.upper())}

    def certificates(self) -> str:
        if not self.ca_bundle:
            return ""
        text = read_text(self.ca_bundle, max_bytes=2**24)
        if "-----BEGIN CERTIFICATE-----" not in text:
            raise InputError(f"{self.ca_bundle}: holds no certificate in PEM form")
        return text


def trust_variables(path: str) -> dict[str, str]:
    """What makes the usual tools trust the bundle at `path`."""
    return dict.fromkeys(_CA_VARIABLES, path)
