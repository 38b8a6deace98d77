"""A user's own agent."""

import re

import pytest

from harness.agents.adapters.registry import make_agent
from harness.agents.record import AgentEnding, AgentInterrupted
from harness.errors import InputError
from harness.tasks.formats.demo import load_demo
from tests.agents.working import settings
from tests.support import ROOT


def test_the_manuals_agent_runs(desk, tmp_path):
    source = re.search(r"```python\n(# my_agent.py.*?)```", (ROOT / "docs/agents.md").read_text(), re.DOTALL)[1]
    (tmp_path / "my_agent.py").write_text(source, encoding="utf-8-sig", newline="\r\n")
    fields = {"type": "python", "path": "my_agent.py", "options": {"command": "echo hello | tee new.txt"}}
    record = desk.run(fields | {"folder": tmp_path})
    assert (record.ending, record.text, record.steps, record.tokens) == (AgentEnding.FINISHED, "hello\n", 1, 0)
    assert b"+hello" in desk.box.patch()


@pytest.mark.parametrize(
    ("source", "message"),
    [("def (", "SyntaxError"), ("", "no attribute 'Agent'"), ("class Agent: ...", "needs a method run")],
)
def test_a_file_with_no_agent_is_bad_input(tmp_path, source, message):
    (tmp_path / "own.py").write_text(source)
    with pytest.raises(InputError, match=message):
        make_agent(settings(tmp_path, type="python", path="own.py"), load_demo().tasks[0])


@pytest.mark.parametrize(
    ("model", "body", "ending"),
    [
        ("m", "return 'No key found.'", None),
        ("m", "job.journal.step(); raise OSError('No key found.')", None),
        ("m", "job.journal.step(); job.journal.charge(None)", AgentEnding.FINISHED),
        ("m", "job.journal.log('model', 'Hello.'); raise ValueError", AgentEnding.CRASHED),
        (None, "raise OSError('No key found.')", AgentEnding.CRASHED),
    ],
)
def test_an_own_agent_that_names_a_model_must_show_an_answer_of_it(desk, tmp_path, model, body, ending):
    (tmp_path / "own.py").write_text(f"class Agent:\n    def run(self, job):\n        {body}\n")
    fields = {"type": "python", "path": "own.py", "model": model, "folder": tmp_path}
    if ending:
        assert desk.run(fields).ending == ending
    else:
        with pytest.raises(AgentInterrupted, match=r"never reached its model m;.*No key found.*journal\.charge"):
            desk.run(fields)
