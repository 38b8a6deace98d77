"""Builds a trajectory as things happen, within limits of size and with secrets blanked."""

import math
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from harness.agents.gateway.usage import Usage, total_of
from harness.agents.trajectory.atif import (
    AgentInfo,
    EventKind,
    FinalMetrics,
    Metrics,
    Observation,
    Step,
    ToolCall,
    ToolResult,
    Trajectory,
)
from harness.redaction import redact

MAX_TEXT_CHARACTERS = 100_000
MAX_TRAJECTORY_CHARACTERS = 20_000_000
_OVERHEAD = 150
"""What each text takes beside its characters."""
_DEEPEST = 30
Source = Literal["system", "user", "agent"]


class Recorder:
    """Not for several threads at once. `seconds` is always the agent's own time so far."""

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._room = MAX_TRAJECTORY_CHARACTERS
        self._tools: dict[str, dict[str, Any]] = {}
        self._calls: dict[str, Step] = {}
        """By a tool call's id, the latest step that made one."""
        self._open: Step | None = None
        """The agent's step that further words, actions and figures belong to."""

    @property
    def is_full(self) -> bool:
        return self._room <= 0

    def tell(self, source: Source, text: str, seconds: float) -> None:
        """A part of the model's prompt. From the `agent`, it is an example of what the model might have said."""
        if not text or self.is_full:
            return
        step = self._add(source, text, seconds)
        if source == "agent":
            step.is_copied_context = True

    def offer(self, tools: Sequence[dict[str, Any]]) -> None:
        for tool in tools:
            function = tool.get("function")
            name = str((function if isinstance(function, dict) else tool).get("name") or tool.get("type"))
            if name not in self._tools and not self.is_full:
                self._tools[name] = self._kept_value(tool)

    def reply(
        self, text: str, reasoning: str, calls: Sequence[ToolCall], metrics: Metrics | None, seconds: float
    ) -> None:
        """One whole answer of the model."""
        if self.is_full:
            return
        step = self._add("agent", text, seconds)
        step.reasoning_content, step.metrics = self._kept(reasoning) or None, metrics
        for call in calls:
            self._add_call(step, call)

    def result(self, call_id: str, text: str, seconds: float) -> None:
        """What the model was told of a tool call. A request may tell it again."""
        step = self._calls.get(storable(call_id))
        if self.is_full or not step:
            self.tell("user", text, seconds)
            return
        step.observation = step.observation or Observation()
        result = ToolResult(source_call_id=storable(call_id), content=storable(text))
        if result not in step.observation.results:
            self._room -= len(result.content) + _OVERHEAD
            step.observation.results.append(result)

    def note_command(self, command: str) -> None:
        """A command that the last reply held in its text."""
        if self._steps and self._steps[-1].source == "agent" and not self.is_full:
            self._add_call(
                self._steps[-1], ToolCall(tool_call_id="", function_name="bash", arguments={"command": command})
            )

    def begin_call(self) -> None:
        self._open = None

    def log(self, kind: EventKind, text: str, seconds: float) -> None:
        """One event of an agent that knows no steps. Its words, its actions and their outputs are joined into one."""
        # An empty output still answers its action.
        if self.is_full or not (text or (kind == "output" and self._unanswered())):
            return
        if kind == "input":
            self.tell("user", text, seconds)
        elif kind == "model":
            is_blank = self._open and not (self._open.message or self._open.tool_calls)
            self._agents_step(seconds, is_new=not is_blank).message = self._kept(text)
        elif kind == "action":
            step = self._agents_step(seconds, is_new=bool(self._open and self._open.observation))
            self._add_call(step, ToolCall(tool_call_id="", function_name="action", arguments={"text": text}))
        elif kind == "output" and (call := self._unanswered()):
            self.result(call.tool_call_id, text, seconds)
        else:
            self._add("system", text, seconds, kind=kind)

    def charge(self, metrics: Metrics, seconds: float) -> None:
        """The figures of a call whose answer is logged event by event, before or after."""
        if not self.is_full:
            self._agents_step(seconds, is_new=bool(self._open and self._open.metrics)).metrics = metrics

    def trajectory(self) -> Trajectory:
        return Trajectory(
            session_id=uuid.uuid4().hex,
            agent=AgentInfo(tool_definitions=list(self._tools.values()) or None),
            steps=[step.model_copy(deep=True) for step in self._steps],
            notes="It grew past the limit on its size, and the rest is left out." if self.is_full else None,
        )

    def _add(self, source: Source, text: str, seconds: float, **extra: str) -> Step:
        step = Step(
            step_id=len(self._steps) + 1,
            timestamp=_now(),
            source=source,
            message=self._kept(text),
            extra={"seconds": round(seconds, 3), **extra},
        )
        self._steps.append(step)
        self._open = None
        return step

    def _agents_step(self, seconds: float, *, is_new: bool) -> Step:
        if is_new or not self._open:
            self._open = self._add("agent", "", seconds)
        return self._open

    def _add_call(self, step: Step, call: ToolCall) -> None:
        step.tool_calls = step.tool_calls or []
        name = storable(call.tool_call_id) or f"call-{step.step_id}-{len(step.tool_calls) + 1}"
        arguments = self._kept_value(call.arguments)
        step.tool_calls.append(
            ToolCall(tool_call_id=name, function_name=self._kept(call.function_name), arguments=arguments)
        )
        self._calls[name] = step

    def _unanswered(self) -> ToolCall | None:
        if not self._open:
            return None
        answered = len(self._open.observation.results) if self._open.observation else 0
        return next(iter((self._open.tool_calls or [])[answered:]), None)

    def _kept(self, text: str) -> str:
        text = storable(text)
        self._room -= len(text) + _OVERHEAD
        return text

    def _kept_value(self, value: Any, depth: int = 0) -> Any:
        if self.is_full or depth > _DEEPEST:
            return {} if isinstance(value, dict) else None
        if isinstance(value, dict):
            return {self._kept(str(name)): self._kept_value(inner, depth + 1) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._kept_value(inner, depth + 1) for inner in value]
        if isinstance(value, str):
            return self._kept(value)
        self._room -= _OVERHEAD
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def storable(text: str) -> str:
    """With secrets blanked, cut to the limit, and fit to be encoded."""
    text = redact(text)
    extra = len(text) - MAX_TEXT_CHARACTERS
    if extra > 0:
        half = MAX_TEXT_CHARACTERS // 2
        text = f"{text[:half]}\n[{extra:,} characters left out]\n{text[-half:]}"
    return text.encode(errors="backslashreplace").decode()


def metrics_of(usage: Usage | None, cost: float | None, seconds: float | None = None) -> Metrics:
    extra = {} if seconds is None else {"seconds": round(seconds, 3)}
    if not usage:
        return Metrics(cost_usd=cost, extra=extra or None)
    extra["total_tokens"] = usage.tokens
    if usage.unsorted or not usage.tokens:
        return Metrics(cost_usd=cost, extra=extra)
    if written := usage.cache_write + usage.cache_write_1h:
        extra["cache_write_tokens"] = written
    return Metrics(
        prompt_tokens=usage.tokens - usage.output,
        completion_tokens=usage.output,
        cached_tokens=usage.cache_read,
        cost_usd=cost,
        extra=extra,
    )


def final_metrics(charges: Sequence[Metrics], steps: int) -> FinalMetrics:
    """The totals of all calls. One unknown figure makes its total unknown."""
    tokens = total_of([(call.extra or {}).get("total_tokens") for call in charges])
    return FinalMetrics(
        total_prompt_tokens=total_of([call.prompt_tokens for call in charges]),
        total_completion_tokens=total_of([call.completion_tokens for call in charges]),
        total_cached_tokens=total_of([call.cached_tokens for call in charges]),
        total_cost_usd=total_of([call.cost_usd for call in charges]),
        total_steps=steps,
        extra=None if tokens is None else {"total_tokens": tokens},
    )


def opening_with(trajectory: Trajectory, prompt: str) -> Trajectory:
    """With the prompt as its first step, if it shows nothing that the agent was told."""
    if any(step.source == "user" for step in trajectory.steps):
        return trajectory
    began = next((step.timestamp for step in trajectory.steps), _now())
    first = Step(step_id=0, timestamp=began, source="user", message=storable(prompt), extra={"seconds": 0})
    steps = [first, *trajectory.steps]
    numbered = [step.model_copy(update={"step_id": number}) for number, step in enumerate(steps, 1)]
    totals = trajectory.final_metrics and trajectory.final_metrics.model_copy(update={"total_steps": len(steps)})
    return trajectory.model_copy(update={"steps": numbered, "final_metrics": totals})
