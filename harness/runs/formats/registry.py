"""The table of readers of other tools' results. To add one, write a `ResultsReader` module and list it here."""

from pathlib import Path
from typing import Protocol

from harness.errors import InputError
from harness.runs.formats import official_logs, published, skill_forge
from harness.runs.formats.results import PublishedResults


class ResultsReader(Protocol):
    LISTS_ITS_TASKS: bool
    """Whether its results name every task that was asked for, and so can be compared and gated where they lie.

    Others have no denominator until `harness import` gives them a set.
    """

    def recognises(self, path: Path) -> bool:
        """Whether the file or folder is of this format. A quick look, which does not check its content."""

    def read(self, path: Path) -> PublishedResults:
        """The verdicts. A trial has failed only if the source shows so: an outage is `no_verdict`.

        Raises InputError, with the file and the cause, for results that cannot be used.
        """


READERS: dict[str, ResultsReader] = {"skill_forge": skill_forge, "official_logs": official_logs, "published": published}
"""The first that recognises a path reads it. `published` takes any file, so it comes last."""


def read_results(path: Path) -> PublishedResults:
    for reader in READERS.values():
        if reader.recognises(path):
            return reader.read(path)
    raise InputError(f"{path}: a folder with no report.json beneath it, and no other results that can be read")
