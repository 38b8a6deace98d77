"""The few lines that end a run. `harness report` says the rest."""

from collections import Counter

from harness.analysis.scores import ArmScores, arm_scores
from harness.analysis.wording import percent
from harness.files import printable
from harness.grading.status import Status
from harness.runs.run import Run
from harness.runs.workspace import Results

_CAUSES_SHOWN = 3


def closing_lines(run: Run) -> list[str]:
    lines = [line for scores in arm_scores(Results(run)) for line in _arm(scores)]
    if shard := run.info.shard:
        lines.append(f"This is part {shard[0]} of {shard[1]}. `harness merge` joins the parts.")
    if run.ungraded:
        again = " The same command tries them again." if run.info.kind == "eval" else ""
        lines.append(f"Incomplete: {run.ungraded} trial(s) are ungraded.{again}")
        causes = Counter(row.note for row in run.trials if not row.status.policy.graded)
        lines += [f"  {times} x {cause}" for cause, times in causes.most_common(_CAUSES_SHOWN)]
    return [printable(line) for line in lines]


def _arm(scores: ArmScores) -> list[str]:
    rows = list(scores.trials)
    resolved = [row for row in rows if row.resolved]
    statuses = Counter(row.status for row in rows)
    lines = [_headline(scores).replace("\n", " ")]
    lines += [f"  {status:<18}{statuses[status]:>6}" for status in Status if statuses[status]]
    lines += [f"  {note}" for note in (scores.at_limit, scores.grader_noise) if note]
    if suspect := sum(any(finding.serious for finding in row.findings) for row in resolved):
        lines.append(f"  {suspect} resolved trial(s) have a finding: the patch reaches for the grader")
    if unchecked := sum(any(finding.kind == "no_control" for finding in row.findings) for row in resolved):
        lines.append(f"  {unchecked} resolved trial(s) could face no control")
    if cached := sum(row.cached for row in rows):
        lines.append(f"  {cached} verdict(s) came from the cache")
    if online := sum(row.network for row in rows):
        lines.append(f"  {online} trial(s) had a network")
    return lines + [f"  warning: {warning}" for warning in scores.arm.warnings]


def _headline(scores: ArmScores) -> str:
    rate = percent(scores.low)
    if scores.ungraded:
        rate = f"between {rate} and {percent(scores.high)}"
    elif not scores.arm.gold:
        low, high = scores.interval
        rate += f", 95% interval {percent(low)} to {percent(high)}"
    if scores.weighted:
        rate = f"weighted pass rate {rate}"
    label = "; a check of the environment, not a score" if scores.arm.gold else ""
    return f"{scores.arm.name}: {scores.resolved} of {scores.requested} resolved ({rate}){label}"
