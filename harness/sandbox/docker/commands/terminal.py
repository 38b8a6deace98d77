"""A script at a terminal in a container, for a person to use."""

from contextlib import suppress

from harness.errors import InfraError
from harness.sandbox.docker.calls import engine_call
from harness.sandbox.docker.commands.execs import ExecConnection, Execs


class ExecTerminal:
    """Docker's `Terminal`."""

    def __init__(self, execs: Execs, script: str, rows: int, columns: int) -> None:
        self._execs = execs
        # The SDK loses output that arrives along with the HTTP headers, so the script waits for a first line.
        self._id = execs.create(["bash", "-c", f"read -r\n{script}"], tty=True)
        self._connection = ExecConnection(execs.api, self._id, tty=True)
        self.write(b"\n")
        self.resize(rows, columns)

    def write(self, data: bytes) -> None:
        self._connection.send(data)

    def read(self) -> bytes:
        return self._connection.receive()

    def resize(self, rows: int, columns: int) -> None:
        # The engine refuses once the script has ended.
        with suppress(InfraError), engine_call("resize a terminal"):
            self._execs.api.exec_resize(self._id, height=rows, width=columns)

    def status(self) -> int:
        self._execs.require_running()
        status = self._execs.status(self._id, self._execs.reply_seconds)
        if status is None:
            raise InfraError("the connection to the engine was cut while the shell ran")
        return status

    def close(self) -> None:
        self._connection.close()
