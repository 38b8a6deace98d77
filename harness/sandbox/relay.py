"""Carries many connections over one pair of pipes.

The host imports this file, and the box runs it as a script. So it keeps to Python 3.5 and the standard library.
"""

import contextlib
import itertools
import os
import socket
import struct
import sys
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

FRAME = struct.Struct(">BIH")  # kind, connection, length
READY, OPEN, DATA, END, PING, LOOKUP = range(6)
PING_FRAME = FRAME.pack(PING, 0, 0)
MAX_CONNECTIONS = 128


class Switch:
    """One end of the pipes."""

    def __init__(self, write: "Callable[[bytes], object]") -> None:
        self._write = write
        self._sockets = {}  # type: dict[int, socket.socket]
        self._writing = threading.Lock()
        self._delivering = threading.Lock()

    def send(self, kind: int, number: int, data: bytes = b"") -> None:
        with self._writing:
            self._write(FRAME.pack(kind, number, len(data)) + data)

    def attach(self, number: int, connection: socket.socket, *, announce: bool = False) -> None:
        if number in self._sockets or len(self._sockets) >= MAX_CONNECTIONS:
            connection.close()
            self.send(END, number)
            return
        self._sockets[number] = connection
        if announce:
            self.send(OPEN, number)
        threading.Thread(target=self._pump, args=(number, connection), daemon=True).start()

    def receive(self, chunks: "Iterable[bytes]", on_other: "Callable[[int, int, bytes], None]") -> None:
        """Deliver data until the pipe ends. Other frames go to `on_other`."""
        pending = bytearray()
        for chunk in chunks:
            pending += chunk
            while len(pending) >= FRAME.size:
                kind, number, length = FRAME.unpack_from(pending)
                end = FRAME.size + length
                if len(pending) < end:
                    break
                if kind in (DATA, END) and number in self._sockets:
                    self._deliver(kind, number, pending[FRAME.size : end])
                else:
                    on_other(kind, number, bytes(pending[FRAME.size : end]))
                del pending[:end]
        for number in list(self._sockets):
            self._deliver(END, number, bytearray())

    def _deliver(self, kind: int, number: int, data: bytearray) -> None:
        with self._delivering, contextlib.suppress(KeyError, OSError):
            if kind == DATA:
                self._sockets[number].sendall(data)
            else:
                self._sockets[number].shutdown(socket.SHUT_WR)

    def _pump(self, number: int, connection: socket.socket) -> None:
        with contextlib.suppress(OSError):
            for data in iter(lambda: connection.recv(2**16 - 1), b""):
                self.send(DATA, number, data)
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
        with self._delivering:
            self._sockets.pop(number).close()
        self.send(END, number)


def write_output(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def read_input() -> "Iterator[bytes]":
    return iter(lambda: os.read(0, 2**16), b"")


def answer_ping() -> None:
    os.write(3, b"\x06")


def main() -> None:
    """Carries every connection to one port of the loopback."""

    def accept() -> None:
        for number in itertools.count():
            connection = listener.accept()[0]
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            switch.attach(number, connection, announce=True)

    def answer(kind: int, number: int, data: bytes) -> None:
        if kind == PING:
            answer_ping()

    switch = Switch(write_output)
    listener = socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen(MAX_CONNECTIONS)
    switch.send(READY, listener.getsockname()[1])
    threading.Thread(target=accept, daemon=True).start()
    switch.receive(read_input(), answer)


if __name__ == "__main__":
    main()
