"""The four routes by which an answer can reach an agent."""

from dataclasses import dataclass
from enum import StrEnum


class Route(StrEnum):
    HISTORY = "history"
    NETWORK = "network"
    MATERIAL = "material"
    STATEMENT = "statement"


@dataclass(frozen=True)
class Leak:
    """A place at which the answer, or a way to it, was found."""

    route: Route
    where: str
    what: str
    tolerated: bool = False
    """Only of a statement: closing it would change the task."""

    def __str__(self) -> str:
        return f"{self.where}: {self.what}"
