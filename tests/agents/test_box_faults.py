"""Whose fault it is when an agent's box fails."""

import json

import pytest

from harness.agents.box import open_box
from harness.agents.shell import BoxWrecked
from harness.errors import InfraError
from harness.grading.settings import GradingSettings
from harness.grading.verifiers.protocol import Answer
from harness.runs.settings import RunSettings
from harness.runs.store.run import load_run
from harness.runs.worker import open_worker
from harness.sandbox.settings import Limits
from harness.tasks.verification.kinds import Assertion
from tests.fault_proxy import Fault, FaultProxy
from tests.projects import outputs, with_assertions, write_set
from tests.support import harness

CARELESS = """
class Agent:
    def run(self, job):
        try:
            job.box.exec("sed -i 's/a - b/a + b/' sums.py", timeout=60)
        except Exception:
            pass
        return "Done."
"""


def test_an_agent_that_swallows_our_fault_is_not_scored_on_it(engine, sums, tmp_path):
    (tmp_path / "agent.py").write_text(CARELESS)
    write_set(tmp_path / "set.jsonl", [sums])
    config = {"eval_set_path": "set.jsonl", "trials_per_eval": 1, "agent": {"type": "python", "path": "agent.py"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with FaultProxy(engine, Fault(None, "cut", "input", rb"s/a - b/", times=100)) as proxy:
        done = harness("bench", tmp_path / "config.json", "--workspace", tmp_path / "work", env=proxy.env)
    assert proxy.fired and done.returncode == 3
    assert [row.status for row in load_run(tmp_path / "work/iteration-1").trials] == ["infra_error"]


@pytest.mark.parametrize(
    "command", ["ln -sf dash /usr/bin/bash", "rm -rf /usr/bin", "head -c 100M /dev/zero > /big; sleep 300"]
)
def test_an_agent_cannot_make_its_failure_ours(engine, sums, command):
    with (
        open_box(engine, sums.image, sums.model_copy(update={"inputs": {}}), Limits(disk_mb=32), lifetime=600) as box,
        pytest.raises(BoxWrecked),
    ):
        box.exec(command, timeout=300)
        box.exec("true", timeout=60)
        box.outputs()


def test_a_box_that_is_removed_from_outside_is_ours(engine, sums):
    with (
        open_box(engine, sums.image, sums.model_copy(update={"inputs": {}}), Limits(), lifetime=600) as box,
        pytest.raises(InfraError),
    ):
        engine.api.remove_container(box.sandbox.id, force=True)
        box.outputs()


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("true", "resolved"),
        ("kill -9 -1", "unresolved"),
        ("head -c 100M /dev/zero > /big", "unresolved"),
    ],
    ids=["harmless", "kills", "disk"],
)
def test_an_assertion_runs_the_agents_code_at_the_agents_risk(sums, code, status):
    check = Assertion(name="it", command="sh run.sh")
    task = with_assertions(sums, check)
    with open_worker(RunSettings(grading=GradingSettings(limits=Limits(disk_mb=32)))) as worker:
        graded = worker.grade(task, Answer(b"", outputs=outputs({"run.sh": code})))
    assert graded.verdict.status == status
