"""The container in which an agent works. It does not hold the answer, and only the agent's work leaves it."""

import shlex
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from harness.agents.leaks.in_tools import ToolSearch
from harness.agents.leaks.routes import Routes
from harness.agents.leaks.start import at_start
from harness.agents.shell import SECONDS, BoxWrecked, run
from harness.agents.work.collector import Collector
from harness.agents.work.snapshot import Snapshot
from harness.errors import InfraError
from harness.grading.phases.script import activation
from harness.grading.workspace import place_inputs
from harness.logs import Logger
from harness.sandbox.backend import TOOLS, Backend
from harness.sandbox.kill import MARK, kill_by_mark, kill_by_pid_file
from harness.sandbox.protocol import DiskLimitPassed, ExecResult, Sandbox
from harness.sandbox.settings import Limits
from harness.tar import File, pack
from harness.tasks.task import Task
from harness.tasks.verification.outputs import Outputs

_log = Logger(__name__)

_UNPACK = 'mkdir -p "$1"; tar -xmf - -C "$1"'
# Activating conda takes longer than most commands, so it is done once and its effect replayed.
_CAPTURE = """exec 3>&1 &> /dev/null
eval "$activation"; set +eux
unset PWD OLDPWD SHLVL; export -p >&3; declare -f >&3
"""


@dataclass(frozen=True)
class Box:
    """A sandbox that is closed for an agent, with the task's environment active."""

    sandbox: Sandbox
    workdir: str
    statement: str
    risks: list[str]
    """A statement that holds the fix, and what the tools or `patch` lost. For the run's record, never for the agent."""
    _environment: bytes = field(repr=False)
    _before: Snapshot | Collector | None = field(repr=False)
    """The repository, or an eval's workspace, as the agent found it. None where the box itself is graded."""
    output_bytes: int
    """What is kept of a command's output."""
    _routes: Routes | None = field(default=None, repr=False)
    """None where there is no answer to hide."""
    tools_lost: list[str] = field(default_factory=list)
    """What was taken out of the agent's tools, since it holds the task's answer."""
    user: str | None = None
    """Whose the agent's commands are. By default root's."""
    solve: Callable[[float], ExecResult] | None = field(default=None, repr=False)
    """For the controls: runs a Harbor task's own solution, within so many seconds."""

    @property
    def _is_graded_itself(self) -> bool:
        """Whether no work is taken from it, since the verifier gets the live box."""
        return self._before is None

    def add_skill(self, folder: str, files: Mapping[str, File]) -> None:
        """Copies a skill in. Raises InfraError if it holds the answer: without that file it would be another skill."""
        run(self.sandbox, "copy the skill into the box", _UNPACK, folder, stdin=pack(files))
        leaks = self._routes.added(folder, however_short=True).leaks() if self._routes else []
        if leaks:
            raise InfraError(f"the skill gives the answer away: {'; '.join(map(str, leaks))}")

    def exec(
        self,
        command: str,
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        merge: bool = True,
    ) -> ExecResult:
        """Runs bash in `workdir`, with the task's environment active. At the timeout, all that it started is killed.

        A box that is itself graded keeps its services.
        """
        lines = [
            *(f"export {shlex.quote(f'{name}={value}')}" for name, value in (env or {}).items()),
            f"cd {shlex.quote(self.workdir)}",
            f"eval {shlex.quote(command)}",
        ]
        script = self._environment + "; ".join(lines).encode(errors="backslashreplace")
        if b"\0" in script:
            return ExecResult(126, b"bash: a command cannot hold a NUL byte\n")
        mark, text = uuid.uuid4().hex, script.decode(errors="surrogateescape")
        with _full_disk_is_the_agents():
            result = self.sandbox.exec(
                text,
                timeout=timeout,
                stdin=stdin,
                env={MARK: mark},
                merge=merge,
                user=self.user,
                limit=self.output_bytes,
            )
            if result.timed_out:
                self.sandbox.signal(kill_by_mark(mark, keep_services=self._is_graded_itself), user=self.user)
        return result

    def kill(self, pid_file: str) -> None:
        """Kills the command that wrote its `$$` to the file."""
        self.sandbox.signal(kill_by_pid_file(pid_file, keep_services=self._is_graded_itself), user=self.user)

    def patch(self) -> bytes:
        """The difference from the repository as the agent found it."""
        assert isinstance(self._before, Snapshot)
        with self._taking_work():
            return self._before.patch(self.sandbox)

    def outputs(self) -> Outputs:
        """What the agent left in an eval's workspace."""
        assert isinstance(self._before, Collector)
        with self._taking_work():
            return self._before.outputs(self.sandbox)

    @contextmanager
    def _taking_work(self) -> Iterator[None]:
        """Raises BoxWrecked if the agent made that impossible.

        Raises InfraError if a fault of ours reached the agent, even one that it caught: its work is then no measure.
        """
        with _full_disk_is_the_agents(), self.sandbox.no_faults_so_far():
            self.sandbox.require_within_disk_limit()
            yield
            self.sandbox.require_resources()


@contextmanager
def open_box(
    backend: Backend, image: str, task: Task, limits: Limits, *, lifetime: float, tools: str | None = None
) -> Iterator[Box]:
    """Starts a sandbox and takes the task's answer out of it. Raises InfraError if that cannot be done.

    `lifetime` is the agent's: time to prepare is added to it. `tools` is an id in the back end's store of them.
    """
    # A low limit on the output of the agent's commands must not cut our own lists of files, or the patch.
    roomy = limits.model_copy(update={"output_mb": max(limits.output_mb, Limits().output_mb)})
    workdir, statement, kept = task.workdir, task.problem_statement, limits.output_mb * 2**20

    def start(seconds: float = 0, tools: str | None = None) -> Sandbox:
        return at_start(backend.start(image, roomy, lifetime=seconds + SECONDS, tools=tools), task)

    if task.inputs is not None:  # there is no answer to hide
        with start(lifetime, tools) as sandbox:
            place_inputs(sandbox, task, SECONDS)
            collector = Collector(sandbox, workdir)
            yield Box(sandbox, workdir, statement, risks=[], _environment=b"", _before=collector, output_bytes=kept)
        return

    search = ToolSearch(backend, tools, image, task) if tools else None
    while True:
        with start(lifetime, search.tools_to_mount() if search else None) as sandbox:
            # First, since conda may need a package that closing takes from it.
            environment = _activated(sandbox, task)
            routes = Routes(sandbox, task, apart=TOOLS if tools else "")
            if search and not search.clears(routes):
                continue  # once at most, with a copy of the tools that lacks the answer
            lost = search.leaks if search else []
            risks = _close(routes, task) + [f"removed from the agent's tools: {leak}" for leak in lost]
            snapshot = Snapshot(sandbox, workdir, start, roomy, risks)
            _log.debug("the agent's box is ready, with %d files in %s", len(snapshot.before.files), workdir)
            yield Box(sandbox, workdir, statement, risks, environment, snapshot, kept, routes, lost)
            return


def _close(routes: Routes, task: Task) -> list[str]:
    """Closes the routes to the answer, and returns the leaks that are tolerated."""
    left = routes.close()
    if leaks := [str(leak) for leak in left if not leak.tolerated]:
        raise InfraError(f"{task.instance_id}: the agent's box cannot be closed: {'; '.join(leaks)}")
    return [str(leak) for leak in left]


@contextmanager
def _full_disk_is_the_agents() -> Iterator[None]:
    try:
        yield
    except DiskLimitPassed as error:
        raise BoxWrecked(str(error)) from error


def _activated(sandbox: Sandbox, task: Task) -> bytes:
    """Shell code that restores the task's environment."""
    script = f"cd {shlex.quote(task.workdir)} || exit; activation={shlex.quote(activation(task))}; {_CAPTURE}"
    result = sandbox.exec(script, timeout=SECONDS)
    if not result.ok or not result.output:
        raise InfraError(f"could not activate the task's environment: {result.text[-500:]}")
    return result.output
