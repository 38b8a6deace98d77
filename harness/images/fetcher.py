"""Pulls, builds or removes one image, and keeps the ledger up to date. It backs off when a registry is busy."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from time import monotonic, sleep
from typing import TypeVar

from harness.errors import InfraError, PermanentFault
from harness.images.budget import ImageState, require_room
from harness.images.ledger import Ledger
from harness.images.quota import ADVICE, Quota, QuotaGate, QuotaSpent
from harness.images.reference import is_id, locate
from harness.images.remote import ask_registry
from harness.images.settings import ImageSettings
from harness.logs import Logger
from harness.retry import retry
from harness.sandbox.backend import ImageStore, image_id, image_size
from harness.sandbox.protocol import BuildFailed
from harness.tasks.task import Task
from harness.threads import Once

_log = Logger(__name__)

T = TypeVar("T")

# Back ends pass a registry's answer on as text alone.
_BUSY = re.compile(r"toomanyrequests|too many requests|rate limit|(?:HTTP|status|code):? 429", re.IGNORECASE)
# Docker Hub's limit on abuse, which passes in a moment, is a 429 without these words.
_PULL_LIMIT = re.compile(r"reached your .{0,20}pull rate limit", re.IGNORECASE)
_FINAL = re.compile(
    r"not found|manifest unknown|name unknown|does not exist|denied|unauthorized|authentication required|"
    r"no basic auth|forbidden|no matching manifest|no image found|invalid reference|x509|no space left|"
    r"HTTP response to HTTPS client|the specified platform",
    re.IGNORECASE,
)
_UNREACHABLE = re.compile(r"no such host|connection refused|network is unreachable", re.IGNORECASE)
_UNREACHABLE_ATTEMPTS = 3
_FAILURES_IN_A_ROW = 3


class ImageFetcher:
    """`raise_if_stopped` is called now and then, and ends a pull or a back-off."""

    def __init__(self, images: ImageStore, settings: ImageSettings, raise_if_stopped: Callable[[], None]) -> None:
        self.ledger = Ledger(images)
        self._images, self._settings, self._raise_if_stopped = images, settings, raise_if_stopped
        self._failures: Counter[str] = Counter()
        """By registry, how many images in a row have failed for a reason that may pass."""
        self._listings: Once[set[str]] = Once()
        self._gates: dict[str, QuotaGate] = {}

    @property
    def gates(self) -> list[QuotaGate]:
        return list(self._gates.values())

    def gate(self, name: str) -> QuotaGate:
        """The gate of the image's registry."""
        registry = locate(name)[0]
        return self._gates.get(registry) or self._gates.setdefault(registry, QuotaGate(registry))

    def forecast(self, names: Iterable[str]) -> None:
        """Tells the user what each registry's quota means for pulling these images, where it states one."""
        by_gate: dict[QuotaGate, list[str]] = {}
        for name in names:
            if not is_id(name):
                by_gate.setdefault(self.gate(name), []).append(name)
        for gate, pulls in by_gate.items():
            # One of the run's own images is asked for, since some publishers' are exempt.
            if quota := self._quota(pulls[0]):
                gate.forecast(quota, len(pulls))

    def left_over(self) -> list[ImageState]:
        """The images that earlier runs pulled or built."""
        states = {
            entry.id: ImageState(entry.name, own_id=entry.id, size=image_size(self._images, entry.id))
            for entry in self.ledger.entries()
        }
        for tag, layer in self._images.warm_layers().items():
            if parent := states.get(layer.parent):
                parent.warm_sizes[layer.id] = max(0, image_size(self._images, tag) - parent.size)
        return list(states.values())

    def fetch(self, name: str, task: Task) -> tuple[str | None, int]:
        """Pulls or builds the image. Gives its id and size, or None and 0 if the user had it under another name.

        Raises QuotaSpent if the pull has to wait until the registry's gate opens.
        """
        if is_id(name):
            raise InfraError(f"{task.instance_id}: the image {name} is not here, and an id cannot be pulled")
        require_room(self._images)
        users_images = self._listings.get("before the first fetch", self._users_images)
        if task.recipe:
            self._build(task)
        else:
            self._pull(name)
        image = image_id(self._images, name)
        if not image:
            raise InfraError(f"{name} was removed as soon as it came")
        _log.debug("%s is here, as %.19s", name, image)
        if image in users_images:
            return None, 0
        self.ledger.add(name, image)
        return image, image_size(self._images, image)

    def remote_digest(self, name: str) -> str | None:
        """What the registry has under the name now. None if only a pull can tell."""
        if digest := ask_registry(self._images, name).digest:
            return digest
        # The engine reads the whole manifest, which counts as a pull.
        return self._with_retries(name, partial(self._images.remote_digest, name))

    def evict(self, state: ImageState) -> None:
        _log.debug("evicting %s, to keep within the disk budget", state.name)
        if state.own_id:
            self.ledger.remove(state.name, state.own_id)
        # By name, since an id would take a tag of the user's too.
        for name, layer in self._images.warm_layers().items() if state.warm_sizes else ():
            if layer.id in state.warm_sizes:
                self._images.remove(name)

    def _users_images(self) -> set[str]:
        """The ids that are here, and are not in the ledger."""
        return self._images.ids() - {entry.id for entry in self.ledger.entries()}

    def _quota(self, name: str) -> Quota | None:
        return ask_registry(self._images, name).quota

    def _build(self, task: Task) -> None:
        try:
            self._images.build(task, self._settings.build)
        except BuildFailed as error:
            # The failed step's files are gone by now, so only its words show that the recipe is not at fault.
            if "no space left on device" in str(error).lower():
                raise PermanentFault(str(error)) from error
            raise

    def _pull(self, name: str) -> None:
        gate = self.gate(name)
        gate.enter(partial(self._quota, name))
        _log.info(f"Pulling {name}")
        self._raise_if_stopped()
        self._with_retries(name, partial(self._try_pull, name, gate))
        gate.pulled()

    def _try_pull(self, name: str, gate: QuotaGate) -> None:
        try:
            self._images.pull(name, self._raise_if_stopped)
        except InfraError as error:
            if not _BUSY.search(str(error)):
                raise
            quota = self._quota(name)
            if _PULL_LIMIT.search(str(error)) or (quota and not quota.remaining):
                raise gate.refused(quota) from error
            raise

    def _with_retries(self, name: str, call: Callable[[], T]) -> T:
        registry, tries = locate(name)[0], count(1)

        def is_worth_retrying(error: BaseException) -> bool:
            self._raise_if_stopped()  # before the user is told of another try
            is_unreachable = next(tries) >= _UNREACHABLE_ATTEMPTS and _UNREACHABLE.search(str(error))
            # With a registry down, 500 images must not each sit through the whole back-off.
            is_down = self._failures[registry] >= _FAILURES_IN_A_ROW
            return _is_temporary(error) and not (is_unreachable or is_down)

        def cause(error: BaseException) -> str:
            why = "the registry limits its rate" if _BUSY.search(str(error)) else "the transfer failed"
            return f"{name}: {why}"

        try:
            result = retry(
                call,
                attempts=self._settings.pull_attempts,
                first_wait=self._settings.backoff_seconds,
                retry_if=is_worth_retrying,
                sleep=self._sleep,
                announce=cause,
            )
        except InfraError as error:
            self._failures[registry] += _is_temporary(error)
            if _BUSY.search(str(error)):
                raise InfraError(f"{error}. {ADVICE}") from error
            raise
        self._failures[registry] = 0
        return result

    def _sleep(self, seconds: float) -> None:
        end = monotonic() + seconds
        while (left := end - monotonic()) > 0:
            self._raise_if_stopped()
            sleep(min(left, 0.1))


def _is_temporary(error: BaseException) -> bool:
    """Whether another try may work within a minute or so."""
    text = str(error)
    if not isinstance(error, InfraError) or isinstance(error, PermanentFault | QuotaSpent) or _PULL_LIMIT.search(text):
        return False
    return bool(_BUSY.search(text) or not _FINAL.search(text))
