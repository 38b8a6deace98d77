"""Runs an agent in a box, within its limits."""

import threading
import time
import traceback
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from harness.agents.box import Box
from harness.agents.journal import Journal, TrialOver
from harness.agents.prompt import fill_template
from harness.agents.protocol import Agent, AgentFailed, Job
from harness.agents.record import AgentEnding, AgentInterrupted, AgentRecord
from harness.agents.settings import CommonSettings
from harness.agents.skill import Skill
from harness.agents.trajectory.atif import Trajectory
from harness.agents.trajectory.recorder import opening_with
from harness.errors import HarnessError, InfraError, InputError
from harness.files import without_own_folders
from harness.sandbox.cancellation import Cancellation
from harness.sandbox.protocol import ExecResult
from harness.threads import start_thread

SPARE_SECONDS = 900
"""A box must live this much longer than the agent's limit: for copying files in, and for taking the patch."""
_POLL_SECONDS = 0.1
_LAST_WORDS_SECONDS = 2
_KILL_SECONDS = 60


def run_agent(
    agent: Agent,
    box: Box,
    settings: CommonSettings,
    *,
    skill: Skill | None = None,
    trial: int = 1,
    cancellation: Cancellation | None = None,
) -> AgentRecord:
    """Runs one trial's agent. Its own failures are in the record. Ours raise AgentInterrupted, as does a cancel."""
    prompt = fill_template(settings.prompt, task=box.statement, workdir=box.workdir)
    if skill:
        box.add_skill(skill.folder, skill.files)
        if settings.SKILL_DELIVERY == "pointer":
            prompt += f"\n\n{skill.pointer}"
    journal = Journal(settings.limits)
    trial_box = _TrialBox(**vars(box), journal=journal)
    job = Job(trial_box, prompt, skill.folder if skill else None, trial, journal)
    last_words: Future[str] = Future()
    cancellation = cancellation or Cancellation()
    stop = cancellation.stopping
    try:
        # An agent may block in code that is not ours, so it gets a thread that can be left behind.
        worker = start_thread(lambda: _work(agent, job, last_words))
        while not journal.over.wait(_POLL_SECONDS) and not stop.is_set():
            if not journal.seconds_left:
                journal.end(AgentEnding.TIMEOUT)
    finally:
        journal.end(None)
    try:
        _wind_down(worker, trial_box, stop)
        # A box that is being removed looks like a crash from within.
        if journal.ending is not AgentEnding.FINISHED:
            cancellation.raise_if_stopping()
        text = last_words.result() if last_words.done() else ""
        journal.raise_if_never_reached(text)
        journal.raise_for_outage()
        if skill and settings.SKILL_DELIVERY == "listed" and not skill.is_listed_in(journal.record("").trajectory):
            raise InfraError(f"{settings.label} did not tell its model of the skill {skill.name}: see its front matter")
    except InputError as error:
        # Made anew, so that neither its arguments nor its cause take a key to another machine.
        raise InputError(str(error)) from None
    except HarnessError as error:
        spent = _record(job, str(error), skill, settings).model_copy(update={"ending": None})
        raise AgentInterrupted(spent.text, spent) from None
    return _record(job, text, skill, settings)


@dataclass(frozen=True)
class _TrialBox(Box):
    """The box as an agent holds it: each command ends at the trial's deadline, and none starts once it is over."""

    journal: Journal = field(kw_only=True)
    busy_threads: set[int] = field(default_factory=set, kw_only=True)

    def exec(self, command: str, *, timeout: float, **options: Any) -> ExecResult:
        self.busy_threads.add(threading.get_ident())
        try:
            self.journal.check()
            left = self.journal.seconds_left
            result = super().exec(command, timeout=min(timeout, left), **options)
            if result.timed_out and left <= timeout:
                self.journal.end(AgentEnding.TIMEOUT)
            return result
        finally:
            self.busy_threads.discard(threading.get_ident())


def _wind_down(worker: threading.Thread, box: _TrialBox, stop: threading.Event) -> None:
    """Waits for the output of a command that a limit has ended, and then a moment for the agent's last words."""
    deadline = time.monotonic() + _KILL_SECONDS
    while box.busy_threads and worker.is_alive() and not stop.is_set() and time.monotonic() < deadline:
        worker.join(_POLL_SECONDS)
    worker.join(_LAST_WORDS_SECONDS)


def _record(job: Job, text: str, skill: Skill | None, settings: CommonSettings) -> AgentRecord:
    record = job.journal.record(text)
    # A model that is handed the skill makes no choice, and it is the choice that is measured.
    is_a_choice = settings.SKILL_DELIVERY != "handed"
    used = _skill_used(skill, record.trajectory, job.prompt) if skill and is_a_choice else None
    trajectory = opening_with(record.trajectory, job.prompt)
    trajectory.agent = settings.about.model_copy(update={"tool_definitions": trajectory.agent.tool_definitions})
    return record.model_copy(update={"skill_used": used, "trajectory": trajectory})


def _skill_used(skill: Skill, trajectory: Trajectory, prompt: str) -> bool | None:
    used = skill.is_loaded_in(trajectory) or skill.used_in(list(trajectory.events()), prompt)
    return None if used is False and trajectory.notes else used  # with notes, its end is missing


def _work(agent: Agent, job: Job, last_words: Future[str]) -> None:
    ending: AgentEnding | None = AgentEnding.CRASHED
    try:
        last_words.set_result(str(agent.run(job) or ""))
        ending = AgentEnding.FINISHED
    except HarnessError as error:
        last_words.set_exception(error)
        ending = None
    except (AgentFailed, TrialOver) as error:
        last_words.set_result(str(error))
    except BaseException as error:  # noqa: BLE001  A user's agent may raise anything, SystemExit included.
        job.journal.log("error", without_own_folders(traceback.format_exc()))
        last_words.set_result(without_own_folders(f"{type(error).__name__}: {error}"))
    if ending and not job.journal.seconds_left:
        ending = AgentEnding.TIMEOUT
    job.journal.end(ending)
