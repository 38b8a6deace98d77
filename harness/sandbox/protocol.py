"""What the rest of the harness knows of a container. A failed command is a result; a dead sandbox is an InfraError."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, Self


@dataclass(frozen=True)
class Result:
    exit_code: int | None
    """As the engine reports it. None if the deadline came first."""
    output: bytes
    """Standard output and error, merged inside the container."""
    truncated: bool = False

    @property
    def timed_out(self) -> bool:
        return self.exit_code is None

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace")


class Stream(Protocol):
    """The standard input and output of a running command."""

    def write(self, data: bytes) -> None: ...

    def read(self) -> bytes:
        """Wait for more output. Empty once the command has ended or the stream is closed."""

    def close(self) -> None: ...


class Sandbox(Protocol):
    def exec(self, script: str, *, timeout: float, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> Result:
        """Run a bash script of up to 100 kB. Past its deadline it may go on running until the sandbox is closed."""

    def put(self, files: Mapping[str, bytes], *, mode: int = 0o644) -> None:
        """Write files by absolute path, making their folders."""

    def get(self, path: str) -> bytes | None:
        """A regular file's content. None if there is none, or if it is larger than the output limit."""

    def stream(self, script: str) -> Stream:
        """Start a bash script and talk to it. Its standard error is dropped."""

    def ran_out_of_memory(self) -> bool:
        """Whether the kernel has killed a process here for passing the memory limit."""

    def close(self) -> None: ...

    def __enter__(self) -> Self: ...

    def __exit__(self, *error: object) -> None: ...
