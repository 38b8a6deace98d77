"""The one retry policy: exponential back-off with jitter, and a log record for each try that failed."""

import time
from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt, wait_exponential, wait_random

from harness.errors import InfraError, PermanentFault
from harness.logs import Logger

T = TypeVar("T")
FIRST_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 60
_log = Logger(__name__)


def is_transient(error: BaseException) -> bool:
    return isinstance(error, InfraError) and not isinstance(error, PermanentFault)


def retry(
    work: Callable[[], T],
    *,
    attempts: int = 3,
    first_wait: float | None = None,
    retry_if: Callable[[BaseException], bool] = is_transient,
    sleep: Callable[[float], object] = time.sleep,
    announce: Callable[[BaseException], str] | None = None,
) -> T:
    """Calls `work` until it returns, and raises its last error if it never does.

    `sleep` may raise, to give up early. With `announce`, the user is told of each wait in its words.
    """
    wait = FIRST_WAIT_SECONDS if first_wait is None else first_wait

    def log(state: RetryCallState) -> None:
        sequel = "and is retried" if state.attempt_number < attempts else "and was the last"
        _log.debug("try %d of %d failed, %s: %s", state.attempt_number, attempts, sequel, _error(state))

    def tell_user(state: RetryCallState) -> None:
        if announce:
            _log.info("%s; trying again in %.0f s", announce(_error(state)), state.upcoming_sleep)

    retrying = Retrying(
        retry=retry_if_exception(retry_if),
        stop=stop_after_attempt(attempts),
        wait=wait_exponential(wait, LONGEST_WAIT_SECONDS) + wait_random(0, wait / 2),
        sleep=sleep,  # type: ignore[arg-type]
        after=log,
        before_sleep=tell_user,
        reraise=True,
    )
    return retrying(work)


def _error(state: RetryCallState) -> BaseException:
    error = state.outcome.exception() if state.outcome else None
    assert error is not None
    return error
