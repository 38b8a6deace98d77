"""Lays out an eval's workspace in a sandbox: its inputs, and then what an agent made of them."""

from shlex import quote

from harness.errors import InfraError
from harness.grading.phases.shell import null_list
from harness.grading.verifiers.protocol import Answer
from harness.sandbox.protocol import Sandbox
from harness.tar import pack
from harness.tasks.task import Task
from harness.tasks.verification.outputs import Outputs

RESPONSE = "/opt/harness/response.txt"
# The inputs are as old in every box, and older than what the agent wrote, so `make` sees there what the agent saw.
_INPUTS_DATE = 1_577_836_800


def place_inputs(box: Sandbox, task: Task, seconds: float) -> None:
    _run(box, task, "copy the input files", "tar -xf -", pack(task.inputs or {}, mtime=_INPUTS_DATE), seconds)
    if task.empty_folders:
        _run(box, task, "make the input folders", "xargs -0 mkdir -p", null_list(task.empty_folders), seconds)


def place_answer(box: Sandbox, task: Task, answer: Answer, seconds: float) -> None:
    box.put({RESPONSE: answer.response.encode(errors="backslashreplace")})
    if answer.outputs:
        place_outputs(box, task, answer.outputs, seconds)


def place_outputs(box: Sandbox, task: Task, outputs: Outputs, seconds: float) -> None:
    if outputs.removed:
        _run(box, task, "remove what the agent removed", "xargs -0 rm -rf --", null_list(outputs.removed), seconds)
    if outputs.entries:
        _run(box, task, "put the agent's files in place", "tar -xpf - --numeric-owner", outputs.archive(), seconds)


def _run(box: Sandbox, task: Task, doing: str, script: str, stdin: bytes, seconds: float) -> None:
    workdir = quote(task.workdir)
    result = box.exec(f"mkdir -p {workdir} && cd {workdir} && {script}", timeout=seconds, stdin=stdin)
    if not result.ok:
        box.require_resources()
        raise InfraError(f"could not {doing}: {result.text[-300:]}")
