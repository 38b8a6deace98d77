"""What a back end must offer: fresh sandboxes, and a store of the images that they start from.

To add one, implement `Backend`, `ImageStore` and `protocol.Sandbox` in a folder of its own, and list it in
`registry.BACKENDS`. tests/sandbox/test_conformance.py then runs on it.
"""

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
    """The back end does not answer this user, so another may be tried. One that is only slow is not this."""


class BackendNotInstalled(BackendUnavailable):
    """The back end is absent, with no sign that the user meant to use it. The next is tried without a warning."""


@dataclass(frozen=True)
class Capabilities:
    """What a back end and its machine can do."""

    cpus: int
    memory_bytes: int
    architecture: str
    """As `uname -m` or an image would give it: x86_64 or amd64."""
    unenforced: tuple[str, ...]
    """The limits that it cannot enforce, of "memory", "processes" and "CPU"."""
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
    """A hash of the content, as `sha256:...`. It serves wherever a name does."""
    size: int
    """In bytes, with all its layers, shared or not."""
    architecture: str | None
    repo_digests: tuple[str, ...]
    """As REPOSITORY@DIGEST, for each repository that it is known to be in."""
    warm_parent: str | None
    """For an image that `add_layer` made, the id of the one below."""


class WarmLayer(NamedTuple):
    """An image that `add_layer` made, and the one below it, by id."""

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
        """The bytes that are free in `folder`. None if the store is on another machine, or in a virtual one."""

    def inspect(self, name: str) -> ImageInfo | None:
        """The image with that name or id, if it is here."""

    def ids(self) -> set[str]: ...

    def built(self) -> dict[str, str]:
        """By name, the ids of the images that this tool built, newest first."""

    def warm_layers(self) -> dict[str, WarmLayer]:
        """By name, the images that `add_layer` made."""

    def pull(self, name: str, check: Callable[[], None]) -> None:
        """Downloads the image, in one try. `check` is called now and then, and raises to end the pull.

        An InfraError quotes the registry's answer, from which the caller tells whether to try again.
        """

    def remote_digest(self, name: str) -> str | None:
        """What the registry has under the name now. None if only a pull can tell."""

    def build(self, task: Task, settings: BuildSettings) -> str:
        """Builds the task's image if it is missing. Raises BuildFailed if its recipe fails.

        Returns its name, which must be `registry.built_image_name(task)`.
        """

    def build_environment(self, environment: Environment, settings: BuildSettings) -> str:
        """As `build`, for an image with no task in it."""

    def add_layer(self, parent: str, layer: bytes, name: str) -> None:
        """Makes the image `name`: the one with the id `parent`, with the tar archive `layer` on top."""

    def remove(self, name: str, *, force: bool = False) -> None:
        """Removes the name, if it is here, and the image with its last name.

        An image that a sandbox uses is spared, with an InfraError. By `force` it loses its name all the same,
        and those sandboxes may go with it, as they do on Podman.
        """


class Backend(Protocol):
    """A connection to a place where sandboxes run. Safe to use from many threads.

    It is opened as a context manager, which on the way out closes `cancellation` and removes its sandboxes.
    """

    cancellation: Cancellation
    """`start` must `track` each new sandbox in it."""

    @property
    def name(self) -> str:
        """The program and its version, such as "Docker 27.1.1"."""

    @property
    def capabilities(self) -> Capabilities: ...

    @property
    def images(self) -> ImageStore: ...

    def start(
        self, image: str, limits: Limits, *, lifetime: float, network: bool = False, beside: Sandbox | None = None
    ) -> Sandbox:
        """A fresh sandbox that removes itself after `lifetime` seconds, whatever becomes of this process.

        It never pulls. The sandbox has only a loopback, unless it gets the back end's `network`.
        One that is `beside` another shares that one's loopback, may configure it, and is closed with it.
        """

    def ping(self) -> None:
        """Raises InfraError if the back end is down."""

    def sweep(self) -> None:
        """Removes the sandboxes of runs that have died."""


def image_id(images: ImageStore, name: str) -> str | None:
    found = images.inspect(name)
    return found.id if found else None


def image_size(images: ImageStore, name: str) -> int:
    """The size in bytes, or zero if the image is gone."""
    found = images.inspect(name)
    return found.size if found else 0
