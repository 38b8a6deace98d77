"""What stands in for an agent on a machine: the task's own solution, or a patch."""

from dataclasses import replace

from harness.errors import InfraError
from harness.grading.machine.machine import OWN_SECONDS, BrokenMachine, Machine
from harness.sandbox.kill import kill_by_pid_file
from harness.sandbox.protocol import ExecResult
from harness.tasks.verification.reward import ByReward, Phase

_LOG, _PID_FILE = "/logs/agent/oracle.txt", "/opt/harness/solution.pid"
_READ_LOG = f"tail -c 100000 {_LOG}"
_SOLVE = f"""(echo $BASHPID > {_PID_FILE}; exec /solution/solve.sh) > {_LOG} 2>&1; status=$?
{_READ_LOG}; exit $status"""
_NO_TOOL = 127
# The patch may have replaced `rm`, whose status must not pass for one of ours.
_APPLY = f"""command -v git > /dev/null || command -v patch > /dev/null || exit {_NO_TOOL}
file=$(mktemp) && cat > "$file" || exit {_NO_TOOL}
git apply --whitespace=nowarn "$file" || patch --batch --forward --fuzz=5 -p1 --no-backup-if-mismatch -r - -i "$file" ||
  exit 1
rm -f "$file"; exit 0"""


def run_solution(machine: Machine, task: ByReward, seconds: float) -> ExecResult:
    """As the agent's user. Like an agent, it is killed at its limit, and its exit status decides nothing."""
    if not task.solution:
        raise BrokenMachine("the task has no solution/solve.sh")
    placed = machine.place("/solution", task.solution.files(), after="chmod +x /solution/solve.sh")
    if not placed.ok:
        raise InfraError(f"could not copy the solution in: {placed.text[-300:]}")
    phase = Phase(user=task.agent.user, env={"DEBIAN_FRONTEND": "noninteractive", **task.solution_env})
    result = machine.run(_SOLVE, phase, seconds=seconds)
    if not result.timed_out:
        return result
    machine.box.signal(kill_by_pid_file(_PID_FILE, keep_services=True), user=machine.user_of(phase))
    return replace(result, output=machine.box.exec(_READ_LOG, timeout=OWN_SECONDS).output)


def apply_patch(machine: Machine, task: ByReward, patch: bytes) -> ExecResult:
    """In the working folder, as the agent's user."""
    applied = machine.run(_APPLY, task.agent, seconds=OWN_SECONDS, stdin=patch.removesuffix(b"\n") + b"\n")
    if not applied.ok:
        machine.box.require_resources()
    if applied.exit_code == _NO_TOOL or not applied.began:
        raise BrokenMachine("its image has neither git nor patch, so no patch can be applied in it")
    return applied
