"""The few lines that end a run. `harness report` says the rest."""

from collections import Counter

from harness.analysis.rules import LIVE, BothRules, both_rules
from harness.analysis.samples import attempts_of, choice_of, pass_at_ks
from harness.analysis.scores import ArmScores, arm_scores
from harness.analysis.silent_repos import silent_repo_warning, silent_repos
from harness.analysis.skills import judge_totals
from harness.analysis.wording import GOLD, percent
from harness.files import printable
from harness.grading.status import Status
from harness.reports.blocks import one_line
from harness.reports.rules import TERMINAL_ROWS, differing_lines
from harness.runs.store.run import Run

_CAUSES_SHOWN = 3
_LINE = 500


def closing_lines(run: Run) -> list[str]:
    arms = arm_scores(run)
    lines = [line for scores in arms for line in (*_arm(scores), *_samples(scores, arms))]
    if shard := run.info.shard:
        lines.append(f"This is part {shard[0]} of {shard[1]}. `harness merge` joins the parts.")
    if run.info.rule.live:
        lines.append(LIVE)
    if run.ungraded:
        again = " The same command tries them again." if _another_try_may_help(run) else ""
        lines.append(f"Incomplete: {run.ungraded} trial(s) are ungraded.{again}")
        causes = Counter(row.note for row in run.trials if not row.status.policy.graded)
        lines += _first_causes([f"  {times} x {cause}" for cause, times in causes.most_common()])
    return [printable(line) for line in lines]


def _another_try_may_help(run: Run) -> bool:
    """A row with no key had no patch to grade, as when its prediction names an outage."""
    has_gaps = len(run.trials) < run.planned or any(row.status.policy.retried and row.key for row in run.trials)
    return run.info.kind == "eval" and has_gaps


def _first_causes(lines: list[str]) -> list[str]:
    rest = len(lines) - _CAUSES_SHOWN
    return lines if rest <= 0 else [*lines[:_CAUSES_SHOWN], f"  and {rest:,} more cause(s), in trials.jsonl"]


def _arm(scores: ArmScores) -> list[str]:
    rows = list(scores.trials)
    statuses = Counter(row.status for row in rows)
    lines = [_headline(scores).replace("\n", " ")]
    rules = both_rules(scores)
    for status in (status for status in Status if statuses[status]):
        lines.append(f"  {status:<18}{statuses[status]:>6}")
        if rules and status is Status.RESOLVED:
            lines.append(f"    {'of which proved':<16}{rules.proved:>6}")
    if rules:
        lines += _proof_and_leaderboard(rules)
    lines += [f"  {note}" for note in (scores.at_limit, scores.grader_noise) if note]
    lines += [f"  {one_line(str(judge), _LINE)}" for judge in judge_totals(rows)]
    if suspect := sum(any(finding.serious for finding in row.findings) for row in rows if row.resolved):
        lines.append(f"  {suspect} resolved trial(s) have a finding: the patch reaches for the grader")
    cached = sum(row.cached for row in rows)
    if cached and scores.info.kind != "regrade":
        lines.append(f"  {cached} verdict(s) came from the cache")
    if twins := sum(bool(row.same_as) for row in rows):
        lines.append(f"  {twins} trial(s) had the patch of another, which was graded once")
    if online := sum(row.network for row in rows):
        lines.append(f"  {online} trial(s) had a network")
    if reached := {host for row in rows for host in row.reached}:
        lines.append(f"    they reached: {one_line('; '.join(sorted(reached)), _LINE)}")
    if refused := {host for row in rows for host in row.refused}:
        lines.append(f"    they were refused: {one_line('; '.join(sorted(refused)), _LINE)}")
    warnings = [*scores.arm.warnings, *(silent_repo_warning(*found) for found in silent_repos(scores).items())]
    return lines + [f"  warning: {warning}" for warning in warnings]


def _samples(scores: ArmScores, arms: list[ArmScores]) -> list[str]:
    if choice := choice_of(scores, arms):
        others = f"a random choice scores {percent(choice.random.value)}, and the best {percent(choice.best.value)}"
        return [f"  chosen among {choice.samples} samples, where {others}"]
    attempts = attempts_of(scores)
    if attempts == 1 or scores.info.kind == "bench" or scores.ungraded:
        return []
    (found,) = pass_at_ks(scores, [attempts])
    low, high = found.interval or (0, 1)
    return [f"  pass@{attempts}: {percent(found.pass_at_k)}, 95% interval {percent(low)} to {percent(high)}"]


def _proof_and_leaderboard(rules: BothRules) -> list[str]:
    causes = rules.no_proof.items()
    lines = _first_causes([f"  {times} not proved: {one_line(cause, _LINE)}" for cause, times in causes])
    if rules.differing:
        lines.append(f"  by the leaderboard's rule: {rules.disagreement}")
        lines += [f"    {one_line(line, _LINE)}" for line in differing_lines(rules)[:TERMINAL_ROWS]]
    if len(rules.differing) > TERMINAL_ROWS:
        lines.append(f"    and {len(rules.differing) - TERMINAL_ROWS:,} more, in trials.jsonl")
    return lines


def _headline(scores: ArmScores) -> str:
    rate = percent(scores.low)
    if scores.ungraded:
        rate = f"between {rate} and {percent(scores.high)}"
    elif not scores.arm.gold:
        low, high = scores.interval
        rate += f", 95% interval {percent(low)} to {percent(high)}"
    if scores.info.rule.counts_partial_credit:
        rate = f"weighted pass rate {rate}" if scores.info.rule.is_for_evals else f"mean reward {rate}"
    label = f"; {GOLD}" if scores.arm.gold else ""
    return f"{scores.arm.name}: {scores.resolved} of {scores.requested} resolved ({rate}){label}"
