"""Whether a provider's failures, and not the agent, are to blame for how a trial ended."""

from harness.redaction import redact

# A timeout is the provider's fault if failed calls, or one unanswered call, took this share of the time.
_LOST_SHARE = 0.1
_UNANSWERED_SHARE = 0.5


def provider_failed(reason: str) -> str:
    return f"the model provider failed: {redact(reason)[:500]}"


class OutageWatch:
    """Follows one trial's model calls. Not for several threads at once.

    Times are in the agent's seconds, and a call's is when it began.
    """

    def __init__(self) -> None:
        self.outage: str | None = None
        """Why the provider is to blame, if the trial ends here."""
        self.unanswered: list[float] = []
        """When each wait for the provider that is still going on began."""
        self._failing_since = 0.0
        self._last_failed_call = 0.0
        self._last_answered_call = 0.0
        self._lost_seconds = 0.0

    def call_failed(self, began: float, reason: str) -> None:
        # A client gives up on a hung call and tries again, so the failure can be known only after its retry.
        if began < self._last_answered_call:
            return
        if not self.outage:
            self._failing_since = began
        self._last_failed_call = max(began, self._last_failed_call)
        self.outage = provider_failed(reason)

    def call_answered(self, began: float) -> None:
        self._last_answered_call = max(began, self._last_answered_call)
        # An earlier call that ran beside the failed one is not its retry.
        if self.outage and began >= self._last_failed_call:
            self._lost_seconds += max(0.0, began - self._failing_since)
            self.outage = None

    def timed_out(self, seconds: float, limit: float) -> None:
        """Blames the provider if it took much of the agent's time."""
        if self.outage:
            return
        silence = seconds - min(self.unanswered, default=seconds)
        if silence > _UNANSWERED_SHARE * limit:
            self.outage = f"the model provider left a call unanswered for {silence:.0f} s"
        elif self._lost_seconds > _LOST_SHARE * limit:
            self.outage = f"the model provider's failures took {self._lost_seconds:.0f} s of the agent's time"
