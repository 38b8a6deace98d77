"""A sandbox that is one container, reached through the Docker API."""

import re
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from shlex import quote
from typing import Any, Self

from docker import APIClient
from docker.errors import NotFound

from harness.errors import InfraError
from harness.sandbox.archive import File, pack
from harness.sandbox.faults import engine_call
from harness.sandbox.limits import Limits
from harness.sandbox.output import CappedOutput
from harness.sandbox.protocol import Result, Stream
from harness.sandbox.stream import ExecStream

_FILE_SECONDS = 300
_DYING_SECONDS = 5
_OOM_COUNTERS = "/sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control"
# What engines report for a command that was killed, or that they could not start.
_SUSPECT_EXITS = {-1, 125, 126, 128, 137, 143, 255}


class Container:
    def __init__(self, api: APIClient, container_id: str, limits: Limits) -> None:
        self.id = container_id
        self._api = api
        self._output_limit = limits.output_mb * 2**20
        self._started = time.time()

    def exec(self, script: str, *, timeout: float, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> Result:
        try:
            result = self._run(script, timeout, stdin, env)
            if result.timed_out or result.exit_code in _SUSPECT_EXITS:
                self._require_alive()
        except InfraError:
            # The kernel may have chosen the container's first process as its victim.
            if self._oom_event():
                return Result(137, b"")
            raise
        return result

    def put(self, files: Mapping[str, bytes], *, mode: int = 0o644) -> None:
        archive = pack({path: File(content, mode) for path, content in files.items()})
        result = self.exec("tar -xmf - -C /", timeout=_FILE_SECONDS, stdin=archive)
        if not result.ok:
            raise InfraError(f"could not write files in the container: {result.text[-500:]}")

    def get(self, path: str) -> bytes | None:
        result = self.exec(f"[ -f {quote(path)} ] && exec cat < {quote(path)}", timeout=_FILE_SECONDS)
        return result.output if result.ok and not result.truncated else None

    def stream(self, script: str) -> Stream:
        return ExecStream(self._api, self.id, f"exec 2>/dev/null\n{script}")

    def ran_out_of_memory(self) -> bool:
        # Podman sends no event for a kill inside exec, and Docker's can come late; the kernel's counter is exact.
        with suppress(InfraError):
            counters = self._run(f"cat {_OOM_COUNTERS}", _DYING_SECONDS).output
            if kills := re.search(rb"^oom_kill (\d+)$", counters, re.MULTILINE):
                return kills[1] != b"0"
        return self._oom_event()

    def close(self) -> None:
        """If the engine does not answer, the container is left to `Engine.close`, a later sweep or its own expiry."""
        with suppress(InfraError), engine_call("remove a container"):
            self._api.remove_container(self.id, force=True, v=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _run(self, script: str, timeout: float, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> Result:
        # Counting the bytes gives an end of input without half-closing the connection, which TLS cannot do.
        source = f"<(head -c {len(stdin)})" if stdin else "/dev/null"
        output = CappedOutput(self._output_limit)
        with closing(ExecStream(self._api, self.id, f"exec 2>&1 < {source}\n{script}", env)) as stream:
            deadline = time.monotonic() + timeout
            if stdin:
                threading.Thread(target=stream.write, args=(stdin,), daemon=True).start()
            exit_code = self._exit_code(stream, deadline) if self._drain(stream, output, deadline) else None
        return Result(exit_code, output.value(), output.truncated)

    def _drain(self, stream: ExecStream, output: CappedOutput, deadline: float) -> bool:
        """Whether the output ended in time."""
        heard = time.monotonic()
        while (now := time.monotonic()) < deadline:
            chunk = stream.poll()
            if chunk == b"":
                return True
            if chunk:
                output.add(chunk)
                heard = now
            elif now - heard > self._api.timeout / 2:
                # A quiet test and a hung engine look alike until the engine is asked.
                self._require_running()
                heard = time.monotonic()
        return False

    def _exit_code(self, stream: ExecStream, deadline: float) -> int:
        give_up = min(deadline, time.monotonic()) + _DYING_SECONDS
        while time.monotonic() < give_up:
            with engine_call("tell how a command ended"):
                state = self._api.exec_inspect(stream.id)
            if not state["Running"] and state["ExitCode"] is not None:
                return int(state["ExitCode"])
            time.sleep(0.01)
        raise InfraError("the connection to the engine was cut while a command ran")

    def _require_alive(self) -> None:
        """The engine's record of a killed container lags, so only a fresh command proves that it lives."""
        self._require_running()
        if self._run("true", _DYING_SECONDS).exit_code in _SUSPECT_EXITS:
            # Either it is dying, or it is so full of processes that no more can start.
            for _ in range(_DYING_SECONDS * 5):
                time.sleep(0.2)
                self._require_running()

    def _require_running(self) -> None:
        state: dict[str, Any] = {}
        with engine_call("inspect a container"), suppress(NotFound):
            state = self._api.inspect_container(self.id)["State"]
        if state.get("Status") != "running":
            raise InfraError(f"the container was stopped from outside (it is {state.get('Status', 'gone')})")

    def _oom_event(self) -> bool:
        query = {
            "since": f"{self._started - 60:.6f}",
            "until": f"{time.time():.6f}",
            "filters": f'{{"container": ["{self.id}"], "event": ["oom"]}}',
        }
        # The SDK's own `events` takes no timeout.
        with suppress(InfraError), engine_call("list events"):
            reply = self._api.get(f"{self._api.base_url}/events", params=query, timeout=_DYING_SECONDS)
            return reply.ok and b'"oom"' in reply.content
        return False
