"""How a workflow tells its caller what is going on."""

from collections.abc import Sequence

from harness.runs.records import Trial


class Watcher:
    """Says nothing. `say` may be called from any thread."""

    def say(self, message: str) -> None:
        pass

    def begin(self, planned: int, finished: Sequence[Trial]) -> None:
        pass

    def advance(self, row: Trial) -> None:
        pass
