"""What the engine itself says of a container's commands. No output is read, so no cut can change the answer."""

import time
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from docker import APIClient
from docker.errors import NotFound

from harness.errors import InfraError
from harness.sandbox.connection import Connection
from harness.sandbox.faults import engine_call

_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.2


class Execs:
    def __init__(self, api: APIClient, container: str) -> None:
        self.api = api
        self._container = container

    @property
    def patience(self) -> float:
        """How long to wait for something that should come at once."""
        return float(self.api.timeout) / 2

    def create(self, command: list[str], env: Mapping[str, str] | None = None, *, stdin: bool = True) -> str:
        with engine_call("start a command"):
            return str(self.api.exec_create(self._container, command, stdin=stdin, environment=dict(env or {}))["Id"])

    def status(self, exec_id: str, wait: float = 0) -> int | None:
        """None if the command has not ended within `wait` seconds."""
        give_up, pause = time.monotonic() + wait, _FIRST_PAUSE
        while True:
            with engine_call("tell how a command ended"):
                state = self.api.exec_inspect(exec_id)
            if not state["Running"] and state["ExitCode"] is not None:
                return int(state["ExitCode"])
            if time.monotonic() >= give_up:
                return None
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def status_of(self, script: str) -> int | None:
        """Runs a short script with no wrapper, and so with no fork. None if it does not end."""
        exec_id = self.create(["bash", "-c", script], stdin=False)
        # Podman records the status of a detached command only after minutes, so we attach, but read nothing.
        with closing(Connection(self.api, exec_id)):
            return self.status(exec_id, self.patience)

    def inspect(self) -> dict[str, Any]:
        """The engine's record of the container. Raises InfraError unless it is running."""
        record = self._record()
        if (state := record["State"]["Status"]) != "running":
            raise InfraError(f"the container was stopped (it is {state})")
        return record

    def is_running(self) -> bool:
        return bool(self._record()["State"]["Status"] == "running")

    def _record(self) -> dict[str, Any]:
        with engine_call("inspect a container"), suppress(NotFound):
            return dict(self.api.inspect_container(self._container))
        return {"State": {"Status": "gone"}}
