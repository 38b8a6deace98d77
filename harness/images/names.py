"""Which image a task runs on."""

from collections.abc import Sequence

from harness.errors import InputError
from harness.files import digest
from harness.images.reference import fill, is_reference, mirrored, repository
from harness.images.settings import ImageSettings, read_lock
from harness.sandbox.registry import built_image_name
from harness.tasks.task import Task
from harness.tasks.verification.reward import ByReward


class VerifierImage(Task):
    """A Harbor task, with the image or recipe of its separate verifier in place of its own."""


def verifier_image(task: Task) -> VerifierImage | None:
    """None unless the task's tests are in an image of their own."""
    separate = task.verification.separate if isinstance(task.verification, ByReward) else None
    if not (separate and separate.holds_the_tests):
        return None
    own = task.model_copy(update={"image": separate.image, "recipe": separate.recipe})
    return VerifierImage.model_construct(**dict(own))


def with_verifier_images(tasks: Sequence[Task]) -> list[Task]:
    return [*tasks, *filter(None, map(verifier_image, tasks))]


class ImageNames:
    """Applies templates, pins and mirrors to a task's image name. It asks no back end."""

    def __init__(self, settings: ImageSettings) -> None:
        self._settings = settings
        self._pins = read_lock(settings.lock) if settings.lock else None
        self._known: dict[tuple[str, type], tuple[Task, tuple[str, ...]]] = {}

    def of(self, task: Task) -> tuple[str, ...]:
        """The name to pull or build, then others under which the same image may be here already."""
        key = task.instance_id, type(task)
        known = self._known.get(key)
        if not known or (known[0] is not task and known[0] != task):
            known = self._known[key] = (task, self._find(task))
        return known[1]

    def listed(self, task: Task) -> str:
        """The name before any lock or mirror, by which a lock lists it."""
        template = None if isinstance(task, VerifierImage) else self._settings.template
        name = fill(template, task.instance_id) if template else task.image
        if not name:
            raise InputError(f"{task.instance_id}: has no image and no recipe; add one, or give --image-template")
        if not is_reference(name):
            raise InputError(f"{task.instance_id}: {name[:200]!r} is not an image name")
        return name

    def recipe(self, task: Task) -> str:
        """A hash of what the user gave to build the task's image. Unlike its name, no release of ours changes it."""
        assert task.recipe
        if task.recipe.dockerfile:
            return self.of(task)[0].rpartition(":")[2].partition("-")[0]
        return digest(task.recipe.environment.model_dump(exclude_defaults=True), bool(task.recipe.source))[:20]

    def _find(self, task: Task) -> tuple[str, ...]:
        if task.recipe:
            return (built_image_name(task),)
        name = self.listed(task)
        names: list[str | None] = [name]
        if self._pins is not None:
            pin = self._pins.get(name)
            if not pin:
                raise InputError(f"{self._settings.lock}: does not pin {name}; run `harness images lock` again")
            names = [pin.digest and f"{repository(name)}@{pin.digest}", pin.id]
        elif pin := self._settings.pins.get(name):
            # An image that was never in a registry cannot be had again once it is gone, so then its name serves.
            names = [f"{repository(name)}@{pin.digest}", pin.id] if pin.digest else [pin.id, name]
        found = [name for name in names if name]
        return tuple(dict.fromkeys([mirrored(found[0], self._settings.mirror), *found]))
