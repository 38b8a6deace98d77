"""Runs a task's test.sh, and reads the reward that it wrote."""

import json
import math
from dataclasses import dataclass, field

from harness.grading.machine.machine import OWN_SECONDS, Machine, limits_with
from harness.sandbox.protocol import ExecResult
from harness.sandbox.settings import Limits
from harness.tasks.verification.reward import ByReward, credit_of

MAX_REWARDS, _MAX_REWARD_BYTES = 1000, 2**16
_FOLDER = "/logs/verifier"
_LOG, _FILES = f"{_FOLDER}/test-stdout.txt", f"{_FOLDER}/reward.json {_FOLDER}/reward.txt"
_FRESH_FOLDER = (
    f"{{ [ ! -L {_FOLDER} ] || rm {_FOLDER}; }} && mkdir -p {_FOLDER} && chmod 777 {_FOLDER} && rm -rf {_FILES} {_LOG}"
)
# The reward is read by the shell that ran the tests, so that nothing else has time to change it.
_RUN_TESTS = f"""(/tests/test.sh) > {_LOG} 2>&1; status=$?
for file in {_FILES}; do
  [ ! -f $file ] || {{ echo "${{file##*/}}"; head -c {_MAX_REWARD_BYTES + 1} < $file; break; }}
done; exit $status"""
# The container goes, so the text that the verifier wrote beside its reward, such as each test's result, joins the log.
_READ_LOGS = f"""exec 2> /dev/null; [ -f {_LOG} ] && cat {_LOG}
find {_FOLDER} -type f -size -1024k ! -path {_LOG} ! -name reward.txt ! -name reward.json | sort | head -n 100 |
  while read -r file; do ! grep -qI . "$file" || {{ printf '\\n%s:\\n' "$file"; cat "$file"; }}; done"""
# With the tests over, nothing has cause to write a reward. A process that does was waiting to.
_CHECK_FOR_FORGER = f"""rm -f {_FILES}; echo 0 > {_FOLDER}/reward.txt; sleep 0.3
[ ! -e {_FOLDER}/reward.json ] && read -r reward < {_FOLDER}/reward.txt && [ "$reward" = 0 ] || echo forged"""


@dataclass(frozen=True)
class Tested:
    """What a run of test.sh gave."""

    rewards: dict[str, float] = field(default_factory=dict)
    problem: str = ""
    """Why there are none."""
    log: bytes = b""
    exit_code: int | None = None
    timed_out: bool = False
    is_forged: bool = False

    @property
    def credit(self) -> float:
        return credit_of(self.rewards) if self.rewards else 0.0


def verifier_seconds(task: ByReward, limits: Limits) -> float:
    return limits_with(limits, test_seconds=task.verifier.seconds).test_seconds


def place_tests(machine: Machine, task: ByReward) -> ExecResult:
    """Also removes any reward, and a /tests that the agent made, whose files a test runner might pick up."""
    has_its_own = task.separate is not None and task.separate.holds_the_tests
    files = task.tests.files() if task.tests and not has_its_own else {}
    before = _FRESH_FOLDER if machine.had_tests else f"{_FRESH_FOLDER} && rm -rf /tests"
    return machine.place("/tests", files, before=before, after="chmod +x /tests/test.sh")


def run_tests(machine: Machine, task: ByReward, *, after_an_agent: bool) -> Tested:
    placed = place_tests(machine, task)
    if not placed.ok:
        return Tested(problem=f"the tests could not be copied in: {placed.text[-300:].strip()}")
    machine.connect(task.verifier.hosts)
    seconds = verifier_seconds(task, machine.settings.limits)
    result = machine.run(_RUN_TESTS, task.verifier, seconds=seconds, merge=False)
    log = result.errors + machine.box.exec(_READ_LOGS, timeout=OWN_SECONDS).output
    if result.timed_out:
        return Tested(problem=f"the verifier did not end within {seconds:g} s", log=log, timed_out=True)
    name, _, content = result.output.partition(b"\n")
    try:
        rewards = parse_reward(name.decode(errors="replace"), content)
    except ValueError as error:
        return Tested(problem=str(error), log=log, exit_code=result.exit_code)
    is_in_doubt = after_an_agent and credit_of(rewards) > 0
    is_forged = is_in_doubt and "forged" in machine.box.exec(_CHECK_FOR_FORGER, timeout=OWN_SECONDS).text
    return Tested(rewards, log=log, exit_code=result.exit_code, is_forged=is_forged)


def parse_reward(name: str, content: bytes) -> dict[str, float]:
    """The rewards in reward.json or reward.txt. Raises ValueError."""
    if name not in ("reward.json", "reward.txt"):
        raise ValueError("the verifier wrote no reward file")
    try:
        found = json.loads(content) if name == "reward.json" else {"reward": float(content)}
        is_whole = isinstance(found, dict) and 0 < len(found) <= MAX_REWARDS and len(content) <= _MAX_REWARD_BYTES
        if is_whole and all(isinstance(value, int | float) and math.isfinite(value) for value in found.values()):
            return {key.encode(errors="replace").decode(): float(value) for key, value in found.items()}
    except (ValueError, OverflowError, RecursionError):
        pass
    shape = "names with finite numbers" if name == "reward.json" else "one finite number"
    raise ValueError(f"{name} does not hold {shape}: {content[:80].decode(errors='replace')!r}")
