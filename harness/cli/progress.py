"""Shows a run's progress: a bar on a terminal, and a line now and then in a log."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from harness.cli.process import say_aside
from harness.errors import Exit
from harness.images.stage import StageBoard, SupplyStage, watching_stage
from harness.runs.batch import ProgressListener
from harness.runs.store.records import TrialRecord
from harness.threads import start_thread

_TICK_SECONDS = 0.5
_SECONDS_BETWEEN_LINES = 15
_SECONDS_BETWEEN_IDLE_LINES = 60
_TRIALS_FOR_AN_ESTIMATE = 3
_TRIALS_WHILE_IMAGES_COME = 20


class ProgressWords:
    """Puts a run's state in words: its trials, its stage, and the time left once that can be told."""

    def __init__(self, planned: int, finished: Sequence[TrialRecord], now: float) -> None:
        self.planned = planned
        self.counts = Counter(map(_kind, finished))
        self._stage = SupplyStage()
        self._time_from(now)

    def add(self, row: TrialRecord, now: float) -> None:
        # Trials that ran no tests take no time, and would promise an early end.
        self.count(_kind(row), now, is_timed=bool(row.image) and not row.cached)

    def count(self, kind: str, now: float, *, is_timed: bool) -> None:
        self.counts[kind] += 1
        if is_timed:
            self._timed += 1
            self._last_end = now

    def enter(self, stage: SupplyStage, now: float) -> None:
        # The first image brings the layers that all share, and after the last the trials wait for none.
        awaits_the_first = stage.to_come and not stage.arrived
        has_the_last = self._stage.to_come and not stage.to_come
        if awaits_the_first or has_the_last or stage.is_rationed:
            self._time_from(now)
        self._stage = stage

    def describe(self, now: float) -> str:
        parts = [f"{self.counts.total()}/{self.planned}"] if self.planned else []
        parts += [f"{count} {kind}" for kind, count in sorted(self.counts.items())]
        parts += _describe_stage(self._stage, now)
        if left := self._seconds_left():
            parts.append(f"about {_clock(left)} left")
        return ", ".join(parts)

    def _seconds_left(self) -> float | None:
        enough = _TRIALS_WHILE_IMAGES_COME if self._stage.to_come else _TRIALS_FOR_AN_ESTIMATE
        if self._timed < enough or self._stage.is_rationed:
            return None
        return (self._last_end - self._start) / self._timed * max(0, self.planned - self.counts.total())

    def _time_from(self, now: float) -> None:
        self._timed = 0
        self._start = self._last_end = now


def _kind(row: TrialRecord) -> str:
    if not row.status.policy.graded:
        return "ungraded"
    return "resolved" if row.resolved else "not resolved"


def _describe_stage(stage: SupplyStage, now: float) -> list[str]:
    parts = []
    if stage.building:
        parts.append("building")
    if stage.wait:
        parts.append(f"waiting for {stage.wait.registry}'s quota: next pull within {_clock(stage.wait.ends - now)}")
    elif stage.pulling:
        parts.append("pulling")
    if stage.to_come:
        parts.append(f"{stage.to_come} image(s) to come")
    return parts


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=max(0, round(seconds)))


class ProgressBar(ProgressListener):
    def __init__(self, display: Progress, board: StageBoard) -> None:
        self._display, self._board = display, board
        self._bar = display.add_task("", total=None, visible=False)
        self._lock = threading.Lock()
        self._tally = ProgressWords(0, [], time.monotonic())
        self._last_line = time.monotonic()
        self._has_news = self._was_waiting = False

    def begin(self, planned: int, finished: Sequence[TrialRecord]) -> None:
        with self._lock:
            self._tally = ProgressWords(planned, finished, time.monotonic())
            self._display.update(self._bar, total=planned)
        self._show()

    def advance(self, row: TrialRecord) -> None:
        with self._lock:
            self._tally.add(row, time.monotonic())
            self._has_news = True

    def count(self, kind: str, *, is_timed: bool) -> None:
        """Advances by a piece of work that is no trial."""
        with self._lock:
            self._tally.count(kind, time.monotonic(), is_timed=is_timed)
            self._has_news = True

    def show_until(self, over: threading.Event) -> None:
        while not over.wait(_TICK_SECONDS):
            self._show()

    def _show(self) -> None:
        stage, now = self._board.read(), time.monotonic()
        with self._lock:
            self._tally.enter(stage, now)
            text = self._tally.describe(now)
            self._display.update(self._bar, completed=self._tally.counts.total(), description=text, visible=bool(text))
            is_due = self._display.disable and self._is_line_due(stage, now)
            if is_due:
                self._last_line, self._has_news = now, False
            self._was_waiting = bool(stage.wait)
        if is_due:
            say_aside(text)

    def _is_line_due(self, stage: SupplyStage, now: float) -> bool:
        if stage.wait and not self._was_waiting:
            return True
        if self._has_news:
            return now - self._last_line > _SECONDS_BETWEEN_LINES
        return bool(stage.to_come or stage.wait) and now - self._last_line > _SECONDS_BETWEEN_IDLE_LINES


@contextmanager
def progress(kept: str = "finished trials") -> Iterator[ProgressBar]:
    """Shows progress within the block, and turns Ctrl-C into an exit status and a message that says what is `kept`."""
    console = Console(stderr=True, soft_wrap=True)
    display = Progress(
        TimeElapsedColumn(),
        BarColumn(20),
        # It is folded, or a narrow terminal would cut off the countdown.
        TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=False)),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=2,
        redirect_stdout=sys.stdout.isatty(),  # or results that are sent to a file would land on the terminal
    )
    over = threading.Event()
    try:
        with display, watching_stage() as board:
            bar = ProgressBar(display, board)
            ticker = start_thread(bar.show_until, over)
            try:
                yield bar
            finally:
                over.set()
                ticker.join(_TICK_SECONDS)
    except KeyboardInterrupt:
        say_aside(f"Stopped. The {kept} are kept, and the same command takes up the rest.")
        raise typer.Exit(Exit.INTERRUPTED) from None
