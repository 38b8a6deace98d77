"""A warm layer holds the compiled code and the locale that every trial of a task would otherwise make again.

It is made from the untouched image, and has no file in the work tree. A trial only names the modules to compile.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from shlex import quote
from tarfile import TarError

from harness.errors import InfraError
from harness.files import digest
from harness.grading import bytecode
from harness.grading.once import Once
from harness.grading.plan import Plan
from harness.grading.preparation import Preparation
from harness.grading.shell import PYTHON, quietly
from harness.images.warm import add_layer, find_layer, is_sound, remove_layer
from harness.sandbox.engine import Engine
from harness.sandbox.limits import Limits
from harness.sandbox.protocol import Sandbox
from harness.tasks.task import Task

FORMAT_VERSION = 3
_SECONDS = 120
_MAX_SOURCES = 20_000
_HASH_SEED = re.compile(r"PYTHONHASHSEED=['\"]?(\d{1,10})")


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

    def make(self, box: Sandbox, task: Task, image: str, plan: Plan, preparation: Preparation) -> None:
        """`box` has just run the tests on the cold image. It is tried once in a run, and a failure costs only speed."""
        name, claim = layer_name(task, image), object()
        if self._claims.setdefault(name, claim) is not claim:
            return
        with suppress(InfraError, TarError):
            sources = _compiled_sources(box, task, preparation)
            layer = self._compile(sources, task, image, plan, preparation) if sources else None
            if layer:
                add_layer(self._engine, image, layer, name)
                self._adopt(task, name)

    def _compile(
        self, sources: list[bytes], task: Task, image: str, plan: Plan, preparation: Preparation
    ) -> bytes | None:
        # The order of a set of strings can be relied on only under a fixed seed, so it is checked under the task's.
        fixed = _HASH_SEED.search(task.eval_script)
        seed = fixed[1] if fixed else "${PYTHONHASHSEED:-0}"
        script = [
            f"{{ cd {quote(task.workdir)}",
            *plan.chores,
            "} > /dev/null",
            preparation.shell,
            f"seed={seed}; unset ${{!PYTHON*}}; cd /",
            f"PYTHONHASHSEED=$seed {PYTHON} -SB -c {quote(bytecode.MAKE_LAYER)} {quote(preparation.site_folders[0])}",
        ]
        with self._engine.start(image, self._limits, lifetime=3 * _SECONDS) as box:
            layer = _output(box, "\n".join(script), b"\0".join(sources))
            box.require_disk_space()
            return layer


def layer_name(task: Task, image: str) -> str:
    return f"swe-harness/warm:{digest(FORMAT_VERSION, task.digest, image)[:20]}"


def _compiled_sources(box: Sandbox, task: Task, preparation: Preparation) -> list[bytes]:
    script = f"{preparation.shell}\ncd {quote(task.workdir)} && {PYTHON} -ISB -c {quote(bytecode.COMPILED_SOURCES)}"
    names = _output(box, script, json.dumps(preparation.import_path).encode()) or b""
    return sorted({name for name in names.split(b"\0") if name.endswith(b".py")})[:_MAX_SOURCES]


def _output(box: Sandbox, script: str, stdin: bytes) -> bytes | None:
    result = box.exec(quietly(script), timeout=_SECONDS, stdin=stdin)
    return result.output if result.ok and not result.truncated else None
