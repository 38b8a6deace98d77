"""Apptainer's `ToolStore`: folders beside the images.

tools/ID/files/   what sandboxes mount
tools/KEY         a link to the folder. Of two runs, only one can make it
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from harness.errors import InfraError
from harness.sandbox.apptainer.faults import as_fault
from harness.sandbox.apptainer.images.folder import ImageFolder
from harness.sandbox.apptainer.scratch import scratch
from harness.sandbox.cancellation import Cancellation
from harness.sandbox.host.locks import making, removing, using
from harness.sandbox.protocol import Sandbox

_FILES, _IN_USE = "files", "in-use"
StartFilling = Callable[[str, Path, str | None], AbstractContextManager[Sandbox]]
"""Starts a sandbox of an image, with a folder at DRAFT and perhaps with tools."""


class ToolFolders:
    def __init__(self, store: ImageFolder, cancellation: Cancellation, start: StartFilling) -> None:
        self._store, self._cancellation, self._start = store, cancellation, start
        self._root = store.root / "tools"

    @as_fault("look for the agent's tools")
    def find(self, key: str) -> str | None:
        link = self._link(key)
        return link.readlink().name if link.exists() else None

    @as_fault("add the agent's tools")
    def add(self, key: str, image: str, fill: Callable[[Sandbox], object], *, base: str | None = None) -> str:
        with making(self._store.locks, key, self._cancellation.raise_if_closed):
            if found := self.find(key):
                return found
            name = f"{self._link(key).name}-{uuid.uuid4().hex[:12]}"
            with scratch(self._store.incoming) as incoming:
                draft = incoming / name
                (draft / _FILES).mkdir(parents=True)
                (draft / _FILES).chmod(0o755)
                (draft / _IN_USE).touch()
                with self._start(image, draft / _FILES, base) as sandbox:
                    fill(sandbox)
                self._root.mkdir(exist_ok=True)
                draft.rename(self._root / name)
            if not self.find(key):
                self._link(key).unlink(missing_ok=True)  # what it led to is gone
            try:
                self._link(key).symlink_to(name)
            except FileExistsError:
                self.remove(name)
            return self._link(key).readlink().name

    def ids(self) -> list[str]:
        return sorted(path.name for path in self._root.glob("*-*"))

    @as_fault("remove the agent's tools")
    def remove(self, tools: str) -> None:
        folder, link = self._root / tools, self._link(tools.partition("-")[0])
        with suppress(FileNotFoundError), removing(folder / _IN_USE, tools), scratch(self._store.incoming) as waste:
            folder.rename(waste / "removed")
            if not link.exists():
                link.unlink()

    @contextmanager
    def held(self, tools: str) -> Iterator[Path]:
        """The folder to mount, safe from `remove`."""
        folder = self._root / tools
        with ExitStack() as stack:
            with suppress(FileNotFoundError):
                stack.enter_context(using(folder / _IN_USE))
            if not folder.exists():
                raise InfraError("the agent's tools were removed while they were in use")
            yield folder / _FILES

    def _link(self, key: str) -> Path:
        return self._root / key[:32]
