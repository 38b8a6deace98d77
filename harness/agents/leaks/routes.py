"""All four routes of one container, to be looked at or closed."""

from dataclasses import dataclass
from pathlib import Path

from harness.agents.leaks.answer import Fingerprints
from harness.agents.leaks.copies import Originals
from harness.agents.leaks.leak import Leak, Route
from harness.agents.leaks.material import MaterialRoute
from harness.agents.leaks.statement import statement_leaks
from harness.agents.shell import run
from harness.files import nul_split
from harness.sandbox.protocol import Sandbox
from harness.tasks.task import Task

# JOINED The history route: what git remembers from after the base commit, in the repository or in another clone of it.

_REMOVE = """
for store; do
  if [ -e "$store/../HEAD" ]; then store=$(realpath "$store/.."); fi
  rm -rf "$store"
done
"""


@dataclass(frozen=True)
class HistoryRoute:
    sandbox: Sandbox
    repository: str
    base_commit: str
    stores: list[str]
    """Every folder of git objects in the image."""

    def leaks(self) -> list[Leak]:
        fields = nul_split(self._call("inspect the history", "inspect"))
        found = [Leak(Route.HISTORY, where, what) for where, what in zip(fields[::2], fields[1::2], strict=True)]
        return found + [Leak(Route.HISTORY, store, "another clone of the repository") for store in self._clones()]

    def scrub(self) -> None:
        # The repository may borrow objects from a clone, so the clones go last.
        clones = self._clones()
        self._call("remove the later history", "scrub")
        if clones:
            run(self.sandbox, "remove other clones of the repository", _REMOVE, *clones)

    def _clones(self) -> list[str]:
        return sorted(set(nul_split(self._call("look for other clones", "clones", *self.stores))))

    def _call(self, doing: str, function: str, *more: str) -> bytes:
        script = Path(__file__).with_name("history.sh").read_text() + f'if [ -e "$1/.git" ]; then {function} "$@"; fi'
        return run(self.sandbox, doing, script, self.repository, self.base_commit or "HEAD", *more)


# JOINED The network route, read from the kernel's own tables. Nothing is contacted.

# Some kernels put tunnel devices in every namespace. They are down, and the box lacks the capability to raise them.
_WAYS_OUT = """
for flags in /sys/class/net/*/flags; do
  name=${flags%/*}
  if [ -r "$flags" ] && (( $(< "$flags") & 1 )); then echo "${name##*/}"; fi
done
{ read -r _; while read -r name _; do echo "$name"; done; } < /proc/net/route
if [ -e /proc/net/ipv6_route ]; then while read -r route; do echo "${route##* }"; done < /proc/net/ipv6_route; fi
"""


def network_leaks(sandbox: Sandbox) -> list[Leak]:
    names = set(run(sandbox, "list the network interfaces", _WAYS_OUT).decode(errors="replace").split())
    return [Leak(Route.NETWORK, name, "a network interface that is up") for name in sorted(names - {"lo"})]


_LOCATE = r"""
cd -P "$1"; printf '%s\0' "$PWD"
until [ -e .git ] || [ "$PWD" = / ]; do cd ..; done; printf '%s\0' "$PWD"
"""


class Routes:
    """Looks through the container when it is made. To see the effect of `close`, make another."""

    def __init__(self, sandbox: Sandbox, task: Task) -> None:
        # Under another name, the repository would pass for a clone of itself.
        workdir, repository = nul_split(run(sandbox, f"enter {task.workdir}", _LOCATE, task.workdir))
        task = task.model_copy(update={"workdir": workdir})
        self._fixed = network_leaks(sandbox) + statement_leaks(task)
        self._sandbox, self._task, self._originals = sandbox, task, Originals(sandbox, task)
        self._material = MaterialRoute(sandbox, self._originals, Fingerprints(task), "/")
        self._history = HistoryRoute(sandbox, repository, task.base_commit, self._material.survey.stores)

    def leaks(self) -> list[Leak]:
        return self._history.leaks() + self._material.leaks() + self._fixed

    def close(self) -> list[Leak]:
        """Returns what could not be closed."""
        self._history.scrub()
        return self._material.remove() + self._fixed

    def added(self, folder: str, *, however_short: bool = False) -> MaterialRoute:
        """Looks through a folder that was copied in afterwards."""
        return MaterialRoute(
            self._sandbox, self._originals, Fingerprints(self._task, however_short=however_short), folder
        )
