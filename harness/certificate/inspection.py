"""What a certificate learns of a task's image. It takes one container, in which no test runs."""

from dataclasses import dataclass

from harness.agents.leaks.leak import Leak, Route
from harness.agents.leaks.routes import Routes
from harness.agents.leaks.start import at_start
from harness.agents.leaks.survey import fetch
from harness.agents.shell import SECONDS, run
from harness.certificate.record import TaskCheck
from harness.certificate.variants import GoldFile
from harness.errors import InfraError
from harness.grading.phases.apply import SNAPSHOT, TreeEdit, read_snapshot
from harness.grading.phases.shell import trust
from harness.sandbox.backend import Backend
from harness.sandbox.protocol import Sandbox, TooLarge
from harness.sandbox.settings import Limits
from harness.tasks.code.needs import needs, unstated
from harness.tasks.patch import changes, inside_paths
from harness.tasks.task import Task

_LIFETIME = 3600
_MAX_SNAPSHOT_MB = 256
_SEARCH = """
cd "$1"
if git grep -qIE -e "$2"; then echo found; else [ $? = 1 ]; fi
"""


@dataclass(frozen=True)
class Inspection:
    names: TaskCheck
    leaks: TaskCheck
    files: list[GoldFile]


def inspect(backend: Backend, task: Task, image: str) -> Inspection:
    with backend.start(image, Limits(), lifetime=_LIFETIME) as sandbox:
        routes = Routes(at_start(sandbox, task), task)
        in_image = in_box = routes.leaks()
        if any(leak.route is not Route.STATEMENT for leak in in_image):
            routes.close()
            in_box = Routes(sandbox, task).leaks()
        names = _check_names(sandbox, task)
        return Inspection(names, check_leaks(in_image, in_box), _gold_files(sandbox, task))


def check_leaks(in_image: list[Leak], in_box: list[Leak]) -> TaskCheck:
    """A leak that an agent's box closes is only noted: it reaches no agent that the harness runs."""
    flaws = [f"the box cannot close a leak ({leak.route}): {leak}" for leak in in_box]
    notes = [f"the box closes a leak ({leak.route}): {leak}" for leak in in_image if leak not in in_box]
    return TaskCheck.of(flaws, notes=notes)


def _check_names(sandbox: Sandbox, task: Task) -> TaskCheck:
    """Whether the statement or the repository's tracked files give each name and string that the tests need."""
    paths = [*inside_paths(task.patch), *inside_paths(task.test_patch)]
    files = fetch(sandbox, {f"{task.workdir}/{path}" for path in paths})

    def read(path: str) -> str | None:
        content = files.get(f"{task.workdir}/{path}")
        return None if content is None else content.decode(errors="replace")

    def search(pattern: str) -> bool:
        if "\0" in pattern or "\n" in pattern:
            return False  # no line holds it
        return bool(run(sandbox, "search the repository", trust(task.workdir) + _SEARCH, task.workdir, pattern))

    missing = unstated(needs(task.test_patch, task.patch, task.fail_to_pass, read), task.problem_statement, search)
    flaws = [f"the tests need the {need} ({need.path}), which nothing gives" for need in missing]
    return TaskCheck.of(flaws if task.problem_statement.strip() else ["the task has no statement", *flaws])


def _gold_files(sandbox: Sandbox, task: Task) -> list[GoldFile]:
    """Applies the gold patch as grading does, and reads its files before and after."""
    paths = inside_paths(task.gold)
    if not paths:
        return []
    edit = TreeEdit(task.workdir)
    edit.run(())
    edit.apply(task.gold, protected=(), copied=paths)
    result = sandbox.exec(edit.script, timeout=SECONDS, stdin=edit.stdin)
    try:
        snapshot = sandbox.get(SNAPSHOT, limit=_MAX_SNAPSHOT_MB * 2**20) if result.ok else None
    except TooLarge:
        raise InfraError(f"the gold patch's files hold more than {_MAX_SNAPSHOT_MB} MiB") from None
    if snapshot is None:
        raise InfraError(f"could not read the gold patch's files: {result.text[-500:].strip()}")
    before, after = read_snapshot(snapshot)
    old_names = {change.new: change.old for change in changes(task.patch)}
    files = []
    for path in paths:
        if path in after:
            old = before.get(old_names.get(path) or path)
            files.append(GoldFile(path, old.content if old else b"", after[path]))
    return files
