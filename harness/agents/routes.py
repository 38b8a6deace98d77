"""All four routes of one container, to be looked at or closed."""

from harness.agents.answer import Fingerprints
from harness.agents.copies import Originals
from harness.agents.history import History
from harness.agents.leaks import Leak
from harness.agents.material import Material
from harness.agents.network import network_leaks
from harness.agents.shell import run, split
from harness.agents.statement import statement_leaks
from harness.sandbox.protocol import Sandbox
from harness.tasks.task import Task

_LOCATE = r"""
cd -P "$1"; printf '%s\0' "$PWD"
until [ -e .git ] || [ "$PWD" = / ]; do cd ..; done; printf '%s\0' "$PWD"
"""


class Routes:
    """Looks through the container when it is made. To see the effect of `close`, make another."""

    def __init__(self, sandbox: Sandbox, task: Task) -> None:
        # Under another name, the repository would pass for a clone of itself.
        workdir, repository = split(run(sandbox, f"enter {task.workdir}", _LOCATE, task.workdir))
        task = task.model_copy(update={"workdir": workdir})
        self._fixed = network_leaks(sandbox) + statement_leaks(task)
        self._sandbox, self._task, self._originals = sandbox, task, Originals(sandbox, task)
        self._material = Material(sandbox, self._originals, Fingerprints(task), "/")
        self._history = History(sandbox, repository, task.base_commit, self._material.survey.stores)

    def leaks(self) -> list[Leak]:
        return self._history.leaks() + self._material.leaks() + self._fixed

    def close(self) -> list[Leak]:
        """Returns what could not be closed."""
        self._history.scrub()
        return self._material.remove() + self._fixed

    def added(self, folder: str, *, however_short: bool = False) -> Material:
        """Looks through a folder that was copied in afterwards."""
        return Material(self._sandbox, self._originals, Fingerprints(self._task, however_short=however_short), folder)
