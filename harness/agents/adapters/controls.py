"""A stand-in that shows `harness bench` at work with no model. Its scores say nothing about any agent or skill."""

import random
import shlex
from dataclasses import dataclass

from harness.agents.protocol import Job
from harness.agents.settings import ScriptedSettings
from harness.errors import InfraError
from harness.tasks.task import Task

# JOINED Agents that check the pipeline: one must resolve every task, and the other none.

_APPLY_SECONDS = 300
_APPLY = """file=$(mktemp) && cat > "$file" || exit
git apply --whitespace=nowarn "$file" || patch --batch --forward --fuzz=5 -p1 --no-backup-if-mismatch -i "$file"
"""


@dataclass(frozen=True)
class GoldAgent:
    patch: bytes

    def run(self, job: Job, /) -> str:
        apply_patch(job, self.patch)
        return "Applied the gold patch."


class IdleAgent:
    def run(self, job: Job, /) -> str:
        return "Did nothing."


def apply_patch(job: Job, patch: bytes) -> None:
    """The patch is ours, so its failure is never an agent's."""
    job.journal.log("action", "git apply")
    result = job.box.exec(_APPLY, timeout=_APPLY_SECONDS, stdin=patch.removesuffix(b"\n") + b"\n")
    job.journal.log("output", result.text)
    job.journal.check()
    if not result.ok:
        raise InfraError(f"the task's own patch does not apply in the box: {result.text[-500:]}")


_READ_SECONDS = 60


class ScriptedAgent:
    def __init__(self, settings: ScriptedSettings, task: Task) -> None:
        self._settings = settings
        self._task = task

    def run(self, job: Job, /) -> str:
        rate = self._settings.rate
        if job.skill:
            job.journal.log("action", command := f"cat {shlex.quote(job.skill)}/SKILL.md")
            job.journal.log("output", job.box.exec(command, timeout=_READ_SECONDS).text)
            rate = self._settings.rate_with_skill
        # Both arms draw the same number, so the higher rate wins every trial that the lower one does.
        if random.Random(f"{self._settings.seed} {self._task.instance_id} {job.trial}").random() >= rate:
            return "Scripted, with no model: gave up."
        apply_patch(job, self._task.gold)
        return "Scripted, with no model: applied the task's own fix."
