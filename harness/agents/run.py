"""Runs an agent in a box, within its limits."""

import threading
import traceback
from concurrent.futures import Future

from harness.agents.box import Box
from harness.agents.journal import Journal, TrialOver
from harness.agents.protocol import Agent, AgentFailed, Job
from harness.agents.record import AgentInterrupted, AgentLimits, AgentRecord, Ending
from harness.agents.skill import Skill
from harness.errors import HarnessError, InfraError, InputError
from harness.sandbox.archive import pack

SPARE_SECONDS = 900
"""A box must live this much longer than the agent's limit: for copying files in, and for taking the patch."""
_POLL_SECONDS = 0.1
_LAST_WORDS_SECONDS = 2


def run_agent(
    agent: Agent,
    box: Box,
    limits: AgentLimits,
    *,
    skill: Skill | None = None,
    trial: int = 1,
    stop: threading.Event | None = None,
) -> AgentRecord:
    """The agent's own failures are in the record. Ours raise AgentInterrupted, as does setting `stop`."""
    prompt = box.statement
    if skill:
        files = pack({f"{skill.folder}/{path}": file for path, file in skill.files.items()})
        if not (copied := box.sandbox.exec("tar -xmf - -C /", timeout=SPARE_SECONDS / 3, stdin=files)).ok:
            raise InfraError(f"could not copy the skill into the box: {copied.text[-500:]}")
        prompt += f"\n\n{skill.pointer}"
    journal = Journal(limits)
    job = Job(box, prompt, skill.folder if skill else None, trial, journal)
    last_words: Future[str] = Future()
    # An agent may block in code that is not ours, so it gets a thread that can be left behind.
    worker = threading.Thread(target=_work, args=(agent, job, last_words), daemon=True)
    stop = stop or threading.Event()
    try:
        worker.start()
        while not journal.over.wait(_POLL_SECONDS) and not stop.is_set():
            if not journal.seconds_left:
                journal.end(Ending.TIMEOUT)
    finally:
        journal.end(None)
    try:
        # A box that is being removed looks like a crash from within.
        if stop.is_set() and journal.ending is not Ending.FINISHED:
            raise InfraError("the run is stopping")
        worker.join(_LAST_WORDS_SECONDS)
        text = last_words.result() if last_words.done() else ""
        journal.raise_for_outage()
    except InputError as error:
        raise InputError(journal.redact(str(error))) from None
    except HarnessError as error:
        spent = journal.record(str(error)).model_copy(update={"ending": None})
        raise AgentInterrupted(spent.text, spent) from None
    record = journal.record(text)
    return record.model_copy(update={"skill_used": skill.used_in(record.trajectory) if skill else None})


def _work(agent: Agent, job: Job, last_words: Future[str]) -> None:
    ending: Ending | None = Ending.CRASHED
    try:
        last_words.set_result(str(agent.run(job) or ""))
        ending = Ending.FINISHED
    except HarnessError as error:
        last_words.set_exception(error)
        ending = None
    except (AgentFailed, TrialOver) as error:
        last_words.set_result(str(error))
    except BaseException as error:  # noqa: BLE001  A user's agent may raise anything, SystemExit included.
        job.journal.log("error", traceback.format_exc())
        last_words.set_result(f"{type(error).__name__}: {error}")
    job.journal.end(Ending.TIMEOUT if ending and not job.journal.seconds_left else ending)
