"""A gate's decision, for programs and for people."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from harness.errors import Exit
from harness.reports.blocks import Block, Bullets, Heading, Table, shortened
from harness.reports.checks import NO_REGRESSION, Check, Outcome, Responsible
from harness.reports.comparison import Comparison
from harness.reports.parts import differing_parts
from harness.reports.scores import ArmScores
from harness.reports.text import count, one_line

FORMAT_VERSION = 1
EVOLVE = "/skill-forge evolve"
_VERDICTS = {Exit.DONE: "PASS", Exit.FAILED: "FAIL", Exit.INCOMPLETE: "INCOMPLETE"}


@dataclass(frozen=True)
class Gate:
    candidate: ArmScores
    checks: Sequence[Check]
    skill: bool
    comparison: Comparison | None = None

    @property
    def exit_status(self) -> Exit:
        if any(check.fails for check in self.checks):
            return Exit.FAILED
        undecided = any(check.outcome is Outcome.UNDECIDED for check in self.checks)
        return Exit.INCOMPLETE if undecided or (self.candidate.ungraded and not self._judged) else Exit.DONE

    @property
    def verdict(self) -> str:
        return _VERDICTS[self.exit_status]

    @property
    def approved(self) -> bool:
        """To publish. A gate that checked nothing approves nothing."""
        return self.exit_status is Exit.DONE and self._judged

    @property
    def summary(self) -> str:
        """One line for a review."""
        if not self.checks:
            return (
                f"{self.verdict}: nothing was checked. State thresholds with --config, or a reference with --against."
            )
        groups: dict[str, list[str]] = {}
        for check in self.checks:
            groups.setdefault(check.outcome.replace("_", " "), []).append(check.name)
        found = "; ".join(f"{outcome}: {', '.join(names)}" for outcome, names in groups.items())
        return f"{self.verdict} ({found}). {'Approved' if self.approved else 'Not approved'} to publish."

    @property
    def next_steps(self) -> list[str]:
        steps = []
        if any(check.outcome is Outcome.MISSED for check in self.checks):
            steps.append(
                f"Run {EVOLVE}, with the failures in gate.json as its targets, then benchmark again."
                if self.skill
                else "Read the patches and logs of the tasks responsible (harness report), fix the cause and run again."
            )
        for check in self.checks:
            if check.fails and check.outcome is Outcome.NOT_MEASURED:
                steps.append(f"Record the figure that {check.name} needs, or take that threshold out of the config.")
        if self.exit_status is Exit.INCOMPLETE:
            steps.append("Grade the trials that are missing, by running the same command again, then gate again.")
        return steps

    def as_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "run": str(self.candidate.results.run.path),
            "arm": self.candidate.arm.name,
            "verdict": self.verdict,
            "exit_status": int(self.exit_status),
            "passed": self.exit_status is Exit.DONE,
            "approved": self.approved,
            "summary": self.summary,
            "ungraded": self.candidate.ungraded,
            "checks": [check_json(check) for check in self.checks],
            "failures": [
                check_json(check) | {"evals": [self._target(task) for task in check.responsible]}
                for check in self.checks
                if check.fails
            ],
            "next_steps": self.next_steps,
            "warnings": self._cautions,
            "comparison": self.comparison.as_json() if self.comparison else None,
        }

    def blocks(self, most: int | None = None) -> list[Block]:
        """`most` caps the tasks listed for each check."""
        run = self.candidate.results.run
        blocks: list[Block] = [
            Heading(f"{self.verdict}: {self.candidate.arm.name} on {run.info.set.name} ({run.path})"),
            Table(("Check", "Status", "Figures"), [(check.name, status(check), check.detail) for check in self.checks]),
        ]
        for check in self.checks:
            if check.responsible:
                blocks.append(Heading(f"{check.name}: {count(len(check.responsible), 'task')} responsible", 3))
                blocks += shortened(("Task", "Figure", "Note"), self._rows(check), most)
        return [*blocks, Bullets([*self._cautions, *self.next_steps]), self.summary]

    def as_junit(self) -> str:
        """A test case for each check."""
        tags = [_junit_tag(check) for check in self.checks]
        totals = {"failures": tags.count("failure"), "errors": tags.count("error"), "skipped": tags.count("skipped")}
        root = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(root, "testsuite", name="harness gate", tests=str(len(tags)))
        suite.attrib |= {name: str(total) for name, total in totals.items()}
        for check, tag in zip(self.checks, tags, strict=True):
            case = ElementTree.SubElement(suite, "testcase", classname=_xml(self.candidate.arm.name), name=check.name)
            if tag:
                tasks = "\n".join(_xml("  ".join(row)) for row in self._rows(check))
                ElementTree.SubElement(case, tag, message=_xml(check.detail), type=check.outcome.value).text = tasks
            else:
                ElementTree.SubElement(case, "system-out").text = _xml(check.detail)
        ElementTree.indent(root)
        document: bytes = ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True)
        return document.decode() + "\n"

    @property
    def _judged(self) -> bool:
        return any(check.outcome is Outcome.MET for check in self.checks)

    @property
    def _cautions(self) -> list[str]:
        lines = list(self.candidate.results.warnings)
        if self.candidate.arm.gold:
            lines.append("The rate of the gold patches is a check of the environment, not a score.")
        if self.candidate.ungraded and self.exit_status is Exit.DONE:
            lines.append(f"It passes even if {count(self.candidate.ungraded, 'ungraded trial')} should fail.")
        if found := self.comparison:
            for part in differing_parts(found.old, found.new, found.ids):
                if part.differs:
                    lines.append(f"The {part.name.replace('_', ' ')} differs from the reference's: {part.detail}.")
            if found.left_out:
                lines.append(f"{NO_REGRESSION} leaves out {count(found.left_out, 'task')} that the runs do not share.")
        return lines

    def _rows(self, check: Check) -> list[tuple[str, str, str]]:
        return [(self.candidate.label(task.instance_id), task.figure, task.note) for task in check.responsible]

    def _target(self, task: Responsible) -> dict[str, Any]:
        entry = self.candidate.describe(task.instance_id)
        return {"eval_id": entry.eval_id, "eval_name": entry.eval_name, "figure": task.figure, "note": task.note}


def status(check: Check) -> str:
    words = {Outcome.MET: "PASS", Outcome.MISSED: "FAIL"}.get(check.outcome, check.outcome.replace("_", " "))
    return f"FAIL, {words}" if check.fails and check.outcome is Outcome.NOT_MEASURED else words


def check_json(check: Check) -> dict[str, Any]:
    return {
        "name": check.name,
        "outcome": check.outcome.value,
        "value": check.value,
        "threshold": check.threshold,
        "detail": check.detail,
    }


def _junit_tag(check: Check) -> str | None:
    return "failure" if check.fails else {Outcome.MET: None, Outcome.UNDECIDED: "error"}.get(check.outcome, "skipped")


def _xml(text: str) -> str:
    """XML cannot hold control characters, nor these two."""
    return one_line(text, 2000).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
