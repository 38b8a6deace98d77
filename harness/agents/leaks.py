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
    route: Route
    where: str
    what: str
    tolerated: bool = False
    """Closing it would break a tool or change the task, so it stays, as a known risk."""

    def __str__(self) -> str:
        return f"{self.where}: {self.what}"
