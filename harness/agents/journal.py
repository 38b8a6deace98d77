"""The running account of one trial's agent. It outlives the agent, so a timeout or an outage loses nothing."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from harness.agents.gateway.failures import Cause, Failure
from harness.agents.gateway.outages import OutageWatch
from harness.agents.gateway.usage import Usage, as_count
from harness.agents.record import AgentEnding, AgentLimits, AgentRecord
from harness.agents.trajectory.atif import Event, EventKind, Metrics
from harness.agents.trajectory.recorder import Recorder, final_metrics, metrics_of, storable
from harness.errors import InfraError
from harness.redaction import hide, redact

_NOTE_CHARACTERS, _REFUSAL_CHARACTERS = 300, 1000


class TrialOver(Exception):
    """The agent must stop: it has reached a limit, or the run is ending."""


class Journal:
    """Keeps an agent's limits, its spending and its trajectory. Safe to use from many threads."""

    def __init__(self, limits: AgentLimits) -> None:
        self.limits = limits
        self.over = threading.Event()
        self.ending: AgentEnding | None = None
        self.steps: int | None = None
        self.refusal = ""
        """Why the provider turned down the last call, if it blamed the request."""
        self._lock = threading.RLock()
        self._started = time.monotonic()
        self._paused: float | None = None
        self._stopped: float | None = None
        self._recorder = Recorder()
        self._charges: list[Metrics] = []
        self._cannot_keep_cost_limit = False
        self._provider = OutageWatch()
        # Whether the model was reached.
        self._model: str | None = None
        self._advice = ""
        self._calls_are_seen = False
        self._reached = False

    @property
    def seconds(self) -> float:
        with self._lock:
            return (self._paused or self._stopped or time.monotonic()) - self._started

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.limits.seconds - self.seconds)

    @property
    def events(self) -> list[Event]:
        with self._lock:
            return list(self._recorder.trajectory().events())

    @contextmanager
    def recording(self) -> Iterator[tuple[Recorder, float]]:
        """The trajectory's recorder and the time, for an agent whose model calls are seen whole."""
        with self._lock:
            yield self._recorder, self.seconds

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """Stops the clock: copying a tool into the box is not the agent's time."""
        self._paused = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                self._started += max(0.0, (self._stopped or time.monotonic()) - self._paused)
                self._paused = None

    def expect_model(self, model: str, advice: str = "") -> None:
        """Names the model that must answer a call for the trial to have a score. `advice` is for if it does not."""
        self._model, self._advice = model, advice

    def step(self) -> None:
        """Counts a model call that is about to start. Raises TrialOver if there must be none."""
        with self._lock:
            if self.limits.steps and (self.steps or 0) >= self.limits.steps:
                self.end(AgentEnding.STEP_LIMIT)
            if self.limits.cost and self._known_cost >= self.limits.cost:
                self.end(AgentEnding.COST_LIMIT)
            self.check()
            self.steps = (self.steps or 0) + 1
            self._recorder.begin_call()

    def check(self) -> None:
        """Raises TrialOver if the agent must stop."""
        if not self.seconds_left:
            self.end(AgentEnding.TIMEOUT)
        if self.over.is_set():
            raise TrialOver(f"the trial is over: {self.ending or 'stopped'}")

    def charge(self, tokens: int | None, cost: float | None = None) -> None:
        """Adds one call's figures. One unknown figure makes its total unknown."""
        count = as_count(tokens)
        metrics = metrics_of(None if count is None else Usage(unsorted=count), _as_cost(cost))
        with self._lock:
            self._recorder.charge(metrics, self.seconds)
            self.spend(metrics)

    def spend(self, metrics: Metrics) -> None:
        """As `charge`, for a call that is recorded with its figures."""
        with self._lock:
            self._charges.append(metrics)
            if self.limits.cost and metrics.cost_usd is None:
                self._cannot_keep_cost_limit = True
                self.end(None)

    @property
    def _known_cost(self) -> float:
        return math.fsum(call.cost_usd or 0 for call in self._charges)

    def log(self, kind: EventKind, text: str) -> None:
        with self._lock:
            self._recorder.log(kind, text, self.seconds)

    def hide(self, secret: str) -> None:
        """Blanks a secret out of all records. A user's agent may have a key from elsewhere than the environment."""
        hide(secret)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Marks a wait for the provider's next bytes."""
        with self._lock:
            began = self.seconds
            self._provider.unanswered.append(began)
        try:
            yield
        finally:
            with self._lock:
                self._provider.unanswered.remove(began)

    def call_ended(self, began: float, failure: Failure | None) -> None:
        """Takes note of a call that began at `began` seconds. One that met an outage is none of the agent's steps."""
        with self._lock:
            if failure is None or failure.cause is Cause.OVERFLOW:
                self._reached = True
            if self.over.is_set():
                return
            self._calls_are_seen = True
            self.refusal = failure.text if failure and failure.cause is not Cause.OUTAGE else ""
            if failure:
                self.log("error", failure.text)
            if failure and failure.cause is Cause.OUTAGE:
                self.steps = (self.steps or 1) - 1
                self._provider.call_failed(began, failure.text)
            else:
                self._provider.call_answered(began)

    @property
    def reached_model(self) -> bool:
        with self._lock:
            if self._calls_are_seen or self._reached:
                return self._reached
            # An agent that makes its own calls says so by charging them, or by logging what the model said.
            return bool(self._charges) or any(event.kind == "model" for event in self.events)

    def end(self, ending: AgentEnding | None) -> None:
        """Ends the trial, unless it is over already. None is an interruption."""
        with self._lock:
            if self.over.is_set():
                return
            self._stopped, self.ending = time.monotonic(), ending
            if ending in (AgentEnding.STEP_LIMIT, AgentEnding.COST_LIMIT):
                self._provider.outage = None
            elif ending is AgentEnding.TIMEOUT:
                self._provider.timed_out(self.seconds, self.limits.seconds)
            self.over.set()

    @property
    def _outage(self) -> str | None:
        if self._cannot_keep_cost_limit:
            return "the cost of a model call is unknown, so the limit on cost cannot be kept"
        return self._provider.outage

    def raise_for_outage(self) -> None:
        if self._outage:
            raise InfraError(self._outage)

    def raise_if_never_reached(self, last_words: str) -> None:
        with self._lock:
            if self._model is None or self.reached_model:
                return
            output = _tail(redact(last_words))
            errors = [_tail(event.text) for event in self.events if event.kind == "error"]
            note = [f"the agent never reached its model {self._model}"]
            if self._outage:
                note.append(self._outage)
            elif errors and errors[0] != output:
                note.append(f"its first error: {errors[0]}")
            note.append(f"its last output: {output}" if output else "it printed nothing")
            if self._advice:
                note.append(self._advice)
            raise InfraError("; ".join(note))

    def record(self, text: str) -> AgentRecord:
        with self._lock:
            trajectory = self._recorder.trajectory()
            totals = trajectory.final_metrics = final_metrics(self._charges, len(trajectory.steps))
            return AgentRecord(
                ending=self.ending,
                refusal=redact(self.refusal)[:_REFUSAL_CHARACTERS],
                text=storable(text),
                response=text.encode(errors="backslashreplace").decode(),
                seconds=self.seconds,
                steps=self.steps,
                tokens=(totals.extra or {}).get("total_tokens"),
                cost=None if totals.total_cost_usd is None else self._known_cost,
                known_cost=self._known_cost,
                trajectory=trajectory,
            )


def _tail(text: str) -> str:
    return " ".join(text[-10 * _NOTE_CHARACTERS :].split())[-_NOTE_CHARACTERS:]


def _as_cost(cost: float | None) -> float | None:
    """The value in dollars, or None if it cannot be a sum of money."""
    try:
        dollars = float(cost)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return dollars if 0 <= dollars < math.inf else None
