"""A warm layer holds the bytecode and the locale that every trial of a task would otherwise make again.

No patch but the task's own has a hand in its content. Any other trial only names the modules to compile.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from shlex import quote
from tarfile import TarError

from harness.errors import InfraError
from harness.files import digest
from harness.grading import probe
from harness.grading.once import Once
from harness.grading.plan import Plan
from harness.grading.preparation import Preparation
from harness.grading.shell import quietly
from harness.images.warm import add_layer, find_layer, is_sound, remove_layer
from harness.sandbox.engine import Engine
from harness.sandbox.limits import Limits
from harness.sandbox.protocol import Sandbox
from harness.tasks.changes import changes
from harness.tasks.task import Task

FORMAT_VERSION = 2
_SECONDS = 120
_MAX_SOURCES = 20_000
_DAMAGE = re.compile(rb"marshal data|Non-code object in|EOF read where|Input/output error")


class WarmLayers:
    def __init__(self, engine: Engine, limits: Limits, adopt: Callable[[Task, str], None]) -> None:
        self._engine, self._limits, self._adopt = engine, limits, adopt
        self._claims: dict[str, object] = {}
        self._sound: Once[bool] = Once()
        self._dropped: set[str] = set()

    def find(self, task: Task, image: str) -> str | None:
        layer = find_layer(self._engine, image, layer_name(task, image))
        return None if layer in self._dropped else layer

    def drop_if_damaged(self, task: Task, image: str, layer: str) -> bool:
        """Reading every file takes a container, so it is done only when a trial gives cause."""
        try:
            if self._sound.get(layer, lambda: is_sound(self._engine, layer, self._limits)):
                return False
        except InfraError:
            self._engine.refuse_if_stopping()
        self._dropped.add(layer)
        with suppress(InfraError):
            remove_layer(self._engine, layer_name(task, image))
        return True

    def make(self, box: Sandbox, task: Task, image: str, plan: Plan, preparation: Preparation, *, gold: bool) -> None:
        """`box` has just run the tests on the cold image. It is tried once in a run, and a failure costs only speed."""
        name, claim = layer_name(task, image), object()
        if self._claims.setdefault(name, claim) is not claim:
            return
        with suppress(InfraError, TarError):
            layer = _new_bytecode(box, task, plan, preparation, archive=gold)
            if layer and not gold:
                layer = self._compile_afresh(layer.split(b"\n"), task, image, plan, preparation)
            if layer:
                add_layer(self._engine, image, layer, name)
                self._adopt(task, name)

    def _compile_afresh(
        self, sources: list[bytes], task: Task, image: str, plan: Plan, preparation: Preparation
    ) -> bytes | None:
        names = b"\n".join(name for name in sources[:_MAX_SOURCES] if name.endswith(b".py"))
        script = "\n".join([quietly(preparation.shell), *plan.chores, "python -m compileall -q -i -"])
        with self._engine.start(image, self._limits, lifetime=3 * _SECONDS) as box:
            box.exec(script, timeout=_SECONDS, stdin=names)
            box.require_disk_space()
            return _new_bytecode(box, task, plan, preparation, archive=True)


def suits(patch: bytes) -> bool:
    """Bytecode would keep a package's folder alive after the patch removed its files, and Python would import that."""
    return all(change.old in (None, change.new) for change in changes(patch.decode(errors="surrogateescape")))


def shows_damage(log: bytes) -> bool:
    """Python passes over bytecode with a wrong header, and says this of any other that is damaged."""
    return bool(_DAMAGE.search(log))


def layer_name(task: Task, image: str) -> str:
    return f"swe-harness/warm:{digest(FORMAT_VERSION, task.digest, image)[:20]}"


def _new_bytecode(box: Sandbox, task: Task, plan: Plan, preparation: Preparation, *, archive: bool) -> bytes | None:
    tests = [change.new for change in changes(plan.test_patch) if change.new and change.new == change.old]
    orders = json.dumps({"tests": tests, "roots": preparation.import_path, "archive": archive}).encode()
    script = f"{preparation.shell}\ncd {quote(task.workdir)} && python -ISB -c {quote(probe.NEW_BYTECODE)}"
    result = box.exec(quietly(script), timeout=_SECONDS, stdin=orders)
    return result.output if result.ok and not result.truncated else None
