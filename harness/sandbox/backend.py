"""What a place to run must offer: fresh sandboxes, and a store of the images that they start from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from harness.errors import InfraError
from harness.sandbox.cancellation import Cancellation
from harness.sandbox.protocol import Sandbox
from harness.sandbox.settings import BuildSettings, Limits
from harness.tasks.recipe import Environment
from harness.tasks.task import Task


class BackendUnavailable(InfraError):
    """Nothing answers there for this user, so another back end may be tried. One that is only slow is not this."""


class BackendNotInstalled(BackendUnavailable):
    """Nor is there any sign that the user meant to use it."""


@dataclass(frozen=True)
class Capabilities:
    """What a back end and its machine can do."""

    cpus: int
    memory_bytes: int
    architecture: str
    unenforced: tuple[str, ...]
    """The limits that it cannot enforce, of memory, processes and CPU."""
    layers: bool
    """Whether it can add a layer to an image. Otherwise no warm layers are made."""
    services: bool
    """Whether a sandbox can start `beside` another. Otherwise tasks that need a network are ungraded."""

    def applied(self, limits: Limits) -> Limits:
        """The limits as they really apply here."""
        return limits.model_copy(update={"cpus": float(min(limits.cpus, self.cpus))})


@dataclass(frozen=True)
class ImageInfo:
    id: str
    size: int
    """With all its layers, shared or not."""
    architecture: str | None
    repo_digests: tuple[str, ...]
    """As REPOSITORY@DIGEST, for each repository that it is known to be in."""
    warm_parent: str | None
    """For an image that `add_layer` made, the id of the one below."""


class WarmLayer(NamedTuple):
    id: str
    parent: str


class ImageStore(Protocol):
    """The images that a back end has. Every call may raise InfraError, and only `pull` and the builds download."""

    @property
    def identity(self) -> str:
        """A hash that is the same for every connection to this store, and for no other store."""

    @property
    def folder(self) -> str:
        """Where the images lie, for messages."""

    def free_space(self) -> int | None:
        """In bytes. None if the store is on another machine, or in a virtual one."""

    def inspect(self, name: str) -> ImageInfo | None:
        """None if no image here has that name or id."""

    def ids(self) -> set[str]: ...

    def built(self) -> dict[str, str]:
        """By name, the ids of the images that this tool built, newest first."""

    def warm_layers(self) -> dict[str, WarmLayer]:
        """By name."""

    def pull(self, name: str, check: Callable[[], None]) -> None:
        """One try. `check` is called now and then, and raises to end the pull."""

    def remote_digest(self, name: str) -> str | None:
        """What the registry has under the name now. None if only a pull can tell."""

    def build(self, task: Task, settings: BuildSettings) -> str:
        """The name of the task's image, built if it is missing. Raises BuildFailed if its recipe fails."""

    def build_environment(self, environment: Environment, settings: BuildSettings) -> str:
        """As `build`, for an image with no task in it."""

    def add_layer(self, parent: str, layer: bytes, name: str) -> None:
        """Makes the image `name`: the one with the id `parent`, with the tar archive `layer` on top."""

    def remove(self, name: str, *, force: bool = False) -> None:
        """An image that a sandbox uses is spared, with an InfraError. By `force` it loses its name all the same."""


class Backend(Protocol):
    """A connection to a place where sandboxes run. Safe to use from many threads."""

    cancellation: Cancellation

    @property
    def name(self) -> str:
        """Such as "Docker 27.1.1"."""

    @property
    def capabilities(self) -> Capabilities: ...

    @property
    def images(self) -> ImageStore: ...

    def start(
        self, image: str, limits: Limits, *, lifetime: float, network: bool = False, beside: Sandbox | None = None
    ) -> Sandbox:
        """A fresh sandbox that removes itself after `lifetime` seconds, whatever becomes of this process.

        With `network` it is on the back end's. One that is `beside` another shares its loopback, and may configure it.
        """

    def ping(self) -> None:
        """Raises InfraError if the back end is down."""

    def sweep(self) -> None:
        """Removes the sandboxes of runs that have died."""


def image_id(images: ImageStore, name: str) -> str | None:
    found = images.inspect(name)
    return found.id if found else None


def image_size(images: ImageStore, name: str) -> int:
    """Zero if it is gone."""
    found = images.inspect(name)
    return found.size if found else 0
