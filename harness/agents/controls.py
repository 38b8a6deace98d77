"""Agents that check the pipeline: one must resolve every task, and the other none."""

from dataclasses import dataclass

from harness.agents.protocol import Job
from harness.errors import InfraError

_APPLY_SECONDS = 300
_APPLY = """file=$(mktemp) && cat > "$file" || exit
git apply --whitespace=nowarn "$file" || patch --batch --forward --fuzz=5 -p1 --no-backup-if-mismatch -i "$file"
"""


@dataclass(frozen=True)
class GoldAgent:
    patch: bytes

    def run(self, job: Job, /) -> str:
        apply_patch(job, self.patch)
        return "Applied the gold patch."


class IdleAgent:
    def run(self, job: Job, /) -> str:
        return "Did nothing."


def apply_patch(job: Job, patch: bytes) -> None:
    """The patch is ours, so its failure is never an agent's."""
    job.journal.log("action", "git apply")
    result = job.box.exec(_APPLY, timeout=_APPLY_SECONDS, stdin=patch.removesuffix(b"\n") + b"\n")
    job.journal.log("output", result.text)
    job.journal.check()
    if not result.ok:
        raise InfraError(f"the task's own patch does not apply in the box: {result.text[-500:]}")
