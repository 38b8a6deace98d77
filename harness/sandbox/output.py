"""A command's output, kept within a limit."""

from collections import deque


class CappedOutput:
    """Keeps the start and the end: runners print their set-up first and their results last."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._tail_size = 0
        self._seen = 0

    def add(self, chunk: bytes) -> None:
        self._seen += len(chunk)
        room = self._half - len(self._head)
        self._head += chunk[:room]
        if rest := chunk[room:]:
            self._tail.append(rest)
            self._tail_size += len(rest)
            while self._tail_size - len(self._tail[0]) >= self._half:
                self._tail_size -= len(self._tail.popleft())

    @property
    def truncated(self) -> bool:
        return self._seen > 2 * self._half

    def value(self) -> bytes:
        head, tail = bytes(self._head), b"".join(self._tail)[-self._half :]
        if not self.truncated:
            return head + tail
        # Whole lines only: half of one could read as another test's result.
        head, tail = head.rpartition(b"\n")[0], tail.partition(b"\n")[2]
        return head + f"\n[{self._seen - len(head) - len(tail):,} bytes left out]\n".encode() + tail
