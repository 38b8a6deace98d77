"""A run's report for a terminal and as Markdown."""

from dataclasses import replace

from harness.reports.blocks import Block, Fields, Heading, Notice, Table, as_markdown, as_text
from harness.reports.run.figures import ArmFigures, Report
from harness.reports.run.sections import (
    choices_of,
    conditions,
    differing,
    flaky,
    funnel,
    groups,
    noise,
    notices,
    repeats,
    scores,
    scores_by,
    steps,
    trend,
    unproved,
    usage,
)

# GitHub refuses a comment of more than 65,536 characters.
MAX_MARKDOWN = 60_000
_ARMS_ACROSS = 3


def terminal_report(report: Report) -> str:
    head = Fields({"Run": f"{report.run}, {report.created}"} | conditions(report))
    return as_text([head, *map(scores, _across(report)), *map(Notice, notices(report)), *_details(report, whole=False)])


def markdown_report(report: Report) -> str:
    """The scores and warnings in view, the rest folded away, and short enough for a pull request."""
    blocks: list[Block] = [
        Heading(f"Run {report.run}"),
        Fields(conditions(report)),
        *(replace(scores(arms), title="") for arms in _across(report)),
        *map(Notice, notices(report)),
        *_details(report, whole=True),
    ]
    room = MAX_MARKDOWN
    for place, block in enumerate(blocks):
        room -= len(as_markdown([block])) + 1
        if room < 0:
            return as_markdown([*blocks[:place], "The rest is left out for length. The HTML and JSON reports have it."])
    return as_markdown(blocks)


def _across(report: Report) -> list[list[ArmFigures]]:
    """The arms, in groups that fit side by side."""
    return [report.arms[start : start + _ARMS_ACROSS] for start in range(0, len(report.arms), _ARMS_ACROSS)]


def _details(report: Report, *, whole: bool) -> list[Table]:
    across = _across(report)
    found = [
        *(funnel(report.rule, arms) for arms in across),
        *(make(arms) for make in (noise, repeats, usage) for arms in across),
        choices_of(report),
        *(trend(report, arms) for arms in across),
        *(groups("By repository", arms, [arm.by_repo for arm in arms]) for arms in across),
        *(groups("By difficulty", arms, [arm.by_difficulty for arm in arms]) for arms in across),
        *(
            groups(f"By {column}", arms, scores_by(arms, column), most=None)
            for column in report.arms[0].by
            for arms in across
        ),
        *(make(arm) for make in (steps, flaky, unproved) for arm in report.arms),
        # Last, since it can be too long for a comment.
        *(differing(arm, whole=whole) for arm in report.arms),
    ]
    return [table for table in found if table.rows]
