"""Every trial, for other programs: JUnit XML and CSV."""

import csv
import io
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

from harness.files import printable
from harness.reports.rules import differing_lines
from harness.reports.run import sections
from harness.reports.run.figures import ArmFigures, Report
from harness.reports.run.summarize import REASON_COLUMNS, failure_reason

_CSV_COLUMNS = [
    "instance_id", "repo", "difficulty", "arm", "trial", "status", "graded", "resolved", "credit", "ending", "tokens",
    "cost", "steps", "agent_seconds", "grading_seconds", "serious", "network", "failed_tests", "note", "folder",
    "would_resolve", "leaderboard_resolved", "proved", "no_proof", "failed_count", "absent_tests", "absent_count",
]  # fmt: skip
_NOT_XML = {0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"}


def as_junit(report: Report, table: pd.DataFrame) -> str:
    """A suite for each arm and a case for each trial. The arm's fault is a failure, and ours an error."""
    timed = table.assign(seconds=table[["agent_seconds", "grading_seconds"]].sum(axis="columns"))
    root = Element("testsuites", _xml(name=report.run, **_totals(timed)))
    rows = dict(list(timed.groupby("arm", sort=False)))
    root.extend([_suite(report, arm, rows[arm.name]) for arm in report.arms])
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _totals(rows: pd.DataFrame) -> dict[str, Any]:
    return {
        "tests": len(rows),
        "failures": (rows["graded"] & ~rows["resolved"]).sum(),
        "errors": (~rows["graded"]).sum(),
        "time": f"{rows['seconds'].sum():.3f}",
    }


def _suite(report: Report, arm: ArmFigures, rows: pd.DataFrame) -> Element:
    suite = Element("testsuite", _xml(name=sections.label(arm), skipped=0, **_totals(rows)))
    facts = {name.lower(): value for name, value in sections.conditions(report).items()}
    if arm.graded_at_limit:
        facts["at a limit"] = sections.at_limit(arm)
    properties = SubElement(suite, "properties")
    for name, value in [*facts.items(), *sections.scores([arm]).rows]:
        SubElement(properties, "property", _xml(name=name, value=value))
    columns = ["instance_id", "trial", "seconds", "graded", "resolved", *REASON_COLUMNS]
    for task, trial, seconds, graded, resolved, status, tests, absent, note, official in rows[columns].to_numpy():
        name = f"{task} [trial {trial}]" if arm.score.trials > arm.score.tasks else task
        case = SubElement(suite, "testcase", _xml(classname=arm.name, name=name, time=f"{seconds:.3f}"))
        if not resolved:
            why = _xml(type=status, message=failure_reason(status, tests, absent, note, official))
            SubElement(case, "failure" if graded else "error", why).text = _text("\n".join([note, *tests]).strip())
    if arm.rules and arm.rules.differing:
        SubElement(suite, "system-out").text = _text("\n".join(differing_lines(arm.rules)))
    return suite


def _xml(**attributes: Any) -> dict[str, str]:
    return {name: _text(str(value)) for name, value in attributes.items()}


def _text(text: str) -> str:
    return text if text.isprintable() else printable(text).translate(_NOT_XML)


def as_csv(table: pd.DataFrame) -> str:
    """A row for each planned trial. An unknown figure or verdict is an empty cell."""
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(_CSV_COLUMNS)
    shown = table.assign(resolved=table["resolved"].astype(object).where(table["graded"], ""))
    writer.writerows(map(_cell, row) for row in shown[_CSV_COLUMNS].itertuples(index=False))
    return out.getvalue()


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if value is None or value == "":
        return ""
    if isinstance(value, (int, float)):
        return f"{value:.12g}" if value == value else ""
    text = printable("\n".join(value) if isinstance(value, tuple) else value)
    # A spreadsheet would run such a cell as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
