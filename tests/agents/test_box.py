from dataclasses import replace

import pytest

from harness.agents.box import open_box
from harness.errors import InfraError
from harness.sandbox.settings import Limits
from harness.tasks.patch import touched_paths


@pytest.fixture(scope="module")
def box(engine, demo):
    task = demo.tasks[0]
    script = task.eval_script.replace("cd /testbed\n", "cd /testbed\nexport FLAVOUR=plain\n", 1)
    task = task.model_copy(update={"eval_script": script})
    with open_box(engine, task.image, task, Limits(output_mb=1), lifetime=600) as opened:
        yield opened


def test_each_command_starts_in_the_tasks_folder_and_environment(box):
    assert box.exec("cd /; FLAVOUR=x; exit 3", timeout=60).exit_code == 3
    assert box.exec("echo $PWD $FLAVOUR; [ ! -p /dev/stdin ] && cat", timeout=60).text == "/testbed plain\n"
    result = box.exec('echo "$FLAVOUR"; cat', timeout=60, env={"FLAVOUR": "'$(x)"}, stdin=b"\0\xff")
    assert result.output == b"'$(x)\n\0\xff"


def test_odd_commands_are_results(box):
    assert box.exec(f"wc -c <<< {'é' * 100_000}", timeout=60).text == "200001\n"
    assert box.exec("echo 'open", timeout=60).exit_code == 2
    assert box.exec("echo \0", timeout=60).exit_code == 126
    flood = box.exec("seq 500000", timeout=60)
    assert flood.truncated and len(flood.output) < 2**20 + 100 and flood.output.endswith(b"\n500000\n")


def test_a_timeout_kills_the_command_and_its_children_but_no_others(box):
    box.exec("sleep 500 &> /dev/null &", timeout=60)
    result = box.exec("setsid sleep 501 & env -i sleep 502 & trap '' TERM; echo started; sleep 503", timeout=3)
    assert result.timed_out and result.text == "started\n"
    running = box.exec("cat /proc/[0-9]*/cmdline | tr '\\0' ' '", timeout=60).text
    assert [number for number in range(500, 504) if f"sleep {number}" in running] == [500]


def test_the_gold_patch_comes_back_after_the_tests_have_run(box, demo):
    task = demo.tasks[0]
    assert (box.statement, box.risks) == (task.problem_statement, [])
    assert task.fail_to_pass[0] not in repr(vars(box))
    assert box.exec("git apply && pytest -q", timeout=120, stdin=task.gold).ok
    assert touched_paths(box.patch()) == sorted(touched_paths(task.gold))


def test_a_box_that_cannot_be_closed_is_refused(engine, demo):
    task = demo.tasks[0]
    with engine.start(task.image, Limits(), lifetime=60) as sandbox:
        applied = sandbox.exec("cd /testbed; git diff HEAD~1 HEAD; git show " + task.base_commit, timeout=60).text
    task = task.model_copy(update={"patch": applied})
    with pytest.raises(InfraError, match="cannot be closed"), open_box(engine, task.image, task, Limits(), lifetime=60):
        pass


def test_a_real_project_keeps_its_environment_and_its_tests(engine, replica):
    task = next(task for task in replica.values() if "flask" in task.repo)
    with open_box(engine, task.image, task, Limits(), lifetime=600) as box:
        assert not box.exec("git rev-parse upstream", timeout=60).ok
        result = box.exec("git log -1 && which python && pytest -q tests/test_config.py", timeout=300)
        assert result.ok and "/envs/testbed/bin/python" in result.text, result.text
        assert box.patch() == b""


def test_a_box_that_is_graded_itself_keeps_its_services_at_a_timeout(box):
    machine = replace(box, _before=None)
    assert machine.exec("sleep 600 &> /dev/null & setsid sleep 601 & sleep 602", timeout=3).timed_out
    running = box.exec("cat /proc/[0-9]*/cmdline | tr '\\0' ' '", timeout=60).text
    assert [number for number in range(600, 603) if f"sleep {number}" in running] == [600]
