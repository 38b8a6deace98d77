"""What a back end must offer: fresh sandboxes, and stores of the images that they start from and of their tools.

To add one, implement `Backend`, its two stores and `protocol.Sandbox` in a folder of its own, and list it in
`registry.BACKENDS`. tests/sandbox/test_conformance.py then runs on it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from harness.errors import InfraError
from harness.sandbox.cancellation import Cancellation
from harness.sandbox.protocol import Sandbox
from harness.sandbox.settings import BuildSettings, Limits
from harness.tasks.recipe import Environment
from harness.tasks.task import Task

TOOLS = "/opt/harness/tools"
"""Where a sandbox finds the tools that it was started with."""
DRAFT = "/opt/harness/draft"
"""Where a sandbox writes tools that are being added."""
FILLING_SECONDS = 3600
"""The lifetime of that sandbox."""
HOSTNAME = "sandbox"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i686": "386"}


class Obstacle(NamedTuple):
    """Something that a back end lacks on this machine, with the command by which an administrator provides it."""

    found: str
    command: str
    is_fatal: bool = True


class BackendFault(InfraError):
    """The back end could not be opened. `harness doctor` shows how to `mend` that, and the machine's `obstacles`."""

    def __init__(self, message: str, mend: str = "", obstacles: Sequence[Obstacle] = ()) -> None:
        super().__init__(message)
        self.mend, self.obstacles = mend, obstacles


class BackendUnavailable(BackendFault):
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
    tools: bool
    """Whether sandboxes can share a read-only folder. Otherwise the trials of an agent with tools are ungraded."""
    processes: int | None = None
    """The most that it can give one sandbox, where that is bounded."""

    def applied(self, limits: Limits) -> Limits:
        """The limits as they really apply here."""
        processes = min(limits.processes, self.processes or limits.processes)
        return limits.model_copy(update={"cpus": float(min(limits.cpus, self.cpus)), "processes": processes})

    def dropped(self, limits: Limits) -> tuple[str, ...]:
        """Those of the limits that it cannot enforce. One of more CPUs than it has needs no enforcing."""
        return tuple(name for name in self.unenforced if name != "CPU" or limits.cpus < self.cpus)


@dataclass(frozen=True)
class ImageInfo:
    id: str
    """A hash of the content, as `sha256:...`. It serves wherever a name does."""
    size: int
    """The bytes that it takes on disk, with all its layers, shared or not."""
    architecture: str | None
    repo_digests: tuple[str, ...]
    """As REPOSITORY@DIGEST, for each repository that it is known to be in."""
    warm_parent: str | None
    """For an image that `add_layer` made, the id of the one below."""
    user: str = ""
    workdir: str = ""
    entrypoint: tuple[str, ...] = ()
    """As its Dockerfile has these three. A sandbox does not start the entrypoint."""


class WarmLayer(NamedTuple):
    """An image that `add_layer` made, and the one below it, by id."""

    id: str
    parent: str


@dataclass(frozen=True)
class Login:
    """A user's login to a registry. One that is an identity token has neither name nor password."""

    user: str
    password: str = field(repr=False)


class ImageStore(Protocol):
    """The images that a back end has. Every call may raise InfraError, and only `pull` and the builds download."""

    @property
    def identity(self) -> str:
        """A hash that is the same for every connection to this store, and for no other store."""

    @property
    def folder(self) -> str:
        """Where the images lie, for messages."""

    def free_space(self) -> int | None:
        """The bytes that are free in `folder`. None if that cannot be seen from here, as on another machine."""

    def inspect(self, name: str) -> ImageInfo | None:
        """The image with that name or id, if it is here."""

    def ids(self) -> set[str]: ...

    def built(self) -> dict[str, str]:
        """By name, the ids of the images that this tool built, newest first."""

    def warm_layers(self) -> dict[str, WarmLayer]:
        """By name, the images that `add_layer` made. One that has lost its name is under its id."""

    def pull(self, name: str, check: Callable[[], None]) -> None:
        """Downloads the image, in one try. `check` is called now and then, and raises to end the pull.

        It is the one for this machine's architecture where there is one. An engine that emulates falls back on amd64.
        An InfraError quotes the registry's answer, from which the caller tells whether to try again.
        """

    def login(self, name: str) -> Login | None:
        """The login that a pull of the image would use. Raises PermanentFault if it cannot be read."""

    def remote_digest(self, name: str) -> str | None:
        """What the registry has under the name now. None if only a pull can tell."""

    def build(self, task: Task, settings: BuildSettings) -> str:
        """Builds the task's image if it is missing. Raises BuildFailed if its recipe fails.

        Returns its name, which must be `registry.built_image_name(task)`.
        """

    def build_environment(self, environment: Environment, settings: BuildSettings) -> str:
        """As `build`, for an image with no task in it."""

    def add_layer(self, parent: str, layer: bytes, name: str) -> None:
        """Makes the image `name`: the one with the id `parent`, with the tar archive `layer` on top.

        If that name is here, as when another run has just made it, it stays as it is.
        """

    def remove(self, name: str, *, force: bool = False) -> None:
        """Removes the name, if it is here, and the image with its last name.

        An image that a sandbox uses is spared, with an InfraError. By `force` it loses its name all the same,
        and those sandboxes may go with it, as they do on Podman.
        """


class ToolStore(Protocol):
    """Folders that a back end keeps, and that any number of sandboxes read. Every call may raise InfraError."""

    def find(self, key: str) -> str | None:
        """The id of the tools that were added under this hash, if they are here. One id never has two contents."""

    def add(self, key: str, image: str, fill: Callable[[Sandbox], object], *, base: str | None = None) -> str:
        """The id of the tools under `key`. If there are none, they are what `fill` writes to DRAFT.

        It gets a sandbox of `image`, with the tools `base`. Nothing is found under the key until it has returned,
        and of two runs that add at once, both get the same id.
        """

    def ids(self) -> list[str]:
        """All that are here, with what a run that died left half made."""

    def remove(self, tools: str) -> None:
        """Removes them, if they are here. Those that a sandbox uses are spared, with an InfraError."""


class Backend(Protocol):
    """A connection to a place where sandboxes run. Safe to use from many threads.

    It is opened as a context manager, which on the way out closes `cancellation` and removes its sandboxes.
    """

    cancellation: Cancellation
    """`start` must `track` each new sandbox in it."""
    limits_advice: str
    """What the user can do about the limits that it cannot enforce."""

    @property
    def name(self) -> str:
        """The program and its version, such as "Docker 27.1.1"."""

    @property
    def capabilities(self) -> Capabilities: ...

    @property
    def images(self) -> ImageStore: ...

    @property
    def tools(self) -> ToolStore: ...

    def start(
        self,
        image: str,
        limits: Limits,
        *,
        lifetime: float,
        network: bool = False,
        beside: Sandbox | None = None,
        tools: str | None = None,
        full_root: bool = False,
    ) -> Sandbox:
        """A fresh sandbox that removes itself after `lifetime` seconds, whatever becomes of this process.

        It never pulls. The sandbox has only a loopback, unless it gets the back end's `network`.
        One that is `beside` another shares that one's loopback, may configure it, and is closed with it.
        With the id of `tools`, it has those at TOOLS. It cannot change them, and they are no part of its disk limit.
        With `full_root`, root may do what it may in any container of Docker's, and `sudo` works.
        """

    def ping(self) -> None:
        """Raises InfraError if the back end is down."""

    def sweep(self) -> None:
        """Removes the sandboxes and half-made tools of dead runs, and sandboxes that a fault kept from closing."""

    def obstacles(self) -> list[Obstacle]:
        """What this machine lacks for it to run as this user."""


def image_architecture(machine: str) -> str:
    """An architecture as images name it, such as amd64 for x86_64."""
    return _ARCHITECTURES.get(machine, machine)


def architecture_to_pull(name: str, machine: str) -> str:
    """The architecture to ask a registry for first.

    The official images say in their names what they are for, and a try in vain may cost a pull of the quota.
    """
    return "amd64" if ".x86_64." in name else image_architecture(machine)


def image_id(images: ImageStore, name: str) -> str | None:
    found = images.inspect(name)
    return found.id if found else None


def image_size(images: ImageStore, name: str) -> int:
    """The size in bytes, or zero if the image is gone."""
    found = images.inspect(name)
    return found.size if found else 0
