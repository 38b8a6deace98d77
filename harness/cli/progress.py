"""Shows a run's progress: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from harness.cli.process import say_aside
from harness.errors import Exit
from harness.runs.driver import ProgressListener
from harness.runs.store.records import TrialRecord

_SECONDS_BETWEEN_LINES = 15


class ProgressBar(ProgressListener):
    def __init__(self, display: Progress) -> None:
        self._display = display
        self._bar = display.add_task("", visible=False)
        self._counts: Counter[str] = Counter()
        self._planned = self._tested = 0
        self._begun = self._last_line = time.monotonic()

    def begin(self, planned: int, finished: Sequence[TrialRecord]) -> None:
        self._planned, self._tested, self._counts = planned, 0, Counter(map(_kind, finished))
        self._begun = time.monotonic()
        self._display.update(self._bar, total=planned, visible=True)
        self._show()

    def advance(self, row: TrialRecord) -> None:
        self._counts[_kind(row)] += 1
        self._tested += bool(row.image)
        self._show()

    def _show(self) -> None:
        now, done = time.monotonic(), self._counts.total()
        parts = [f"{done}/{self._planned}", *(f"{count} {kind}" for kind, count in sorted(self._counts.items()))]
        # Trials that needed no image come first, and would promise an early end.
        if self._tested and done < self._planned:
            left = (now - self._begun) / self._tested * (self._planned - done)
            parts.append(f"{timedelta(seconds=round(left))} left")
        self._display.update(self._bar, completed=done, description=", ".join(parts))
        if self._display.disable and now - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = now
            say_aside(", ".join(parts))


def _kind(row: TrialRecord) -> str:
    if not row.status.policy.graded:
        return "ungraded"
    return "resolved" if row.resolved else "not resolved"


@contextmanager
def progress() -> Iterator[ProgressListener]:
    """Shows progress within the block, and turns Ctrl-C into a message and an exit status."""
    console = Console(stderr=True, soft_wrap=True)
    columns = TimeElapsedColumn(), BarColumn(), TextColumn("{task.description}", markup=False)
    try:
        with Progress(
            *columns,
            console=console,
            transient=True,
            disable=not console.is_terminal,
            refresh_per_second=2,
            redirect_stdout=sys.stdout.isatty(),  # or results that are sent to a file would land on the terminal
        ) as display:
            yield ProgressBar(display)
    except KeyboardInterrupt:
        say_aside("Stopped. The finished trials are kept, and the same command takes up the rest.")
        raise typer.Exit(Exit.INTERRUPTED) from None
