"""A stand-in that shows `harness bench` at work with no model. Its scores say nothing about any agent or skill."""

import random
import shlex

from harness.agents.controls import apply_patch
from harness.agents.protocol import Job
from harness.agents.settings import ScriptedSettings
from harness.tasks.task import Task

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
