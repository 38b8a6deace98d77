"""The trials on which the strict rule and the leaderboard's differ, as a table and as lines."""

from harness.analysis.rules import BothRules
from harness.reports.blocks import Block, Heading, Table

TITLE = "Where the rules differ"
HEADER = ("Task", "Strict", "Leaderboard", "Cause")
TERMINAL_ROWS = 20


def differing_rows(rules: BothRules) -> list[list[str]]:
    words = {True: "resolved", False: "not resolved", None: "ungraded"}
    rows = []
    for trial in rules.differing:
        name = trial.instance_id if rules.trials == rules.tasks else f"{trial.instance_id} trial {trial.trial}"
        rows.append([name, trial.status, words[trial.leaderboard_resolved], trial.cause])
    return rows


def differing_blocks(rules: BothRules | None, before_arm: str = "") -> list[Block]:
    if not (rules and rules.differing):
        return []
    table = Table(HEADER, differing_rows(rules), terminal_rows=TERMINAL_ROWS)
    return [Heading(f"{TITLE}: {before_arm}{rules.arm}", 3), table]


def differing_lines(rules: BothRules) -> list[str]:
    return [
        f"{task}: {own}, and {official} by the leaderboard's rule: {cause}"
        for task, own, official, cause in differing_rows(rules)
    ]
