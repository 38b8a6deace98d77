"""Asks registries for images, through the engine, and backs off when they are busy."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import count
from time import monotonic, sleep
from typing import TypeVar

from harness.errors import InfraError
from harness.images.reference import locate
from harness.images.settings import ImageSettings
from harness.retry import retry
from harness.sandbox.backend import ImageStore

T = TypeVar("T")

# Engines pass a registry's answer on as text alone.
_BUSY = re.compile(r"toomanyrequests|too many requests|rate limit|(?:HTTP|status|code):? 429", re.IGNORECASE)
_FINAL = re.compile(
    r"not found|manifest unknown|name unknown|does not exist|denied|unauthorized|authentication required|"
    r"no basic auth|forbidden|no matching manifest|no image found|invalid reference|x509|no space left|"
    r"HTTP response to HTTPS client",
    re.IGNORECASE,
)
_UNREACHABLE = re.compile(r"no such host|connection refused|network is unreachable", re.IGNORECASE)
_UNREACHABLE_ATTEMPTS = 3
_FAILURES_IN_A_ROW = 3


class Puller:
    def __init__(self, images: ImageStore, settings: ImageSettings, stopped: Callable[[], bool]) -> None:
        self._images, self._settings, self._stopped = images, settings, stopped
        self._failures: Counter[str] = Counter()

    def pull(self, name: str) -> None:
        self._raise_if_stopped()
        self._with_retries(name, partial(self._images.pull, name, self._raise_if_stopped))

    def digest(self, name: str) -> str | None:
        """What the registry has under the name now. None if only a pull can tell."""
        return self._with_retries(name, partial(self._images.remote_digest, name))

    def _with_retries(self, name: str, call: Callable[[], T]) -> T:
        registry, tries = locate(name)[0], count(1)

        def is_worth_retrying(error: BaseException) -> bool:
            is_unreachable = next(tries) >= _UNREACHABLE_ATTEMPTS and _UNREACHABLE.search(str(error))
            # With a registry down, 500 images must not each sit through the whole back-off.
            is_down = self._failures[registry] >= _FAILURES_IN_A_ROW
            return _may_pass(error) and not (is_unreachable or is_down or self._stopped())

        def cause(error: BaseException) -> str:
            return (
                f"{name}: the registry limits its rate" if _BUSY.search(str(error)) else f"{name}: the transfer failed"
            )

        try:
            result = retry(
                call,
                attempts=self._settings.pull_attempts,
                first_wait=self._settings.backoff_seconds,
                retry_if=is_worth_retrying,
                sleep=self._sleep,
                announce=cause,
            )
        except InfraError as error:
            self._failures[registry] += _may_pass(error)
            if _BUSY.search(str(error)):
                raise InfraError(f"{error}. Log in with `docker login`, or give --registry-mirror") from error
            raise
        self._failures[registry] = 0
        return result

    def _sleep(self, seconds: float) -> None:
        end = monotonic() + seconds
        while (left := end - monotonic()) > 0:
            self._raise_if_stopped()
            sleep(min(left, 0.1))

    def _raise_if_stopped(self) -> None:
        if self._stopped():
            raise InfraError("the run is stopping")


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, InfraError) and bool(_BUSY.search(str(error)) or not _FINAL.search(str(error)))
