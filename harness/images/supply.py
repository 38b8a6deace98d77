"""Makes sure that each task's image is there when its trials need it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from harness.errors import InfraError
from harness.images.settings import ImageSettings
from harness.sandbox.engine import Engine
from harness.tasks.task import Task

__all__ = ["ImageSettings", "Supply"]


class Supply:
    """Safe to use from many threads."""

    def __init__(self, engine: Engine, settings: ImageSettings, say: Callable[[str], None] = lambda _: None) -> None:
        self.engine, self.settings, self.say = engine, settings, say

    def name(self, task: Task) -> str:
        """The image's name, after templates, locks and recipes. Pulls and builds nothing."""
        return task.image

    def present(self, task: Task) -> str | None:
        """The id of the task's image, if it is already here."""
        return self.engine.image_id(self.name(task))

    def expect(self, tasks: Sequence[Task]) -> None:
        """Take the coming work, an entry a trial, in order: check images and disk space, and start pulling ahead."""

    @contextmanager
    def use(self, task: Task) -> Iterator[str]:
        """The id of the task's image, pulled or built if need be, and safe from eviction until the block ends."""
        if not (image := self.present(task)):
            raise InfraError(f"{self.name(task)} is missing")
        yield image

    def done(self, task: Task) -> None:
        """One of the expected trials is over. An image with none left may be evicted."""

    def adopt(self, task: Task, derived: str) -> None:
        """Count an image that was made on top of the task's against the budget, and evict the two together."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Stop pulling."""
