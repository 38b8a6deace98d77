"""Reads the traffic of Chat Completions, Responses and Messages, whole or streamed."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from harness.agents.gateway.failures import Cause, Failure, outage, reported_failure
from harness.agents.gateway.usage import Usage, as_count, read_usage
from harness.agents.journal import Journal
from harness.agents.record import EventKind
from harness.files import digest

_QUOTED = 200
_MODEL_ITEMS = {"function_call", "custom_tool_call", "reasoning"}


class Reply:
    """One answer, gathered from its body or from its events."""

    def __init__(self) -> None:
        self.complete = False
        self.failure: Failure | None = None
        self._usage: dict[str, Any] = {}
        self._cut_short = False
        self._parts: dict[tuple[EventKind, str], list[str]] = {}

    @property
    def usage(self) -> Usage | None:
        return read_usage(self._usage)

    @property
    def outage(self) -> Failure | None:
        """Its failure, if that is the provider's doing."""
        return self.failure if self.failure and self.failure.cause is Cause.OUTAGE else None

    @property
    def text(self) -> str:
        return "".join("".join(parts) for (kind, _), parts in self._parts.items() if kind == "model")

    def read_whole(self, data: bytes | str) -> None:
        """Takes the body of an answer with status 200."""
        try:
            body = json.loads(data)
        except (ValueError, RecursionError):
            body = None
        if isinstance(body, dict):
            self.add(body)
        self.complete = _holds_an_answer(_object(body))
        self.finish(f"the body holds no answer: {data[:_QUOTED]!r}")

    def add(self, event: dict[str, Any]) -> None:
        kind = event.get("type")
        body = _object(event.get("message" if kind == "message_start" else "response")) or event
        self.failure = self.failure or reported_failure(body) or reported_failure(event)
        if kind == "response.failed":
            self.failure = self.failure or outage("the response failed")
        _update(self._usage, body.get("usage") or body.get("usageMetadata"))
        self.complete |= kind in ("message_stop", "response.completed", "response.incomplete")
        self._cut_short |= body.get("status") == "incomplete"
        for choice in _objects(body.get("choices")):
            self._add_choice(choice)
        for index, block in enumerate(_objects(body.get("content") or body.get("output"))):
            self._add_block(index, block)
        if kind in ("content_block_start", "content_block_delta"):
            self._add_block(event.get("index"), _object(event.get("content_block") or event.get("delta")))

    def finish(self, why_incomplete: str) -> None:
        """Notes that no more will come. An answer needs evidence, so what is not one is an outage."""
        if self.failure:
            return
        if not self.complete:
            self.failure = outage(why_incomplete)
        elif not (self._parts or self.usage or self._cut_short):
            self.failure = outage("the answer is empty, and counts no tokens")

    def log(self, journal: Journal) -> None:
        for (kind, _), parts in self._parts.items():
            journal.log(kind, "".join(parts))

    def _add_choice(self, choice: dict[str, Any]) -> None:
        finish = choice.get("finish_reason")
        self.complete |= bool(finish)
        self._cut_short |= finish in ("length", "content_filter")
        _update(self._usage, choice.get("usage"))
        message = _object(choice.get("delta") or choice.get("message"))
        self._note("model", 0, message.get("content") or message.get("refusal"))
        for index, call in enumerate(_objects(message.get("tool_calls"))):
            self._add_call(call.get("index", index), _object(call.get("function") or call.get("custom")))
        self._add_call(0, _object(message.get("function_call")))

    def _add_block(self, index: object, block: dict[str, Any]) -> None:
        self._note("model", index, block.get("text") or "\n".join(_texts(block.get("content"))))
        self._note("action", index, block.get("partial_json"))
        self._add_call(index, block)

    def _add_call(self, index: object, call: dict[str, Any]) -> None:
        self._note("action", index, call.get("name") and f"{call['name']} ")
        self._note("action", index, call.get("arguments") or call.get("input") or call.get("action"))

    def _note(self, kind: EventKind, index: object, part: Any) -> None:
        if part:
            text = part if isinstance(part, str) else json.dumps(part)
            self._parts.setdefault((kind, str(index)), []).append(text)


class EventParser:
    """Reads server-sent events, a line at a time."""

    def __init__(self) -> None:
        self._name = b""
        self._data = b""

    def read(self, line: bytes) -> dict[str, Any]:
        """The event that this line completes, or an empty one. Raises ValueError for an event that is cut off."""
        field, _, value = line.partition(b":")
        if field == b"event":
            self._name = value.strip()
        elif field == b"data":
            self._data += value
            with suppress(ValueError):
                return self._take(json.loads(self._data))
        elif not line.strip():
            text, self._data = self._data.decode(errors="replace").strip(), b""
            if text.startswith("{") and self._name != b"error":
                raise ValueError(f"an event is not JSON: {text[:_QUOTED]}")
            return self._take(text)
        return {}

    def _take(self, data: object) -> dict[str, Any]:
        is_error = self._name == b"error"
        self._name = self._data = b""
        if is_error and not _object(data).get("error"):
            return {"error": data or "an error event"}
        return _object(data)


def log_request(request: dict[str, Any], seen: set[str], journal: Journal) -> None:
    """Logs what is new in a request, which repeats the conversation so far, other than the model's own words."""
    turns = request.get("messages") or request.get("input")
    if not isinstance(turns, list):
        turns = [turns]
    opening = request.get("system") or request.get("instructions")
    for position, turn in enumerate([opening, *turns]):
        if isinstance(turn, dict) and (turn.get("role") == "assistant" or str(turn.get("type")) in _MODEL_ITEMS):
            continue
        text = "\n".join(_texts(turn))
        mark = digest(position, text)
        if mark not in seen:
            seen.add(mark)
            journal.log("input", text)


def _holds_an_answer(body: dict[str, Any]) -> bool:
    if any(isinstance(choice.get("message"), dict) for choice in _objects(body.get("choices"))):
        return True
    has_blocks = isinstance(body.get("content"), list) or isinstance(body.get("output"), list)
    return has_blocks and body.get("status") not in ("queued", "in_progress")


def _update(usage: dict[str, Any], later: object) -> None:
    """Takes a later event's running totals. It may fill those that it does not know with null or 0."""
    for name, value in _object(later).items():
        if isinstance(value, dict):
            usage[name] = _object(usage.get(name))
            _update(usage[name], value)
        elif as_count(value) or _objects(value) or usage.get(name) is None:
            usage[name] = value


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _texts(node: Any) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from _texts(item)
    elif isinstance(node, dict):
        yield from _texts(node.get("text") or node.get("content") or node.get("output"))
