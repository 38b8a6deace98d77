"""The history route: what git remembers from after the base commit, in the repository or in another clone of it."""

from dataclasses import dataclass
from pathlib import Path

from harness.agents.leaks import Leak, Route
from harness.agents.shell import run, split
from harness.sandbox.protocol import Sandbox

_REMOVE = """
for store; do
  if [ -e "$store/../HEAD" ]; then store=$(realpath "$store/.."); fi
  rm -rf "$store"
done
"""


@dataclass(frozen=True)
class History:
    sandbox: Sandbox
    repository: str
    base_commit: str
    stores: list[str]
    """Every folder of git objects in the image."""

    def leaks(self) -> list[Leak]:
        fields = split(self._call("inspect the history", "inspect"))
        found = [Leak(Route.HISTORY, where, what) for where, what in zip(fields[::2], fields[1::2], strict=True)]
        return found + [Leak(Route.HISTORY, store, "another clone of the repository") for store in self._clones()]

    def scrub(self) -> None:
        # The repository may borrow objects from a clone, so the clones go last.
        clones = self._clones()
        self._call("remove the later history", "scrub")
        if clones:
            run(self.sandbox, "remove other clones of the repository", _REMOVE, *clones)

    def _clones(self) -> list[str]:
        return sorted(set(split(self._call("look for other clones", "clones", *self.stores))))

    def _call(self, doing: str, function: str, *more: str) -> bytes:
        script = Path(__file__).with_suffix(".sh").read_text() + f'if [ -e "$1/.git" ]; then {function} "$@"; fi'
        return run(self.sandbox, doing, script, self.repository, self.base_commit or "HEAD", *more)
