"""`harness audit`: looks for each task's answer in its image, and again in the box that an agent would get."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from pydantic import BaseModel

from harness.agents.leaks.leak import Leak, Route
from harness.agents.leaks.routes import Routes
from harness.agents.leaks.start import at_start
from harness.errors import Exit, InfraError, InputError
from harness.files import printable
from harness.images.supply import ImageSupply
from harness.sandbox.settings import Limits
from harness.tasks.task import Task, TaskSet

_LIFETIME = 3600


class TaskAudit(BaseModel):
    instance_id: str
    image: list[Leak] | None = None
    """What the image holds as it is. None if it could not be looked at."""
    box: list[Leak] | None = None
    """What is left once the box is prepared."""
    error: str | None = None
    """Why it could not be checked, or not in full."""

    @property
    def leaks(self) -> bool:
        return any(not leak.tolerated for leak in self.box or ())

    @property
    def is_decided(self) -> bool:
        """One leak decides it, but only a whole search shows that there is none."""
        return self.leaks or (self.box is not None and not self.error)

    def lines(self) -> list[str]:
        state = "LEAKS" if self.leaks else "closed"
        if not self.is_decided:
            state = "not checked"
        if self.image is not None:
            routes = ", ".join(dict.fromkeys(leak.route for leak in self.image)) or "nothing"
            state += f"; in the image: {routes}"
        lines = [f"{self.instance_id}: {state}"]
        lines += [f"  {'flagged' if leak.tolerated else 'leak'} ({leak.route}) {leak}" for leak in self.box or ()]
        if self.error:
            lines.append(f"  error: {self.error}")
        return [printable(line).replace("\n", " ") for line in lines]


class Audit(BaseModel):
    format_version: Literal[1] = 1
    set: str
    tasks: list[TaskAudit]

    @property
    def exit_status(self) -> Exit:
        if any(task.leaks for task in self.tasks):
            return Exit.FAILED
        return Exit.DONE if all(task.is_decided for task in self.tasks) else Exit.INCOMPLETE

    def summary(self) -> list[str]:
        lines = [f"{'route':<10} {'images':>7} {'boxes':>7} {'flagged':>7}"]
        for route in Route:
            images = sum(any(leak.route == route for leak in task.image or ()) for task in self.tasks)
            left = [{leak.tolerated for leak in task.box or () if leak.route == route} for task in self.tasks]
            leaks, flagged = (sum(tolerated in each for each in left) for tolerated in (False, True))
            lines.append(f"{route:<10} {images:>7} {leaks:>7} {flagged:>7}")
        checked = [task for task in self.tasks if task.is_decided]
        verdict = f"{sum(task.leaks for task in checked)} of {len(checked)} prepared boxes leak"
        unchecked = len(self.tasks) - len(checked)
        return [*lines, verdict + (f"; {unchecked} could not be checked" if unchecked else "")]


def audit(tasks: TaskSet, supply: ImageSupply, workers: int, on_task: Callable[[TaskAudit], None]) -> Audit:
    if tasks.is_by_reward:
        raise InputError(f"{tasks.name} holds Harbor tasks, which have no gold patch to search their images for")
    supply.backend.sweep()
    supply.expect(tasks.tasks)
    results = []
    pool = ThreadPoolExecutor(workers)
    try:
        for result in pool.map(lambda task: _audit_task(task, supply), tasks.tasks):
            on_task(result)
            results.append(result)
    finally:
        # On an interrupt, closing the engine ends the tasks that are under way.
        pool.shutdown(wait=False, cancel_futures=True)
    return Audit(set=tasks.name, tasks=results)


def _audit_task(task: Task, supply: ImageSupply) -> TaskAudit:
    result = TaskAudit(instance_id=task.instance_id)
    if not task.gold.strip():
        result.error = "the task has no gold patch, so a copy of its fix cannot be recognised"
    try:
        with supply.use(task) as image, supply.backend.start(image, Limits(), lifetime=_LIFETIME) as sandbox:
            routes = Routes(at_start(sandbox, task), task)
            result.image = routes.leaks()
            routes.close()
            result.box = Routes(sandbox, task).leaks()
    except InfraError as error:
        result.error = str(error)
    finally:
        supply.done(task)
    return result
