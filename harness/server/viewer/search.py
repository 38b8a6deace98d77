"""Filters a run's trials, and searches their trajectories, a page at a time."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.agents.trajectory.atif import Step
from harness.runs.store.records import TrialRecord
from harness.runs.store.run import Run
from harness.server.viewer.catalog import ListedRun
from harness.server.viewer.trial import ShownTrial

PAGE_ROWS = 100
FAILED, UNGRADED, ANY, SERIOUS = "any failure", "ungraded", "any finding", "serious"
_SEARCH_SECONDS, _AROUND = 5, 70


@dataclass(frozen=True)
class TrialFilter:
    """An empty field lets every trial through."""

    status: str = ""
    finding: str = ""
    repo: str = ""
    arm: str = ""
    words: str = ""
    """In the task's name, the note or the failing tests."""
    text: str = ""
    """In the trajectory."""

    def rows(self, run: Run) -> list[TrialRecord]:
        """Those that match in all but `text`, in the set's order."""
        tasks = {task.instance_id: (place, task) for place, task in enumerate(run.info.set.tasks)}
        rows = [
            row
            for row in run.trials
            if self.arm in ("", row.arm)
            and self.repo in ("", tasks[row.instance_id][1].repo)
            and self.status in ("", *_statuses(row))
            and self.finding in ("", *_findings(row))
            and self._has_words(run, row)
        ]
        return sorted(rows, key=lambda row: (tasks[row.instance_id][0], row.arm, row.trial))

    def _has_words(self, run: Run, row: TrialRecord) -> bool:
        entry = run.evals.get(row.instance_id)
        text = " ".join([row.instance_id, (entry and entry.eval_name) or "", row.note, *row.failed_tests]).lower()
        return all(word in text for word in self.words.lower().split())


class TextHit(NamedTuple):
    step: int
    """Its place in the trajectory, from 1."""
    before: str
    match: str
    after: str


class FoundTrials(NamedTuple):
    trials: list[tuple[ShownTrial, TextHit | None]]
    end: int
    """How many of the filtered rows have been looked at, with those of earlier pages."""
    total: int
    unsearched: int
    """Those with no trajectory that can be read."""


def choices(run: Run) -> dict[str, list[str]]:
    """What each field can be in this run."""
    return {
        "status": sorted({name for row in run.trials for name in _statuses(row)}),
        "finding": sorted({name for row in run.trials for name in _findings(row)}),
        "repo": sorted({task.repo for task in run.info.set.tasks} - {""}),
        "arm": [arm.name for arm in run.info.arms],
    }


def find_trials(listed: ListedRun, run: Run, wanted: TrialFilter, start: int) -> FoundTrials:
    """One page of matching trials, from the row `start`. A search that takes long ends its page early."""
    rows, deadline = wanted.rows(run), time.monotonic() + _SEARCH_SECONDS
    pattern = re.compile(re.escape(wanted.text), re.IGNORECASE)
    found: list[tuple[ShownTrial, TextHit | None]] = []
    end, unsearched = min(start, len(rows)), 0
    for row in rows[start:]:
        end += 1
        hit = None
        if wanted.text:
            steps = ShownTrial(listed, run, row).steps  # not kept, as a page of trajectories can be large
            hit = _first_hit(steps, pattern)
            unsearched += not steps
        if hit or not wanted.text:
            found.append((ShownTrial(listed, run, row), hit))
        if len(found) == PAGE_ROWS or time.monotonic() > deadline:
            break
    return FoundTrials(found, end, len(rows), unsearched)


def _statuses(row: TrialRecord) -> list[str]:
    if not row.status.policy.graded:
        return [row.status.value, UNGRADED]
    return [row.status.value] if row.resolved else [row.status.value, FAILED]


def _findings(row: TrialRecord) -> Iterator[str]:
    for finding in row.findings:
        yield from (ANY, finding.kind)
        if finding.serious:
            yield SERIOUS


def _first_hit(steps: Sequence[Step], pattern: re.Pattern[str]) -> TextHit | None:
    for place, step in enumerate(steps, 1):
        calls = (call.text for call in step.tool_calls or ())
        results = (result.content for result in (step.observation.results if step.observation else ()))
        for text in (step.reasoning_content or "", step.message, *calls, *results):
            if found := pattern.search(text):
                start, end = found.span()
                return TextHit(place, text[max(0, start - _AROUND) : start], found[0], text[end : end + _AROUND])
    return None
