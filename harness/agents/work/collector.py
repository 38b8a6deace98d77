"""Takes an eval's outputs from the agent's box: every change to the workspace, whatever git would make of it."""

from functools import partial

from harness.agents.shell import BoxWrecked, OutputTooLarge, run, run_after_agent
from harness.agents.work.listing import PAGED, STATUS, listed, pages, size_in
from harness.errors import PermanentFault
from harness.files import nul_joined
from harness.sandbox.protocol import Sandbox
from harness.tasks.verification.outputs import MAX_BYTES, MAX_ENTRIES, ROOT, Outputs

_LIST = rf"""cd "$1"; find . -mindepth 1 -ignore_readdir_race ! -type s {STATUS} | {PAGED}"""
# With no access times in it, the archive is the same for each page.
_PACK = f"""cd "$1"
tar -cf - --format=posix --pax-option=delete=atime,delete=ctime,exthdr.name=header --numeric-owner \
  --null --no-recursion -T - | {PAGED}"""


class Collector:
    """A workspace as the agent finds it."""

    def __init__(self, box: Sandbox, workdir: str) -> None:
        self._workdir = workdir
        self._before = dict(listed(partial(run, box, "list the files", _LIST, workdir)))

    def outputs(self, box: Sandbox) -> Outputs:
        """Raises PermanentFault past the limits: a part of the work could pass where the whole would not."""
        # What the agent left running could change the files as they are read, or hold all the memory.
        box.signal("kill -9 -1")
        try:
            return fetch_entries(box, self._workdir, *self._compare(box))
        except (OutputTooLarge, ValueError) as error:
            raise BoxWrecked(f"could not take the agent's files: {error}") from error

    def _compare(self, box: Sandbox) -> tuple[list[str], tuple[str, ...]]:
        """The paths to take, and those that are gone."""
        wanted, gone, size = [], set(self._before), 0
        for path, status in listed(partial(run_after_agent, box, "list the files", _LIST, self._workdir)):
            was = self._before.get(path, "")
            if was[:1] == status[:1]:
                gone.discard(path)
            if status != was or status.startswith("d"):
                wanted.append(path)
                size += size_in(status) if status.startswith("f") else 0
            if size > MAX_BYTES or len(wanted) >= MAX_ENTRIES:
                raise PermanentFault(
                    f"the agent left more than can be graded: the limit is {MAX_BYTES:,} bytes "
                    f"in {MAX_ENTRIES:,} new or changed files and folders"
                )
        return sorted(wanted), tuple(sorted(gone))


def fetch_entries(box: Sandbox, root: str, paths: list[str], removed: tuple[str, ...] = ()) -> Outputs:
    """Those paths in `root`, among which each one's folder comes before it. Raises ValueError for a forged answer."""
    names = nul_joined([ROOT, *(f"./{path}" for path in paths)])
    read = partial(run_after_agent, box, "read the agent's files", _PACK, root, stdin=names)
    return Outputs.from_archive(b"".join(pages(read)), removed)
