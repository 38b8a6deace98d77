"""Reads the traffic of Chat Completions, Responses and Messages, whole or streamed."""

import json
from collections.abc import Iterator
from typing import Any

from harness.agents.journal import Journal
from harness.agents.record import EventKind
from harness.files import digest

_REQUEST_ERRORS = {"invalid_request_error", "context_length_exceeded", "invalid_prompt", "request_too_large"}
_MODEL_ITEMS = {"function_call", "custom_tool_call", "reasoning"}


class Reply:
    """One answer, gathered from its body or from its events."""

    def __init__(self) -> None:
        self.usage: dict[str, Any] = {}
        self.complete = False
        self.error: Any = None
        self._parts: dict[tuple[EventKind, int], list[str]] = {}

    @property
    def request_at_fault(self) -> bool:
        return isinstance(self.error, dict) and (self.error.get("code") or self.error.get("type")) in _REQUEST_ERRORS

    def add(self, event: dict[str, Any]) -> None:
        kind = event.get("type")
        body = event.get("response") or (event["message"] if kind == "message_start" else event)
        # Streamed counts are running totals.
        self.usage |= {name: count for name, count in (body.get("usage") or {}).items() if count is not None}
        self.error = self.error or body.get("error") or (event if kind == "error" else None)
        self.complete |= kind in ("message_stop", "response.completed", "response.incomplete")
        for choice in body.get("choices") or []:
            self.complete |= bool(choice.get("finish_reason"))
            message = choice.get("delta") or choice.get("message") or {}
            self._note("model", 0, message.get("content"))
            for index, call in enumerate(message.get("tool_calls") or []):
                self._add_call(call.get("index", index), call.get("function") or call.get("custom") or {})
        for index, block in enumerate(body.get("content") or body.get("output") or []):
            self._add_block(index, block)
        if kind in ("content_block_start", "content_block_delta"):
            self._add_block(event["index"], event.get("content_block") or event["delta"])

    def log(self, journal: Journal) -> None:
        for (kind, _), parts in self._parts.items():
            journal.log(kind, "".join(parts))

    def _add_block(self, index: int, block: dict[str, Any]) -> None:
        self._note("model", index, block.get("text") or "\n".join(_texts(block.get("content"))))
        self._note("action", index, block.get("partial_json"))
        self._add_call(index, block)

    def _add_call(self, index: int, call: dict[str, Any]) -> None:
        self._note("action", index, call.get("name") and f"{call['name']} ")
        self._note("action", index, call.get("arguments") or call.get("input") or call.get("action"))

    def _note(self, kind: EventKind, index: int, part: Any) -> None:
        if part:
            self._parts.setdefault((kind, index), []).append(part if isinstance(part, str) else json.dumps(part))


def log_request(request: dict[str, Any], seen: set[str], journal: Journal) -> None:
    """Each request repeats the conversation so far. Log only what is new, and not the model's own words again."""
    turns = request.get("messages") or request.get("input")
    opening = request.get("system") or request.get("instructions")
    for position, turn in enumerate([opening, *(turns if isinstance(turns, list) else [turns])]):
        if isinstance(turn, dict) and (turn.get("role") == "assistant" or str(turn.get("type")) in _MODEL_ITEMS):
            continue
        text = "\n".join(_texts(turn))
        if (mark := digest(position, text)) not in seen:
            seen.add(mark)
            journal.log("input", text)


def _texts(node: Any) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from _texts(item)
    elif isinstance(node, dict):
        yield from _texts(node.get("text") or node.get("content") or node.get("output"))
