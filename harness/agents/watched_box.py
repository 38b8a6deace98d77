"""The box as an agent holds it."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, fields

from harness.agents.box import Box
from harness.agents.journal import Journal
from harness.agents.record import Ending
from harness.sandbox.protocol import Result


@dataclass(frozen=True)
class WatchedBox(Box):
    """Ends every command at the trial's deadline, and starts none once the trial is over."""

    journal: Journal = field(kw_only=True)
    at_work: set[int] = field(default_factory=set, kw_only=True)
    """The threads that wait for a command."""

    def exec(self, command: str, *, timeout: float, env: Mapping[str, str] | None = None, stdin: bytes = b"") -> Result:
        self.at_work.add(threading.get_ident())
        try:
            self.journal.check()
            left = self.journal.seconds_left
            result = super().exec(command, timeout=min(timeout, left), env=env, stdin=stdin)
            if result.timed_out and left <= timeout:
                self.journal.end(Ending.TIMEOUT)
            return result
        finally:
            self.at_work.discard(threading.get_ident())


def watch(box: Box, journal: Journal) -> WatchedBox:
    return WatchedBox(**{one.name: getattr(box, one.name) for one in fields(Box)}, journal=journal)
