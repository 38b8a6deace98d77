"""A report for the terminal, and as Markdown."""

from collections.abc import Sequence

from harness.reports.blocks import markdown, markdown_table, one_line, terminal_table
from harness.reports.run import sections
from harness.reports.run.figures import ArmFigures, Report
from harness.reports.run.sections import Section

# GitHub refuses a comment of more than 65,536 characters.
MAX_MARKDOWN = 60_000
_ARMS_ACROSS = 3
_LINE = 1000


def as_terminal(report: Report) -> str:
    head = [f"Run: {report.run}, {report.created}", *(f"{k}: {v}" for k, v in sections.conditions(report).items())]
    blocks = [_lines(head), *map(_plain, _scores(report)), _lines([f"! {text}" for text in sections.notices(report)])]
    return "\n\n".join(filter(None, [*blocks, *map(_plain, _details(report, whole=False))])) + "\n"


def _lines(lines: Sequence[str]) -> str:
    return "\n".join(one_line(line, _LINE) for line in lines)


def _plain(section: Section) -> str:
    table = terminal_table(section.header, section.rows).replace("\n", "\n  ")
    return f"{one_line(section.title)}\n  {table}" + (f"\n  {section.note}" if section.note else "")


def as_markdown(report: Report) -> str:
    """The scores and warnings in view, the rest folded away, and short enough for a pull request."""
    blocks = [
        f"## Run {markdown(report.run)}",
        "\n".join(f"- **{name}:** {markdown(value)}" for name, value in sections.conditions(report).items()),
        *map(_table, _scores(report)),
        *(f"> **Note:** {markdown(text, _LINE)}" for text in sections.notices(report)),
        *map(_folded, _details(report, whole=True)),
    ]
    room = MAX_MARKDOWN
    kept = [block for block in blocks if (room := room - len(block) - 2) >= 0]
    if len(kept) < len(blocks):
        kept.append("The rest is left out for length. The HTML and JSON reports have it.")
    return "\n\n".join(kept) + "\n"


def _table(section: Section) -> str:
    return markdown_table(section.header, section.rows) + (f"\n\n{markdown(section.note)}" if section.note else "")


def _folded(section: Section) -> str:
    # Markdown's escapes do not hold inside an HTML tag, so an arm's name stays out of the summary.
    title, _, arm = section.title.partition(": ")
    whose = f"Arm: {markdown(arm)}\n\n" if arm else ""
    return f"<details><summary>{title}</summary>\n\n{whose}{_table(section)}\n\n</details>"


def _across(report: Report) -> list[list[ArmFigures]]:
    return [report.arms[start : start + _ARMS_ACROSS] for start in range(0, len(report.arms), _ARMS_ACROSS)]


def _scores(report: Report) -> list[Section]:
    return [sections.scores(arms) for arms in _across(report)]


def _details(report: Report, *, whole: bool) -> list[Section]:
    across = _across(report)
    found = [
        *(
            make(arms)
            for make in (sections.funnel, sections.noise, sections.repeats, sections.usage)
            for arms in across
        ),
        *(sections.trend(report, arms) for arms in across),
        *(sections.groups("By repository", arms, [arm.by_repo for arm in arms]) for arms in across),
        *(sections.groups("By difficulty", arms, [arm.by_difficulty for arm in arms]) for arms in across),
        *(make(arm) for make in (sections.steps, sections.flaky, sections.unproved) for arm in report.arms),
        # Last, since it can be too long for a comment.
        *(sections.differing(arm, whole=whole) for arm in report.arms),
    ]
    return [section for section in found if section.rows]
