"""Passes one trial's model calls to one provider, adding the key.

The calls come through a relay in the box, over an exec's input and output, so the host listens on no port.
"""

import asyncio
import json
import logging
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from aiohttp.http import HttpProcessingError

from harness.agents.gateway.conversation import Conversation
from harness.agents.gateway.failures import outage, refusal
from harness.agents.gateway.policy import objection
from harness.agents.gateway.reading import EventParser, Reply
from harness.agents.gateway.upstream import Upstream
from harness.agents.journal import Journal, TrialOver
from harness.errors import InfraError
from harness.logs import Logger
from harness.redaction import hide, mask, redact
from harness.sandbox import relay
from harness.sandbox.backend import TOOLS
from harness.sandbox.protocol import Sandbox, Stream
from harness.threads import start_thread

_log = Logger(__name__)

MAX_REQUEST_BYTES = 32 * 2**20
MAX_CALLS_AT_ONCE = 8
_ROUTES = {"openai": ("/chat/completions", "/responses"), "anthropic": ("/messages", "/messages/count_tokens")}
_REQUEST_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta", "user-agent")
_REPLY_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id")
# What a broken connection raises, and what an answer of the wrong shape does.
_UPSTREAM_FAULTS = (aiohttp.ClientError, HttpProcessingError, OSError, ValueError, TypeError, RecursionError)
_START_SECONDS = 60
_DRAIN_SECONDS = 10
_POLL_SECONDS = 0.02
_UPSTREAM_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=900)
# The link gives the process another name, so that an agent that ends its own Pythons by name spares this one.
_START_RELAY = f"""
for python in python3 python /opt/*conda*/bin/python /usr/bin/python3 {TOOLS}/bin/python3; do
    found=$("$python" -I -S -c 'import socket, sys; assert sys.version_info >= (3, 5); print(sys.executable)') &&
        ln -sf "$found" /opt/harness/relay && exec /opt/harness/relay -I -S /opt/harness/relay.py
done
"""
# What a box sends must not fill the user's terminal with tracebacks.
_QUIET = logging.Logger("gateway", logging.CRITICAL)


def start_relay(sandbox: Sandbox) -> Stream:
    sandbox.put({"/opt/harness/relay.py": Path(relay.__file__).read_bytes()})
    return sandbox.stream(_START_RELAY, ping=relay.PING_FRAME)


@contextmanager
def open_gateway(stream: Stream, upstream: Upstream, journal: Journal) -> Iterator[str]:
    """Serves the relay at the other end of `stream`, and gives the address at which that listens."""
    port: Future[int] = Future()
    leaving = threading.Event()
    server = start_thread(lambda: asyncio.run(_serve(stream, upstream, journal, port, leaving)))
    try:
        if not wait([port], _START_SECONDS).done:
            raise InfraError("the gateway's relay did not start in time")
        yield f"http://127.0.0.1:{port.result()}"
    finally:
        leaving.set()
        server.join(2 * _DRAIN_SECONDS)


async def _serve(
    stream: Stream, upstream: Upstream, journal: Journal, port: Future[int], leaving: threading.Event
) -> None:
    loop = asyncio.get_running_loop()
    switch = relay.Switch(stream.write)

    def on_frame(kind: int, number: int, data: bytes) -> None:
        if kind == relay.READY and not port.done():
            port.set_result(number)
        elif kind == relay.OPEN:
            ours, theirs = socket.socketpair()
            switch.attach(number, ours)
            asyncio.run_coroutine_threadsafe(loop.connect_accepted_socket(server, theirs), loop).result()

    def listen() -> None:
        switch.receive(iter(stream.read, b""), on_frame)
        if not port.done():
            needs = "the gateway's relay did not start: the image, or bin/ in `tools`, needs Python 3.5 or later"
            port.set_exception(InfraError(needs))

    async with aiohttp.ClientSession(timeout=_UPSTREAM_TIMEOUT, read_bufsize=MAX_REQUEST_BYTES) as session:
        gateway = _Gateway(upstream, journal, session)
        server = web.Server(gateway.handle, access_log=None, logger=_QUIET)
        listener = start_thread(listen)
        while not leaving.is_set():
            await asyncio.sleep(_POLL_SECONDS)
        # Calls under way are paid for, so they get a moment to report their tokens.
        if gateway.calls:
            patience = 1 if journal.over.is_set() else min(_DRAIN_SECONDS, journal.seconds_left / 2)
            await asyncio.wait(gateway.calls, timeout=patience)
        stream.close()
        while gateway.calls or server.connections or listener.is_alive():
            for call in gateway.calls:
                call.cancel()
            for connection in server.connections:
                if connection.transport:
                    connection.transport.abort()
            await asyncio.sleep(_POLL_SECONDS)


class _Gateway:
    """Checks, meters and forwards each request of the box."""

    def __init__(self, upstream: Upstream, journal: Journal, session: aiohttp.ClientSession) -> None:
        self.calls: set[asyncio.Task[web.StreamResponse]] = set()
        self._upstream = upstream
        self._journal = journal
        self._session = session
        self._proxy = _proxy_for(upstream.base_url)
        self._slots = asyncio.Semaphore(MAX_CALLS_AT_ONCE)
        self._conversation = Conversation(journal)
        hide(upstream.key)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        route, routes = request.path.removeprefix("/v1"), _ROUTES[self._upstream.api]
        if request.method != "POST" or route not in routes:
            return self._refuse(404, f"it serves only POST to {' and '.join('/v1' + path for path in routes)}")
        try:
            body = json.loads(await request.clone(client_max_size=MAX_REQUEST_BYTES).read())
            if not isinstance(body, dict):
                raise ValueError
            if reason := objection(body):
                return self._refuse(400, reason)
            if not route.endswith("count_tokens"):
                self._conversation.log(body)
        except web.HTTPRequestEntityTooLarge:
            return self._refuse(413, f"a request may have at most {MAX_REQUEST_BYTES:,} bytes")
        except (ValueError, RecursionError):
            return self._refuse(400, "the body must be a JSON object")
        # A call is paid for even if its client hangs up, so it is read to its end regardless.
        call = asyncio.create_task(self._admit(request, route, body))
        self.calls.add(call)
        call.add_done_callback(self.calls.discard)
        return await asyncio.shield(call)

    async def _admit(self, request: web.BaseRequest, route: str, body: dict[str, Any]) -> web.StreamResponse:
        metered = not route.endswith("count_tokens")
        async with self._slots:
            try:
                if metered:
                    self._journal.step()
                else:
                    self._journal.check()
            except TrialOver as error:
                return self._refuse(400, str(error))
            began, reply = self._journal.seconds, Reply()
            try:
                return await self._forward(request, route, body, reply)
            except _UPSTREAM_FAULTS as error:
                reply.failure = outage(f"{type(error).__name__}: {error}")
                return self._bad_gateway(reply.failure.text)
            finally:
                if metered:
                    self._account(reply, began)

    async def _forward(
        self, request: web.BaseRequest, route: str, body: dict[str, Any], reply: Reply
    ) -> web.StreamResponse:
        """Gives the response for the box, and gathers what the provider said in `reply`."""
        options = body["stream_options"] if isinstance(body.get("stream_options"), dict) else {}
        ask_usage = route == "/chat/completions" and bool(body.get("stream")) and not options.get("include_usage")
        if ask_usage:
            body["stream_options"] = options | {"include_usage": True}
        body = {name: value for name, value in body.items() if name.lower() != "model"}
        headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
        with self._journal.waiting():
            answer = await self._session.post(
                self._upstream.url(route),
                json=body | {"model": self._upstream.model},
                headers=headers | self._upstream.headers(),
                allow_redirects=False,
                proxy=self._proxy,
            )
        async with answer:
            headers = {name: answer.headers[name] for name in _REPLY_HEADERS if name in answer.headers}
            if answer.status == 200 and answer.content_type == "text/event-stream":
                stream = web.StreamResponse(headers=headers)
                await self._stream(request, answer, stream, reply, drop_usage=ask_usage)
                return stream
            with self._journal.waiting():
                text = await answer.read()
        if answer.status != 200:
            reply.failure = refusal(answer.status, f"HTTP {answer.status}: {text.decode(errors='replace')}")
        elif not route.endswith("count_tokens"):
            reply.read_whole(text)
            # With status 200 the client would act on half an answer. With 502 it can try again.
            if reply.outage:
                return self._bad_gateway(reply.outage.text)
        return web.Response(status=answer.status, body=self._without_key(text, reply), headers=headers)

    async def _stream(
        self,
        request: web.BaseRequest,
        answer: aiohttp.ClientResponse,
        stream: web.StreamResponse,
        reply: Reply,
        drop_usage: bool,
    ) -> None:
        with suppress(ConnectionError):
            await stream.prepare(request)
        events, passing_on, silence = EventParser(), True, ExitStack()
        try:
            silence.enter_context(self._journal.waiting())
            while True:
                line = await answer.content.readline()
                event = events.read(line)
                # Comments and pings only keep the connection open, so they do not end a silence.
                if event and event.get("type") != "ping":
                    reply.add(event)
                    silence.close()
                    silence.enter_context(self._journal.waiting())
                if not line:
                    break
                # A client that did not ask for this chunk may not expect one without choices.
                unasked = drop_usage and event.get("usage") and not event.get("choices") and not reply.failure
                if passing_on and not unasked:
                    with suppress(ConnectionError):
                        await stream.write(self._without_key(line, reply))
                # After the event that tells of an outage, the rest is read only for its usage.
                if reply.outage and not line.strip():
                    passing_on = False
        except _UPSTREAM_FAULTS as error:
            reply.finish(f"{type(error).__name__}: {error}")
        finally:
            silence.close()
        reply.finish("the stream ended early")
        if reply.outage and request.transport:
            # Ending it cleanly would pass half an answer off as a whole one.
            request.transport.close()

    def _account(self, reply: Reply, began: float) -> None:
        # Only a call that was cancelled has not ended by now.
        reply.finish("the agent gave up on a call that was left unanswered")
        if reply.outage:
            _log.debug("a model call met an outage: %s", redact(reply.outage.text)[:500])
        self._journal.call_ended(began, reply.failure)
        usage, price = reply.usage, self._upstream.price
        reply.record(self._journal, began, usage, price.of(usage) if price else None)
        self._conversation.note_reply(reply.text)

    def _bad_gateway(self, reason: str) -> web.Response:
        return _error(502, "api_error", redact(f"the model provider failed: {reason}"))

    def _without_key(self, data: bytes, reply: Reply) -> bytes:
        """Blanks the key, which some providers quote. In the model's words, a key that is a plain word stays."""
        if reply.failure:
            return redact(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        key = self._upstream.key.encode()
        return mask(data, lambda value: value != key) if key in data else data

    def _refuse(self, status: int, reason: str) -> web.Response:
        message = f"refused by the harness's gateway: {reason}"
        self._journal.log("error", message)
        return _error(status, "invalid_request_error", message)


def _proxy_for(url: str) -> str | None:
    """The environment's proxy. aiohttp's `trust_env` would also send the provider a login from ~/.netrc."""
    address = urlsplit(url)
    return None if proxy_bypass(address.hostname or "") else getproxies().get(address.scheme)


def _error(status: int, kind: str, message: str) -> web.Response:
    """An error in a shape that the clients of both APIs read."""
    return web.json_response({"type": "error", "error": {"type": kind, "message": message}}, status=status)
