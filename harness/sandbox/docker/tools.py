"""An engine's `ToolStore`, in volumes, which lie on the engine's side wherever that is.

A volume can be neither renamed nor labelled once it is filled. So each is filled under a name that no other run has,
and an empty volume that is named after the key then points to it. Of two runs, only one can create that pointer.
"""

import uuid
from collections.abc import Callable
from contextlib import suppress

from docker.errors import APIError, NotFound

from harness.errors import InfraError
from harness.sandbox.backend import FILLING_SECONDS
from harness.sandbox.docker.calls import engine_call
from harness.sandbox.docker.engine import Engine
from harness.sandbox.docker.ownership import TOOLS_LABEL, is_orphan, labels
from harness.sandbox.host.locks import machine_locks, making
from harness.sandbox.protocol import Sandbox
from harness.sandbox.settings import Limits

_POINTER_LABEL = f"{TOOLS_LABEL}.volume"


class DockerTools:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._api = engine, engine.api

    def find(self, key: str) -> str | None:
        volume = self._engine.volume_labels(_pointer(key)).get(_POINTER_LABEL)
        return volume if volume and TOOLS_LABEL in self._engine.volume_labels(volume) else None

    def add(self, key: str, image: str, fill: Callable[[Sandbox], object], *, base: str | None = None) -> str:
        # The lock only spares this machine's runs the work. Another machine may share the engine.
        with making(machine_locks(), _pointer(key), self._engine.cancellation.raise_if_closed):
            if found := self.find(key):
                return found
            self._remove_volume(_pointer(key))  # what it pointed to is gone
            draft = _name(key, uuid.uuid4().hex[:12])
            try:
                self._create(draft, labels(draft, FILLING_SECONDS) | {TOOLS_LABEL: key})
                with self._engine.start(image, Limits(), lifetime=FILLING_SECONDS, tools=base, draft=draft) as sandbox:
                    fill(sandbox)
                self._create(_pointer(key), {_POINTER_LABEL: draft})
            finally:
                with suppress(InfraError):  # a later sweep removes it
                    if self.find(key) != draft:
                        self._remove_volume(draft)
            if found := self.find(key):
                return found
            raise InfraError("the agent's tools were removed as they were added")

    def ids(self) -> list[str]:
        return sorted(self._labelled(TOOLS_LABEL))

    def remove(self, tools: str) -> None:
        key = self._engine.volume_labels(tools).get(TOOLS_LABEL)
        if key is None:
            return
        self._remove_volume(tools)
        if not self.find(key):
            self._remove_volume(_pointer(key))

    def sweep(self) -> None:
        """Removes the volumes that no key leads to, and that no living run is filling."""
        for volume, found in self._labelled(TOOLS_LABEL).items():
            if is_orphan(found) and self.find(found[TOOLS_LABEL]) != volume:
                with suppress(InfraError):
                    self._remove_volume(volume)

    def _labelled(self, label: str) -> dict[str, dict[str, str]]:
        with engine_call("list volumes"):
            volumes = self._api.volumes(filters={"label": label}).get("Volumes") or ()
        return {volume["Name"]: volume["Labels"] for volume in volumes}

    def _create(self, name: str, given: dict[str, str]) -> None:
        """One that is there keeps its labels."""
        with engine_call("create a volume"):
            try:
                self._api.create_volume(name, labels=given)
            except APIError:
                if not self._engine.volume_labels(name):
                    raise

    def _remove_volume(self, name: str) -> None:
        with engine_call(f"remove {name}"), suppress(NotFound):
            self._api.remove_volume(name)


def _pointer(key: str) -> str:
    return _name(key, "ready")


def _name(key: str, ending: str) -> str:
    """No name may be the start of another: Podman would take it for that one."""
    return f"swe-harness-tools-{key[:32]}-{ending}"
