"""The container in which an agent works. It does not hold the answer, and only a patch leaves it."""

import shlex
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from harness.agents.leaks.routes import Routes
from harness.agents.shell import SECONDS, run
from harness.agents.snapshot import BoxWrecked, Snapshot
from harness.errors import InfraError
from harness.grading.phases.script import activation
from harness.logs import Logger
from harness.sandbox.backend import Backend
from harness.sandbox.protocol import CappedOutput, DiskLimitPassed, ExecResult, Sandbox
from harness.sandbox.settings import Limits
from harness.tar import File, pack
from harness.tasks.task import Task

_log = Logger(__name__)

_MARK = "HARNESS_COMMAND"
_UNPACK = 'mkdir -p "$1"; tar -xmf - -C "$1"'
_UNPACK_TOOLS = 'mkdir -p "$1"; tar -xof - -C "$1"'
# Activating conda takes longer than most commands, so it is done once and its effect replayed.
_CAPTURE = """exec 3>&1 &> /dev/null
eval "$activation"; set +eux
unset PWD OLDPWD SHLVL; export -p >&3; declare -f >&3
"""
# A child may leave the session or drop the mark from its environment, but hardly both. Needs no free process slot.
_KILL = """
declare -A sessions
for _ in 1 2 3 4 5; do
  for process in /proc/[0-9]*; do
    read -r stat < "$process/stat" || continue
    set -- ${stat##*) }; session=$4
    while IFS= read -r -d '' setting; do [ "$setting" != "$mark" ] || sessions[$session]=1; done < "$process/environ"
    [ -z "${sessions[$session]}" ] || kill -9 "${process#/proc/}"
  done
done 2>/dev/null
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
    _snapshot: Snapshot = field(repr=False)
    _output_mb: int
    _routes: Routes | None = field(default=None, repr=False)
    """None where there is no answer to hide."""

    def add_skill(self, folder: str, files: Mapping[str, File]) -> None:
        """Copies a skill in. Raises InfraError if it holds the answer: without that file it would be another skill."""
        run(self.sandbox, "copy the skill into the box", _UNPACK, folder, stdin=pack(files))
        leaks = self._routes.added(folder, however_short=True).leaks() if self._routes else []
        if leaks:
            raise InfraError(f"the skill gives the answer away: {'; '.join(map(str, leaks))}")

    def add_tools(self, folder: str, archive: bytes) -> None:
        """Copies tools in. They lose what holds the task's answer, as the image's own tools do."""
        run(self.sandbox, "copy the agent's tools into the box", _UNPACK_TOOLS, folder, stdin=archive)
        if self._routes:
            material = self._routes.added(folder)
            material.remove()
            self.risks.extend(f"removed from the agent's tools: {leak}" for leak in material.leaks())

    def exec(
        self, command: str, *, timeout: float, env: Mapping[str, str] | None = None, stdin: bytes = b""
    ) -> ExecResult:
        """Run bash in `workdir`, with the task's environment active. At the timeout, all that it started is killed."""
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
            result = self.sandbox.exec(text, timeout=timeout, stdin=stdin, env={_MARK: mark})
            if result.timed_out:
                self.sandbox.signal(f"mark={_MARK}={mark}{_KILL}")
        if result.truncated and self._output_mb >= Limits().output_mb:
            return result
        output = CappedOutput(self._output_mb * 2**20)
        output.add(result.output)
        return ExecResult(result.exit_code, output.value(), output.truncated)

    def patch(self) -> bytes:
        """The difference from the tree as the agent found it. Raises BoxWrecked if the agent made that impossible.

        Raises InfraError if a fault of ours reached the agent, even one that it caught: its work is then no measure.
        """
        with _full_disk_is_the_agents(), self.sandbox.no_faults_so_far():
            self.sandbox.require_within_disk_limit()
            patch = self._snapshot.patch(self.sandbox)
            self.sandbox.require_disk_space()
        return patch


@contextmanager
def open_box(backend: Backend, image: str, task: Task, limits: Limits, *, lifetime: float) -> Iterator[Box]:
    """Starts a sandbox and takes the task's answer out of it. Raises InfraError if that cannot be done.

    `lifetime` is the agent's: time to prepare is added to it.
    """
    # A low limit on the output of the agent's commands must not cut our own lists of files, or the patch.
    roomy = limits.model_copy(update={"output_mb": max(limits.output_mb, Limits().output_mb)})

    def start(seconds: float = 0) -> Sandbox:
        sandbox = backend.start(image, roomy, lifetime=seconds + SECONDS)
        try:
            if task.inputs is not None:
                run(sandbox, "copy the input files", _UNPACK, task.workdir, stdin=pack(task.inputs))
        except InfraError:
            sandbox.close()
            raise
        return sandbox

    with start(lifetime) as sandbox:
        environment, routes = b"", None
        risks: list[str] = []
        is_repository = task.inputs is None  # otherwise there is no answer to hide
        if is_repository:
            # First, since conda may need a package that closing takes from it.
            environment = _activated(sandbox, task)
            routes = Routes(sandbox, task)
            left = routes.close()
            if leaks := [str(leak) for leak in left if not leak.tolerated]:
                raise InfraError(f"{task.instance_id}: the agent's box cannot be closed: {'; '.join(leaks)}")
            risks += map(str, left)
        snapshot = Snapshot(sandbox, task.workdir, start, roomy, risks, is_repository=is_repository)
        _log.debug("the agent's box is ready, with %d files in %s", len(snapshot.before.files), task.workdir)
        yield Box(sandbox, task.workdir, task.problem_statement, risks, environment, snapshot, limits.output_mb, routes)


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
