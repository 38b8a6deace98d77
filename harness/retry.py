"""The one retry policy: exponential back-off with jitter, and a log record for each try that failed."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, Retrying, stop_after_attempt, wait_exponential, wait_random

from harness.errors import InfraError, PermanentFault

T = TypeVar("T")
FIRST_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 60
_log = logging.getLogger(__name__)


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
    wait = first_wait or FIRST_WAIT_SECONDS

    def fault(state: RetryCallState) -> BaseException | None:
        return state.outcome.exception() if state.outcome else None

    def should_retry(state: RetryCallState) -> bool:
        error = fault(state)
        return error is not None and retry_if(error)

    def log(state: RetryCallState) -> None:
        error = fault(state)
        _log.debug("try %d of %d failed, and is retried: %s", state.attempt_number, attempts, error)
        if announce and error:
            _log.info("%s; trying again in %.0f s", announce(error), state.upcoming_sleep)

    retrying = Retrying(
        retry=should_retry,
        stop=stop_after_attempt(attempts),
        wait=wait_exponential(wait, LONGEST_WAIT_SECONDS) + wait_random(0, wait / 2),
        sleep=sleep,  # type: ignore[arg-type]
        before_sleep=log,
        reraise=True,
    )
    return retrying(work)
