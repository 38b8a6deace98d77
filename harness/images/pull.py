"""Asks registries for images, through the engine, and backs off when they are busy."""

import json
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from time import monotonic, sleep
from typing import TypeVar

from docker.auth import get_config_header
from docker.errors import create_api_error_from_http_exception
from docker.utils import parse_repository_tag
from requests import HTTPError
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential, wait_random

from harness.errors import InfraError
from harness.images.reference import locate, repository
from harness.images.settings import ImageSettings
from harness.sandbox.engine import Engine
from harness.sandbox.faults import engine_call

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
_LONGEST_WAIT_SECONDS = 60
_SILENCE_SECONDS = 600
_FAILURES_IN_A_ROW = 3


class Puller:
    def __init__(
        self, engine: Engine, settings: ImageSettings, say: Callable[[str], None], stopped: Callable[[], bool]
    ) -> None:
        self._engine, self._settings, self._say, self._stopped = engine, settings, say, stopped
        self._failures: Counter[str] = Counter()

    def pull(self, name: str) -> None:
        self._patiently(name, partial(self._pull, name))

    def digest(self, name: str) -> str:
        """What the registry has under the name now. Downloads no layer; Podman cannot do it."""

        def ask() -> str:
            with engine_call(f"look up {name}"):
                return str(self._engine.api.inspect_distribution(name)["Descriptor"]["digest"])

        return self._patiently(name, ask)

    def _patiently(self, name: str, call: Callable[[], T]) -> T:
        registry, first_wait = locate(name)[0], self._settings.backoff_seconds

        def fault(state: RetryCallState) -> str:
            return str(state.outcome and state.outcome.exception())

        def enough(state: RetryCallState) -> bool:
            # With a registry down, 500 images must not each sit through the whole back-off.
            down = self._failures[registry] >= _FAILURES_IN_A_ROW
            unreachable = state.attempt_number >= _UNREACHABLE_ATTEMPTS and bool(_UNREACHABLE.search(fault(state)))
            return down or unreachable or self._stopped() or state.attempt_number >= self._settings.pull_attempts

        def announce(state: RetryCallState) -> None:
            why = "the registry limits its rate" if _BUSY.search(fault(state)) else "the transfer failed"
            self._say(f"{name}: {why}; trying again in {state.upcoming_sleep:.0f} s")

        retrying = Retrying(
            retry=retry_if_exception(_may_pass),
            wait=wait_exponential(first_wait, _LONGEST_WAIT_SECONDS) + wait_random(0, first_wait),
            stop=enough,
            sleep=self._sleep,
            before_sleep=announce,
            reraise=True,
        )
        try:
            result = retrying(call)
        except InfraError as error:
            self._failures[registry] += _may_pass(error)
            if _BUSY.search(str(error)):
                raise InfraError(f"{error}. Log in with `docker login`, or give --registry-mirror") from error
            raise
        self._failures[registry] = 0
        return result

    def _pull(self, name: str) -> None:
        self._require_going()
        api = self._engine.api
        # The SDK's own `pull` waits for ever, and cannot be hung up on.
        with engine_call(f"pull {name}"):
            login = get_config_header(api, locate(name)[0])
            with api.post(
                f"{api.base_url}/v{api.api_version}/images/create",
                params={"fromImage": repository(name), "tag": parse_repository_tag(name)[1] or "latest"},
                headers={"X-Registry-Auth": login} if login else {},
                stream=True,
                timeout=_SILENCE_SECONDS,
            ) as reply:
                try:
                    reply.raise_for_status()
                except HTTPError as error:
                    create_api_error_from_http_exception(error)
                for line in reply.iter_lines():
                    self._require_going()
                    if problem := _problem(line):
                        raise InfraError(f"the engine could not pull {name}: {problem}")
        if not self._engine.image_id(name):
            raise InfraError(f"the pull of {name} ended early")

    def _sleep(self, seconds: float) -> None:
        end = monotonic() + seconds
        while (left := end - monotonic()) > 0:
            self._require_going()
            sleep(min(left, 0.1))

    def _require_going(self) -> None:
        if self._stopped():
            raise InfraError("the run is stopping")


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, InfraError) and bool(_BUSY.search(str(error)) or not _FINAL.search(str(error)))


def _problem(line: bytes) -> str | None:
    try:
        event = json.loads(line or b"{}")
    except ValueError:
        return "its progress report was cut short"
    problem = event.get("error") or (event.get("errorDetail") or {}).get("message")
    return str(problem).strip() if problem else None
