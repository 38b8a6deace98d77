"""Joins a relay in the box to a gateway on the host. The host listens on no port."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path

import aiohttp
from aiohttp import web

from harness.agents.gateway.server import MAX_REQUEST_BYTES, Gateway, Upstream
from harness.agents.journal import Journal
from harness.errors import InfraError
from harness.sandbox import relay
from harness.sandbox.protocol import Sandbox, Stream

TOOLS = "/opt/harness/tools"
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
    server = threading.Thread(target=asyncio.run, args=(_serve(stream, upstream, journal, port, leaving),), daemon=True)
    server.start()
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

    async with aiohttp.ClientSession(
        timeout=_UPSTREAM_TIMEOUT, read_bufsize=MAX_REQUEST_BYTES, trust_env=True
    ) as session:
        gateway = Gateway(upstream, journal, session)
        server = web.Server(gateway.handle, access_log=None, logger=_QUIET)
        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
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
