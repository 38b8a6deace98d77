"""The limits of a sandbox, and the settings of a build."""

import math
import os
import ssl
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, field_validator

from harness.errors import InputError
from harness.files import read_text
from harness.redaction import hide_secrets_in


class Limits(BaseModel):
    """What one sandbox may use."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    cpus: float = Field(4, ge=0.01)
    """An engine with fewer gives what it has."""
    memory_mb: int = Field(16 * 1024, ge=16)
    processes: int = Field(4096, ge=16)
    disk_mb: int = Field(20 * 1024, ge=16)
    """What it may write, on top of its image."""
    output_mb: int = Field(64, ge=1)
    """Of one command's output, the first and last halves of this much are kept."""
    apply_seconds: float = Field(300, gt=0)
    install_seconds: float = Field(1800, gt=0)
    test_seconds: float = Field(1800, gt=0)


def engine_timeout() -> int:
    """The seconds to wait for an engine's answer."""
    given = os.environ.get("HARNESS_ENGINE_TIMEOUT") or "60"
    with suppress(ValueError):
        if 0 < float(given) <= 86_400:
            return math.ceil(float(given))
    raise InputError(f"HARNESS_ENGINE_TIMEOUT is {given!r}: give a number of seconds, up to 86400")


def _host_ca_bundle() -> Path | None:
    found = os.environ.get("HARNESS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile
    return Path(found) if found else None


class BuildSettings(BaseModel):
    """How a build reaches the outside. None of it changes an image's name, or stays in the image."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    proxy: str | None = Field(None, repr=False)
    """For HTTP and HTTPS. By default, the host's proxy variables or the proxies in Docker's config.json."""
    ca_bundle: Path | None = Field(default_factory=_host_ca_bundle)
    network: str = Field(default_factory=lambda: os.environ.get("HARNESS_BUILD_NETWORK") or "bridge")
    debian_image: str | None = Field(default_factory=lambda: os.environ.get("HARNESS_DEBIAN_IMAGE"))
    """What the base image starts from. By default, Debian 12: bootstrapped or, failing that, pulled."""
    bootstrap_only: bool = False
    timeout_seconds: float = Field(3600, gt=0, allow_inf_nan=False)
    """For one layer."""

    @property
    def lifetime(self) -> float:
        """The seconds that a layer's sandbox may last, which covers saving the layer too."""
        return 2 * self.timeout_seconds + 600

    @field_validator("proxy")
    @classmethod
    def _hide_password(cls, proxy: str | None) -> str | None:
        return proxy and hide_secrets_in(proxy)

    def certificates(self) -> str:
        """The text of the CA bundle, if there is one."""
        if not self.ca_bundle:
            return ""
        text = read_text(self.ca_bundle, max_bytes=2**24)
        if "-----BEGIN CERTIFICATE-----" not in text:
            raise InputError(f"{self.ca_bundle}: holds no certificate in PEM form")
        return text
