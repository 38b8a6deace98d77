"""A comparison as `harness compare` prints it, with whether our grading reproduces a published score."""

from collections.abc import Sequence
from typing import Any

from harness.analysis.checks import CheckOutcome, regression_check
from harness.analysis.comparison import Comparison, TaskChange
from harness.analysis.reproduction import Reproduction, reproduction_of
from harness.analysis.rules import both_rules
from harness.analysis.scores import ArmScores, TaskScore
from harness.analysis.wording import GOLD_NOTE, count, percent, points, rate_range
from harness.reports.blocks import Block, Bullets, Heading, Table, shortened
from harness.reports.rules import differing_blocks

_TOO_LITTLE = "Too little evidence to judge"
_REPRODUCED = {
    True: "is reproduced",
    False: "is not reproduced",
    None: "cannot be checked until all of its tasks are graded",
}


def comparison_json(comparison: Comparison, *, same_system: bool = False) -> dict[str, Any]:
    found = reproduction_of(comparison)
    added = {"same_system": same_system or comparison.is_one_system, "reproduction": found.as_json() if found else None}
    return comparison.as_json() | added


def comparison_blocks(comparison: Comparison, most: int | None = None, *, same_system: bool = False) -> list[Block]:
    """The comparison for people. `most` caps the rows of each list of tasks.

    With `same_system` the sides are one system, whatever their names.
    """
    same_system = same_system or comparison.is_one_system
    old, new, difference = comparison.old, comparison.new, comparison.difference
    old_tasks, new_tasks = zip(*comparison.tasks.values(), strict=True)
    sides = [("old", *_side(comparison, old, old_tasks)), ("new", *_side(comparison, [new], new_tasks))]
    worse, better = ("Worse", "Better") if same_system else ("Lower", "Higher")
    figures = [
        f"Difference: {points(difference.change)} points "
        f"(95% interval on tasks like these: {points(difference.low)} to {points(difference.high)}).",
        f"{worse} on this suite: p = {comparison.p_value:.3g} (exact test, one-sided).",
        f"{better} on tasks like these: p = {comparison.p_better:.3g} (sign-flip test, one-sided).",
        comparison.detectable_line,
    ]
    if not same_system:
        either_way = min(1.0, 2 * min(comparison.p_value, comparison.p_rise))
        figures.insert(3, f"Different either way, as `rank` asks: p = {either_way:.3g} (two-sided).")
    verdict = _verdict(comparison) if same_system else _standing(comparison)
    if comparison.ungraded:
        verdict = f"Incomplete. {verdict}"
    words = {True: "differs", False: "same", None: "unknown"}
    parts = [(part.name.replace("_", " "), words[part.differs], part.detail) for part in comparison.parts]
    blocks: list[Block] = [
        Heading(f"{verdict} on {new.info.set.name}, {count(len(comparison.ids), 'task')}"),
        Table(("", "Run", "Arm", "Attempts", "Rate"), sides),
        Bullets([*(figures if comparison.paired else []), *_cautions(comparison)]),
        Table(("Part", "Old and new", ""), parts),
    ]
    reproduced = reproduction_of(comparison)
    if reproduced and same_system:
        blocks += _reproduction_blocks(reproduced, comparison, most)
    elif reproduced:
        blocks.append("If both hold one system's predictions, add --same-system to check the imported verdicts.")
    blocks += _changes("Lost", comparison.lost, new, most) + _changes("Gained", comparison.gained, new, most)
    for side in (new, *old):
        blocks += differing_blocks(both_rules(side), f"{side.run.shown}, ")
    return blocks


def _verdict(comparison: Comparison) -> str:
    """The headline, as the gate would judge it."""
    words = {CheckOutcome.MET: "No regression found", CheckOutcome.MISSED: "Regression"}
    return words.get(regression_check(comparison).outcome, _TOO_LITTLE)


def _standing(comparison: Comparison) -> str:
    """The headline for different systems. It rests on the same test."""
    old, new = " and ".join(dict.fromkeys(side.arm.name for side in comparison.old)), comparison.new.arm.name
    if old == new:
        old, new = comparison.old[0].run.shown, comparison.new.run.shown
    outcome = regression_check(comparison).outcome
    if outcome is CheckOutcome.MISSED:
        return f"{new} is lower than {old}"
    if outcome is not CheckOutcome.MET:
        return _TOO_LITTLE
    return f"{new} is higher than {old}" if comparison.rose else f"{new} cannot be told apart from {old}"


def _side(comparison: Comparison, sides: Sequence[ArmScores], tasks: Sequence[TaskScore]) -> tuple[str, ...]:
    return (
        sides[0].run.shown + (f" and {len(sides) - 1} more, pooled" if len(sides) > 1 else ""),
        ", ".join(dict.fromkeys(side.arm.name for side in sides)),
        str(max(len(task.attempts) for task in tasks)),
        rate_range(*comparison.rates(sides)),
    )


def _cautions(comparison: Comparison) -> list[str]:
    sides, lines = comparison.sides, comparison.rule_notes
    if comparison.ungraded:
        lines.append(
            f"With {count(comparison.ungraded, 'ungraded trial')}, p for worse can end anywhere from "
            f"{comparison.bounded_p(0):.3g} to {comparison.bounded_p(1):.3g}."
        )
    if comparison.left_out:
        lines.append(f"Left out, as the runs do not share them: {count(comparison.left_out, 'task')}.")
    for side in sides:
        notes = [side.at_limit, side.grader_noise, side.shard and "This is only shard {} of {}.".format(*side.shard)]
        lines += [f"{side.run.shown}, {side.arm.name}: {note}" for note in notes if note]
        if rules := both_rules(side):
            lines.append(f"{side.run.shown}, {rules}")
    if any(side.arm.gold for side in sides):
        lines.append(GOLD_NOTE)
    return lines + list(dict.fromkeys(warning for side in sides for warning in side.run.warnings))


def _changes(title: str, changes: Sequence[TaskChange], new: ArmScores, most: int | None) -> list[Block]:
    rows = [
        (
            new.label(change.instance_id),
            f"{change.old_rate * change.old_trials:.3g}/{change.old_trials}",
            f"{change.new_rate * change.new_trials:.3g}/{change.new_trials}",
            change.evidence,
            change.note,
        )
        for change in changes
    ]
    header = ("Task", "Old", "New", "Evidence", "Now" if title == "Lost" else "Before")
    return [Heading(f"{title}: {count(len(changes), 'task')}", 3), *shortened(header, rows, most)]


def _reproduction_blocks(found: Reproduction, comparison: Comparison, most: int | None) -> list[Block]:
    tasks, ours = len(comparison.ids), rate_range(found.our_percent / 100, found.our_highest_percent / 100)
    if comparison.by_leaderboard:
        ours += " by the leaderboard's rule"
    if found.published_percent is None:
        imported = comparison.rates([side for side in comparison.sides if side.info.kind == "import"])
        verdict = f"On these tasks the imported verdicts give {rate_range(*imported)}, and"
    else:
        verdict = f"The published {found.published_percent:g}% {_REPRODUCED[found.reproduced]}:"
    return [
        Heading(f"{verdict} our grading gives {ours}", 3),
        f"Verdicts differ on {len(found.differing):,} of {count(tasks, 'task')} "
        f"({percent(len(found.differing) / tasks)}). This takes both runs to hold the same predictions.",
        *shortened(("Task", "Published", "Ours", "Why"), found.differing, most),
    ]
