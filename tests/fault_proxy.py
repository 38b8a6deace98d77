"""A socket in front of a real engine that lists the calls it carries, and disturbs a chosen one."""

import re
import socket
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from tests.engine_proxy import EngineProxy, shut

_FAILURE = b'HTTP/1.1 500 Internal Server Error\r\nContent-Length: 22\r\n\r\n{"message":"injected"}'


@dataclass(frozen=True)
class Call:
    route: str
    """Such as `POST /exec/ID/start`. A command with no input is a probe of ours, and has PROBE in place of ID."""
    number: int
    """Among the calls of that route. Asking after one command again is no further call."""


@dataclass(frozen=True)
class Fault:
    call: Call | None
    """None is every command."""
    kind: str
    """`cut`, `stall` or `fail`; `half cut` ends the input and lets the output pass."""
    side: str
    """`request` or `reply`, or the `input` or `output` of a command."""
    place: float | int | bytes = 0
    """A share of a request or a reply. In a command's stream, an offset or a pattern at whose end it strikes."""
    times: int = 1


class FaultProxy(EngineProxy):
    def __init__(self, engine, fault=None, timeout=60):
        self.fault, self.fired = fault, 0
        self.calls = {}
        """In order, each with the sizes of its command's input and output."""
        self.created = []
        self.on_release = lambda: None
        self._counts, self._asked, self._probes = Counter(), set(), set()
        self._lock = threading.Lock()
        super().__init__(engine, timeout)

    def is_next(self, method, path, body):
        """Whether that request would be the chosen call."""
        route = self._route(method, path, body)
        return bool(self.fault) and path not in self._asked and self.fault.call == Call(route, self._counts[route])

    def _route(self, method, path, body):
        path = re.sub(r"^/v[\d.]+|\?.*", "", path)
        path = re.sub(r"^/images/.+/json", "/images/NAME/json", path)
        probe = path.endswith("/exec") and b'"AttachStdin": false' in body
        probe = probe or any(name in path for name in self._probes)
        return f"{method} {re.sub(r'(swe-harness-)?[0-9a-f]{32,}', 'PROBE' if probe else 'ID', path)}"

    def _count(self, request):
        method, path = request.decode(errors="replace").split(" ", 2)[:2]
        with self._lock:
            if path in self._asked:
                return None
            if re.search(r"/exec/\w+/json", path):
                self._asked.add(path)
            route = self._route(method, path, request)
            call = Call(route, self._counts[route])
            self._counts[route] += 1
            self.calls[call] = Counter()
        return call

    def _serve(self, client):
        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            self._open |= {client, server}
            server.connect(self._upstream)
            with client.makefile("rb") as asking, server.makefile("rb") as answering:
                while self._carry(client, server, asking, answering):
                    pass
        self._open -= {client, server}

    def _carry(self, client, server, asking, answering):
        """One call. False once the connection is of no further use."""
        if not (request := _message(asking)):
            return False
        call = self._count(request)
        fault = self.fault if self.fault and call and self.fault.call in (call, None) else None
        if fault and fault.side == "request":
            return self._disturb(fault, request, server, client)
        server.sendall(request)
        reply = _message(answering)
        if made := re.search(rb'"Id": ?"(\w{64})"', reply):
            if call and call.route == "POST /containers/create":
                self.created.append(made[1].decode())
            elif call and call.route == "POST /containers/PROBE/exec":
                self._probes.add(made[1].decode())
        if fault and fault.side == "reply":
            return self._disturb(fault, reply, client, client)
        client.sendall(reply)
        if not (call and re.fullmatch(r"POST /exec/\w+/start", call.route)):
            return bool(reply)
        upload = threading.Thread(target=self._stream, args=(call, fault, "input", asking, server, client), daemon=True)
        upload.start()
        self._stream(call, fault, "output", answering, client, client)
        upload.join()
        if fault:
            self.on_release()
        return False

    def _disturb(self, fault, message, target, client):
        self.fired += 1
        if fault.kind == "fail":
            client.sendall(_FAILURE)
        else:
            target.sendall(message[: int(fault.place * len(message))])
        with suppress(OSError):
            while fault.kind == "stall" and client.recv(2**16):
                pass
        self.on_release()
        return False

    def _stream(self, call, fault, side, source, target, client):
        passed = b""
        with suppress(OSError):
            while data := source.read1(2**16):
                self.calls[call][side] += len(data)
                aimed = fault and fault.side == side and self.fired < fault.times
                if aimed and (end := _end(fault.place, passed + data)) is not None:
                    self.fired += 1
                    target.sendall((passed + data)[len(passed) : end])
                    self._break(fault.kind, source, target, client, side)
                    return
                target.sendall(data)
                passed += data if aimed else b""
        shut(target)

    def _break(self, kind, source, target, client, side):
        if kind == "cut":
            shut(client)
        elif kind == "half cut":
            target.shutdown(socket.SHUT_WR)
        # A stalled output is not read, so a command that has more to say blocks.
        if side == "input":
            with suppress(OSError):
                while source.read1(2**16):
                    pass
            shut(target)


def _end(place, data):
    if isinstance(place, bytes):
        found = re.search(place, data)
        return found.end() if found else None
    return place if place < len(data) else None


def _message(source):
    """One whole HTTP message, or as much as there is."""
    head = b""
    while not head.endswith(b"\r\n\r\n") and (line := source.readline()):
        head += line
    if length := re.search(rb"(?im)^content-length: (\d+)", head):
        return head + source.read(int(length[1]))
    parts = [head]
    while re.search(rb"(?im)^transfer-encoding: chunked", head) and (line := source.readline()):
        size = int(line, 16)
        parts += [line, source.read(size + 2)]
        if not size:
            break
    return b"".join(parts)
