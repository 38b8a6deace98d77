"""What the tests of agents share."""

from contextlib import contextmanager

from pydantic import TypeAdapter

from harness.agents.adapters.registry import make_agent
from harness.agents.box import open_box
from harness.agents.run import run_agent
from harness.agents.settings import AgentSettings
from harness.agents.skill import load_skill
from harness.sandbox.settings import Limits

ADVICE = "Run the failing example first, and only then change the code."


def settings(folder="", **fields):
    return TypeAdapter(AgentSettings).validate_python(fields, context={"folder": folder})


def make_skill(parent):
    (parent / "careful").mkdir()
    (parent / "careful/SKILL.md").write_text(f"---\nname: careful\ndescription: For fixing bugs.\n---\n{ADVICE}\n")
    return load_skill(parent / "careful")


class Desk:
    """One box for many trials, since a box takes seconds to prepare."""

    def __init__(self, box, task):
        self.box, self.task = box, task

    def run(self, fields, **options):
        assert self.box.exec("git checkout -q . && git clean -fdq; rm -rf /opt/harness/skills", timeout=60).ok
        chosen = settings(**fields)
        return run_agent(make_agent(chosen, self.task), self.box, chosen.limits, **options)


@contextmanager
def open_desk(engine, task):
    with open_box(engine, task.image, task, Limits(), lifetime=900) as box:
        yield Desk(box, task)


def texts(record, kind):
    return [event.text for event in record.trajectory if event.kind == kind]
