"""The few lines that end a run. `harness report` says the rest."""

from collections import Counter

from harness.files import printable
from harness.grading.status import Status
from harness.runs.records import Arm, Trial
from harness.runs.run import Run
from harness.stats.rates import rate_interval

_CAUSES_SHOWN = 3


def closing_lines(run: Run) -> list[str]:
    by_arm: dict[str, list[Trial]] = {arm.name: [] for arm in run.info.arms}
    for row in run.trials:
        by_arm[row.arm].append(row)
    lines = [line for arm in run.info.arms for line in _arm(arm, by_arm[arm.name], len(run.info.set.tasks))]
    if shard := run.info.shard:
        lines.append(f"This is part {shard[0]} of {shard[1]}. `harness merge` joins the parts.")
    if run.ungraded:
        lines.append(f"Incomplete: {run.ungraded} trial(s) are ungraded. The same command grades them again.")
        causes = Counter(row.note for row in run.trials if not row.status.policy.graded)
        lines += [f"  {times} x {cause}" for cause, times in causes.most_common(_CAUSES_SHOWN)]
    return [printable(line) for line in lines]


def _arm(arm: Arm, rows: list[Trial], tasks: int) -> list[str]:
    planned, resolved = tasks * arm.trials, [row for row in rows if row.resolved]
    unknown = planned - sum(row.status.policy.graded for row in rows)
    rate = f"{len(resolved) / planned:.1%}"
    if unknown:
        rate = f"between {rate} and {(len(resolved) + unknown) / planned:.1%}"
    elif not arm.gold:
        passes = list(Counter(row.instance_id for row in resolved).values())
        interval = rate_interval(passes + [0] * (tasks - len(passes)), [arm.trials] * tasks)
        rate += f", 95% interval {interval.low:.1%} to {interval.high:.1%}"
    label = "; a check of the environment, not a score" if arm.gold else ""
    statuses = Counter(row.status for row in rows)
    lines = [f"{arm.name}: {len(resolved)} of {planned} resolved ({rate}){label}".replace("\n", " ")]
    lines += [f"  {status:<18}{statuses[status]:>6}" for status in Status if statuses[status]]
    if suspect := sum(any(finding.serious for finding in row.findings) for row in resolved):
        lines.append(f"  {suspect} resolved trial(s) have a finding: the patch reaches for the grader")
    if unchecked := sum(any(finding.kind == "no_control" for finding in row.findings) for row in resolved):
        lines.append(f"  {unchecked} resolved trial(s) could face no control")
    if cached := sum(row.cached for row in rows):
        lines.append(f"  {cached} verdict(s) came from the cache")
    if online := sum(row.network for row in rows):
        lines.append(f"  {online} trial(s) had a network")
    return lines + [f"  warning: {warning}" for warning in arm.warnings]
