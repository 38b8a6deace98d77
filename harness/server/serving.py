"""Runs an ASGI app, by default on loopback. This module can be imported without the extra."""

import asyncio
import resource
import socket
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address
from typing import TYPE_CHECKING

from harness.errors import InputError, needs_extra

if TYPE_CHECKING:
    from starlette.types import ASGIApp

LOOPBACK = "127.0.0.1"
MAX_MESSAGE_BYTES = 4 * 2**20
"""Of a WebSocket."""
_WAITING_CONNECTIONS = 4096
_LAST_ANSWERS_SECONDS = 0.3
_MOST_FILES = 2**16
_IDLE_CONNECTION_SECONDS = 120
"""Longer than clients keep one, so that none sends a request just as it is closed."""


def require_extra(command: str) -> None:
    if not all(map(find_spec, ("starlette", "uvicorn", "websockets"))):
        raise needs_extra(f"`{command}`", "server")


def resolve(host: str) -> str:
    """The address that listening on the host means."""
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InputError(f"--host: {host[:200]!r} is no address, and no known name") from error
    return str(min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0])


def is_loopback(address: str) -> bool:
    return ip_address(address) in (ip_address(LOOPBACK), ip_address("::1"))


def listen(port: int | None, address: str = LOOPBACK) -> socket.socket:
    """A socket that already takes connections, so its address can be told before the app runs."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, port or 0), family=family, backlog=_WAITING_CONNECTIONS)
    except OSError as error:
        other = "--port" if is_loopback(address) else "--port or --host"
        raise InputError(f"cannot listen on port {port or 0}: {error.strerror}. Give another {other}") from error


def url_of(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def serve(app: "ASGIApp", listener: socket.socket, on_stop: Callable[[], None] = lambda: None) -> None:
    """Returns after Ctrl-C or SIGTERM. `on_stop` is called while the open requests can still be answered."""
    import uvicorn

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            await asyncio.to_thread(on_stop)
            await asyncio.sleep(_LAST_ANSWERS_SECONDS)  # uvicorn waits for requests, but cuts WebSockets at once
            await super().shutdown(sockets)

    config = uvicorn.Config(
        app,
        access_log=False,  # an address holds the key
        log_level="error",
        lifespan="off",
        ws="websockets-sansio",
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_ping_interval=None,  # a trainer that is busy for minutes answers none
        backlog=_WAITING_CONNECTIONS,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_CONNECTION_SECONDS,
        timeout_graceful_shutdown=2,
    )
    _allow_many_files()
    with suppress(KeyboardInterrupt):
        Server(config).run([listener])


def _allow_many_files() -> None:
    """Each waiting client takes one, and the usual 1,024 would leave none for the engine's socket."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
