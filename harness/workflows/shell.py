"""`harness shell`: a task's container as it is just before the tests run, for a person to look around in."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from shlex import quote
from typing import cast

from harness.grading.integrity.machinery import machinery_paths
from harness.grading.machine.machine import Machine
from harness.grading.machine.reward_file import place_tests
from harness.grading.machine.work import apply_patch, run_solution
from harness.grading.phases.execution import Attempt, Staged
from harness.grading.verifiers.protocol import Answer
from harness.grading.verifiers.reward import RewardVerifier
from harness.grading.workspace import RESPONSE, place_answer, place_inputs
from harness.runs.settings import RunSettings
from harness.runs.worker import Worker, open_worker
from harness.sandbox.protocol import ExecResult, Sandbox, Terminal
from harness.tasks.task import Task
from harness.tasks.verification.kinds import ByAssertions, Eval
from harness.tasks.verification.reward import ByReward

LIFETIME = 24 * 3600
TESTS = "tests"
"""The command, in the shell, that runs them."""
_STARTUP, _TESTS_SCRIPT = "/opt/harness/shellrc", "/opt/harness/tests.sh"


@dataclass(frozen=True)
class Subject:
    """What a shell is opened on."""

    task: Task
    answer: Answer
    what: str
    """For a reader, such as "the gold patch"."""
    image: str | None = None
    """The id of the image that it was graded in."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class OpenShell:
    box: Sandbox
    tests: str
    """As the task has them."""
    notes: list[str]
    is_whole: bool
    """False if the patch did not apply, or a step before the tests failed."""

    def run(self, command: str) -> ExecResult:
        return self.box.exec(f"source {_STARTUP}\n{command}", timeout=LIFETIME, merge=False)

    def terminal(self, rows: int, columns: int, kind: str) -> Terminal:
        return self.box.terminal(f"TERM={quote(kind)} exec bash --rcfile {_STARTUP} -i", rows, columns)


@contextmanager
def open_shell(subject: Subject, settings: RunSettings) -> Iterator[OpenShell]:
    task, notes = subject.task, list(subject.notes)
    with open_worker(settings) as worker, ExitStack() as stack:
        image = subject.image
        if not (image and worker.backend.images.inspect(image)):
            image = stack.enter_context(worker.image(task))
            if subject.image not in (None, image):
                notes.append("The image that it was graded in is no longer here, and this one has another id.")
        box, staged = stack.enter_context(_staged(worker, subject, image))
        startup = [
            staged.shell,
            "{ set +eux +o pipefail; } 2>/dev/null",
            f"{TESTS}() {{ bash {_TESTS_SCRIPT}; }}",
            f"PS1={quote(task.instance_id)}':\\w\\$ '",
        ]
        scripts = {_STARTUP: "\n".join(startup), _TESTS_SCRIPT: f"{staged.shell}\n{staged.script or staged.tests}"}
        box.put({path: f"{text}\n".encode(errors="surrogateescape") for path, text in scripts.items()})
        yield OpenShell(box, staged.tests, [*notes, *staged.notes], staged.is_whole)


@contextmanager
def _staged(worker: Worker, subject: Subject, image: str) -> Iterator[tuple[Sandbox, Staged]]:
    task, answer, settings = subject.task, subject.answer, worker.settings.grading
    if isinstance(task.verification, ByReward):
        with cast(RewardVerifier, worker.verifiers["reward"]).machine(task, image, LIFETIME / 2) as machine:
            yield machine.box, _stage_machine(machine, task, task.verification, answer.patch)
        return
    if not isinstance(task.verification, ByAssertions):
        attempt = Attempt(answer.patch, machinery_paths(task, answer.patch) if settings.strict else ())
        with worker.runner.staged(task, image, attempt, LIFETIME) as found:
            yield found
        return
    with worker.backend.start(image, settings.limits, lifetime=LIFETIME) as box:
        place_inputs(box, task, settings.limits.apply_seconds)
        place_answer(box, task, answer, settings.limits.apply_seconds)
        shell = f"cd {quote(task.workdir)}; export HARNESS_RESPONSE={RESPONSE}"
        entry = task.verification.entry
        commands = "\n".join(one.command for one in entry.assertions if one.command)
        yield box, Staged(shell, commands or "none, as no assertion is a command", script=_assertions_script(entry))


def _stage_machine(machine: Machine, task: Task, spec: ByReward, patch: bytes) -> Staged:
    shell = f"{machine.shell(spec.verifier.env)}cd {quote(machine.workdir)}"
    if patch.strip() and patch == task.gold:
        run_solution(machine, spec, LIFETIME / 2)
    elif patch.strip() and not (applied := apply_patch(machine, spec, patch)).ok:
        return Staged(shell, "nothing", notes=(applied.text,), is_whole=False)
    if spec.separate:
        return Staged(shell, "nothing", notes=("Its tests run in a container of their own.",), script="exit 3")
    place_tests(machine, spec)
    machine.connect(spec.verifier.hosts)
    return Staged(shell, "/tests/test.sh", script="/tests/test.sh; tail -v /logs/verifier/reward.*")


def _assertions_script(entry: Eval) -> str:
    lines = [f"status={0 if any(one.command for one in entry.assertions) else 3}"]
    for one in entry.assertions:
        if one.command:
            passed, failed = quote(f"PASS {one.name}"), quote(f"FAIL {one.name}")
            lines.append(f"if bash -c {quote(one.command)}; then echo {passed}; else echo {failed}; status=1; fi")
        else:
            lines.append(f"echo {quote(f'NOT RUN, as it needs a judge: {one.name}')}")
    return "\n".join([*lines, "exit $status"])
