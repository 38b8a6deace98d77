import json

import pytest

from harness.runs.store.run import load_run
from tests.model_server import KEY, OFFLINE
from tests.projects import copies, write_set
from tests.support import harness

AGENT = """
class Agent:
    def run(self, job):
        job.journal.step()
        job.journal.charge(tokens=100, cost=1.0)
        with open({calls!r}, "a") as calls:
            print(job.prompt.split()[0], job.trial, bool(job.skill), file=calls)
        {extra}
        if {fixes}:
            job.box.exec("sed -i 's/a - b/a + b/' sums.py", timeout=60)
        return "Done."
"""


class Nightly:
    """A folder with a config, a set, a skill, and an agent that notes each call."""

    def __init__(self, folder, task):
        self.folder, self.task = folder, task
        self.env = OFFLINE | {"SCRIPTED": KEY, "MSWEA_GLOBAL_CONFIG_DIR": str(folder / "mini")}
        self.line = "bench", folder / "config.json", "--workspace", folder / "workspace"
        (folder / "skill").mkdir()
        (folder / "skill/SKILL.md").write_text("---\ndescription: For sums\n---\nAdding is done with a plus sign.\n")
        self.agent()

    def agent(self, fixes="True", extra=""):
        (self.folder / "agent.py").write_text(AGENT.format(calls=str(self.folder / "calls"), fixes=fixes, extra=extra))

    def configure(self, tasks=2, **fields):
        named = [
            t.model_copy(update={"problem_statement": f"{t.instance_id} is wrong"}) for t in copies(self.task, tasks)
        ]
        write_set(self.folder / "set.jsonl", named)
        usual = {"eval_set_path": "set.jsonl", "trials_per_eval": 1, "agent": {"type": "python", "path": "agent.py"}}
        (self.folder / "config.json").write_text(json.dumps(usual | fields))

    def run(self, *flags, status=0):
        done = harness(*self.line, *flags, env=self.env)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def iteration(self, number):
        return self.folder / f"workspace/iteration-{number}"

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        return self.folder / name

    @property
    def nights(self):
        return len(list(self.folder.glob("workspace/iteration-*")))

    def rows(self, number):
        return load_run(self.iteration(number)).trials

    def read(self, number, name):
        return json.loads((self.iteration(number) / name).read_text())

    @property
    def calls(self):
        return (self.folder / "calls").read_text().splitlines() if (self.folder / "calls").exists() else []


@pytest.fixture
def nightly(sums, tmp_path):
    return Nightly(tmp_path, sums)
