"""Reads the traffic of Chat Completions, Responses and Messages, whole or streamed."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, get_args

from harness.agents.gateway.failures import Cause, Failure, outage, reported_failure
from harness.agents.gateway.usage import Usage, as_count, read_usage
from harness.agents.journal import Journal
from harness.agents.trajectory.atif import ToolCall
from harness.agents.trajectory.recorder import metrics_of

_QUOTED = 200
_Part = Literal["text", "reasoning", "id", "name", "arguments"]


class Reply:
    """One answer, gathered from its body or from its events."""

    def __init__(self) -> None:
        self.complete = False
        self.failure: Failure | None = None
        self._usage: dict[str, Any] = {}
        self.is_cut_short = False
        self._parts: dict[tuple[_Part, str], list[str]] = {}
        """The pieces of each part, by its place in the answer."""
        self._ids: dict[str, object] = {}

    @property
    def usage(self) -> Usage | None:
        return read_usage(self._usage)

    @property
    def outage(self) -> Failure | None:
        """Its failure, if that is the provider's doing."""
        return self.failure if self.failure and self.failure.cause is Cause.OUTAGE else None

    @property
    def text(self) -> str:
        return "\n".join(self._joined("text").values())

    @property
    def calls(self) -> list[tuple[str, str]]:
        """Each tool call's name and arguments."""
        arguments = self._joined("arguments")
        return [(name, arguments.get(place, "")) for place, name in self._joined("name").items()]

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
        self.is_cut_short |= body.get("status") == "incomplete" or body.get("stop_reason") == "max_tokens"
        for choice in objects(body.get("choices")):
            self._add_choice(choice)
        for index, block in enumerate(objects(body.get("content") or body.get("output"))):
            self._set_block(index, block)
        if kind == "response.output_item.done":
            # Some servers do not repeat the items as they complete the response.
            self._set_block(event.get("output_index", len(self._parts)), _object(event.get("item")))
        if kind in ("content_block_start", "content_block_delta"):
            self._add_block(event.get("index"), _object(event.get("content_block") or event.get("delta")))

    def finish(self, why_incomplete: str) -> None:
        """Notes that no more will come. An answer needs evidence, so what is not one is an outage."""
        if self.failure:
            return
        if not self.complete:
            self.failure = outage(why_incomplete)
        elif not (self._parts or self.usage or self.is_cut_short):
            self.failure = outage("the answer is empty, and counts no tokens")

    def record(self, journal: Journal, began: float, usage: Usage | None, cost: float | None) -> None:
        """Adds it to the trajectory, and charges it. A failed call counts only if it reports usage."""
        is_charged = usage is not None or not self.failure
        metrics = metrics_of(usage, cost, journal.seconds - began) if is_charged else None
        ids = self._joined("id")
        calls = [
            ToolCall(tool_call_id=ids.get(place, ""), function_name=name, arguments=_as_object(arguments))
            for place, (name, arguments) in zip(self._joined("name"), self.calls, strict=True)
        ]
        if self._parts or metrics:
            with journal.recording() as (recorder, seconds):
                recorder.reply(self.text, "\n".join(self._joined("reasoning").values()), calls, metrics, seconds)
        if metrics:
            journal.spend(metrics)

    def _joined(self, part: _Part) -> dict[str, str]:
        return {place: "".join(pieces) for (own, place), pieces in self._parts.items() if own == part}

    def _add_choice(self, choice: dict[str, Any]) -> None:
        finish = choice.get("finish_reason")
        self.complete |= bool(finish)
        self.is_cut_short |= finish in ("length", "content_filter")
        _update(self._usage, choice.get("usage"))
        message = _object(choice.get("delta") or choice.get("message"))
        place, content = choice.get("index") or 0, message.get("content")
        thinking = [block.get("thinking") for block in objects(content)]
        self._note("text", place, "".join(texts(content)) or message.get("refusal"))
        self._note("reasoning", place, message.get("reasoning_content") or message.get("reasoning"))
        self._note("reasoning", place, "".join(texts(thinking)))
        for index, call in enumerate(objects(message.get("tool_calls"))):
            # Some servers give every call the same index, so a new id starts a new call.
            slot = f"{place} {call.get('index', index)}"
            if call.get("id") and _object(call.get("function")).get("name"):
                self._ids[slot] = call["id"]
            named = _object(call.get("function") or call.get("custom"))
            self._add_call(f"{slot} {self._ids.get(slot)}", named | {"id": call.get("id")})
        self._add_call(place, _object(message.get("function_call")))

    def _set_block(self, index: object, block: dict[str, Any]) -> None:
        """Takes a whole block, in place of what has come of it."""
        for part in get_args(_Part):
            self._parts.pop((part, str(index)), None)
        self._add_block(index, block)

    def _add_block(self, index: object, block: dict[str, Any]) -> None:
        kind = str(block.get("type"))
        if kind == "reasoning":
            self._note("reasoning", index, "\n".join(texts(block.get("content") or block.get("summary"))))
            return
        self._note("text", index, block.get("text") or "\n".join(texts(block.get("content"))))
        self._note("reasoning", index, block.get("thinking"))
        self._note("arguments", index, block.get("partial_json"))
        if kind.endswith(("_call", "tool_use")):
            self._add_call(index, {"name": kind} | block)

    def _add_call(self, index: object, call: dict[str, Any]) -> None:
        # Some servers repeat the id and the name with each piece of the arguments.
        once: dict[_Part, Any] = {"id": call.get("call_id") or call.get("id"), "name": call.get("name")}
        for part, value in once.items():
            if value:
                self._parts[part, str(index)] = [str(value)]
        given = (call.get(name) for name in ("arguments", "input", "action", "operation"))
        self._note("arguments", index, next(filter(None, given), None))

    def _note(self, part: _Part, index: object, piece: Any) -> None:
        if piece:
            text = piece if isinstance(piece, str) else json.dumps(piece)
            self._parts.setdefault((part, str(index)), []).append(text)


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


def _as_object(arguments: str) -> dict[str, Any]:
    """A tool may take free text, and a model may write broken JSON."""
    with suppress(ValueError, RecursionError):
        parsed = json.loads(arguments or "{}", parse_constant=str)
        if isinstance(parsed, dict):
            return parsed
    return {"input": arguments}


def _holds_an_answer(body: dict[str, Any]) -> bool:
    if any(isinstance(choice.get("message"), dict) for choice in objects(body.get("choices"))):
        return True
    has_blocks = isinstance(body.get("content"), list) or isinstance(body.get("output"), list)
    return has_blocks and body.get("status") not in ("queued", "in_progress")


def _update(usage: dict[str, Any], later: object) -> None:
    """Takes a later event's running totals. It may fill those that it does not know with null or 0."""
    for name, value in _object(later).items():
        if isinstance(value, dict):
            usage[name] = _object(usage.get(name))
            _update(usage[name], value)
        elif as_count(value) or objects(value) or usage.get(name) is None:
            usage[name] = value


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def texts(node: Any) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from texts(item)
    elif isinstance(node, dict):
        yield from texts(node.get("text") or node.get("content") or node.get("output"))
