"""Tries again after an engine fault, but does not make every trial wait for an engine that is down."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from tenacity import Retrying, retry_if_exception, stop_after_attempt, stop_when_event_set, wait_exponential

from harness.errors import InfraError
from harness.sandbox.engine import Engine
from harness.sandbox.faults import Lasting, engine_call

T = TypeVar("T")
ATTEMPTS = 4
FIRST_WAIT_SECONDS = 1.0
_DOWN_SECONDS = 30


class Retries:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._outage = ""
        self._down_until = 0.0

    def call(self, work: Callable[[], T]) -> T:
        self._engine.refuse_if_stopping()
        self._refuse_while_down()
        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, InfraError) and not isinstance(error, Lasting)),
            stop=stop_after_attempt(ATTEMPTS) | stop_when_event_set(self._engine.stopping),
            wait=wait_exponential(FIRST_WAIT_SECONDS),
            sleep=self._wait,
            reraise=True,
        )
        try:
            return retrying(work)
        except InfraError:
            with suppress(InfraError):
                self._engine.refuse_if_stopping()
                self.require_engine()
            raise

    def _wait(self, seconds: float) -> None:
        self._engine.stopping.wait(seconds)
        self._engine.refuse_if_stopping()
        self._refuse_while_down()

    def _refuse_while_down(self) -> None:
        if time.monotonic() < self._down_until:
            raise InfraError(self._outage)

    def require_engine(self) -> None:
        """Raises InfraError if it is down."""
        self._refuse_while_down()
        try:
            with engine_call("show that it is alive"):
                self._engine.api.ping()
        except InfraError as error:
            self._outage, self._down_until = str(error), time.monotonic() + _DOWN_SECONDS
            raise
