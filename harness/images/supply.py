"""Makes sure that each task's image is there when its trials need it."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

from harness.errors import HarnessError, InfraError
from harness.images.backlog import Backlog
from harness.images.budget import DiskBudget, ImageState, check_room, has_ample_room, human_size
from harness.images.fetcher import ImageFetcher
from harness.images.names import ImageNames, VerifierImage, verifier_image
from harness.images.pins import ImagePins
from harness.images.quota import QuotaSpent
from harness.images.settings import ImageSettings
from harness.images.stage import SupplyStage, post_stage
from harness.logs import Logger, about_trial
from harness.sandbox.backend import Backend, image_architecture, image_id, image_size
from harness.sandbox.protocol import BuildFailed
from harness.tasks.recipe import OwnEnvironment
from harness.tasks.task import Task
from harness.threads import Once, start_thread

_log = Logger(__name__)

# Pinned, since tests assert on httpbin's answers.
RELAY_ENVIRONMENT = OwnEnvironment(
    python="3.11",
    system_packages=("nftables",),
    pip_packages=("httpbin==0.10.4", "flask==3.1.3", "werkzeug==3.1.9", "gunicorn==23.0.0", "trustme==1.2.1"),
)
_POLL_SECONDS = 0.2
_REMEMBER_FAILURE_SECONDS = 600
_UNREMOVABLE_SECONDS = 60


class _Job(NamedTuple):
    """An image to fetch, or to evict."""

    state: ImageState
    evicts: bool


class ImageSupply:
    """Fetches images in the background, ahead of their trials, and evicts others to keep within the disk budget.

    A run says what to `expect`, holds each image with `use`, and says when a trial is `done`.
    It is safe to use from many threads, if each holds one image at a time.
    """

    def __init__(self, backend: Backend, settings: ImageSettings) -> None:
        self.backend, self.settings, self._images = backend, settings, backend.images
        self.hands_back = False
        """Whether `use` raises HeldUp in place of waiting for a quota, for a caller that has other work."""
        self._names = ImageNames(settings)
        self.pins = ImagePins(backend.images, self._names, settings)
        self._fetcher = ImageFetcher(backend.images, settings, self._raise_if_stopped)
        self._backlog = Backlog(self._fetcher)
        self._budget = DiskBudget(settings.disk_budget)
        self._change = threading.Condition()
        self._states: dict[str, ImageState] = {}
        self._workers = 0
        self._jobs = 0
        self._fetching_all = False
        self._closed = False
        self._emulated: Once[bool] = Once()
        self._warned: set[str] = set()
        if settings.disk_budget:
            for state in self._fetcher.left_over():
                self._states[state.name] = state
                self._budget.count(state)
        post_stage(self.stage)

    def stage(self) -> SupplyStage:
        with self._change:
            return self._backlog.stage()

    def name(self, task: Task) -> str:
        """The image's name, after templates, locks and recipes. Pulls and builds nothing."""
        return self._names.of(task)[0]

    def present(self, task: Task) -> str | None:
        """The id of the task's image, if it is already here."""
        return next(filter(None, (image_id(self._images, name) for name in self._names.of(task))), None)

    def expect(self, tasks: Sequence[Task]) -> None:
        """Take the coming work, an entry a trial, in order: check images, disk and quota, and start pulling ahead."""
        images = {self.name(task): task for task in tasks}
        for wanted in filter(None, map(verifier_image, tasks)):
            self.name(wanted)  # a lock that lacks it is refused before any trial
        missing = [task for task in images.values() if not self.present(task)]
        if missing:
            check_room(self._images, len(missing), self.settings.disk_budget)
            _log.info(f"{len(missing)} of {len(images)} images are not here yet")
            self._fetcher.forecast(self.name(task) for task in missing if not task.recipe)
        with self._change:
            for task in tasks:
                self._state(task).trials += 1
            for task in missing:
                self._backlog.want(self._state(task))
            self._wake()

    @contextmanager
    def use(self, task: Task) -> Iterator[str]:
        """The id of the task's image, pulled or built if need be, and safe from eviction until the block ends."""
        with self._change:
            state = self._state(task)
            state.users += 1
        try:
            while True:
                with self._change:
                    self._wait_for(lambda: not (state.fetching or state.evicting))
                    fetches = state.fetches
                with self._fetcher.ledger.hold(state.name):
                    if image := self.present(task):
                        self.is_emulated(image)  # for its warning
                        yield image
                        return
                self._fetch_now(state, fetches)
        finally:
            with self._change:
                state.users -= 1
                state.idle_since = time.monotonic()
                self._wake()

    def is_emulated(self, image: str) -> bool:
        """Whether the image is for another architecture than the engine's. The user is warned of the first."""
        return self._emulated.get(image, lambda: self._warn_if_emulated(image))

    def relay_image(self) -> str:
        """The name of the image that stands beside a task that needs a network. It is built if it is missing."""
        try:
            return self._images.build_environment(RELAY_ENVIRONMENT, self.settings.build)
        except BuildFailed as error:
            raise BuildFailed(f"the task needs a network, and the image of its relay is missing: {error}") from error

    def for_verifier(self, wanted: VerifierImage) -> str:
        """The id of a separate verifier's image. It waits for no room in the budget, since its trial holds some."""
        if not self.present(wanted):
            self._fetcher.fetch(self.name(wanted), wanted)
        if image := self.present(wanted):
            return image
        raise InfraError(f"{self.name(wanted)} is gone again")

    def done(self, task: Task) -> None:
        """One of the expected trials is over. An image with none left may be evicted."""
        with self._change:
            state = self._state(task)
            state.trials = max(0, state.trials - 1)
            if state.finished and not state.fetching:
                self._backlog.drop(state)
            self._wake()
        self._trim()

    def adopt(self, task: Task, derived: str) -> None:
        """Count an image that was made on top of the task's against the budget, and evict the two together."""
        if not self.settings.disk_budget:
            return
        layer, parent = image_id(self._images, derived), self.present(task)
        if not layer or not parent or layer == parent:
            return
        size = max(0, image_size(self._images, layer) - image_size(self._images, parent))
        with self._change:
            state = self._state(task)
            if not state.evicting:
                state.warm_sizes[layer] = size
                self._budget.count(state)
        self._trim()

    def fetch_expected(self) -> dict[str, HarnessError]:
        """Wait until all that is expected and fits the budget is here. Returns what failed, by name."""
        with self._change:
            self._fetching_all = True
            self._wait_for(lambda: not (self._jobs or self._next_job() or self._backlog.awaits_quota))
            return {state.name: state.failure for state in self._states.values() if state.failure}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Stop pulling."""
        with self._change:
            self._closed = True
            self._change.notify_all()

    def _stopped(self) -> bool:
        return self._closed or self.backend.cancellation.closed.is_set()

    def _raise_if_stopped(self) -> None:
        if self._stopped():
            raise InfraError(self.backend.cancellation.cause)

    def _state(self, task: Task) -> ImageState:
        name = self.name(task)
        state = self._states.get(name) or self._states.setdefault(name, ImageState(name))
        if not state.task:
            state.task, state.order = task, time.monotonic_ns()
            self._budget.count(state)
        return state

    def _wait_for(self, ready: Callable[[], bool]) -> None:
        while not self._change.wait_for(ready, _POLL_SECONDS):
            self._raise_if_stopped()
            self.backend.cancellation.raise_if_stopping()

    def _fetch_now(self, state: ImageState, fetches: int) -> None:
        """Unless a fetch has begun since the image was found missing, ask for one. Then wait for its end."""

        def is_held_up() -> bool:
            return self.hands_back and self._backlog.closed_gate(state) is not None

        with self._change:
            if state.fetches == fetches and time.monotonic() >= state.failed_until:
                self._backlog.need(state)
                self._forget(state)
            self._wait_for(lambda: not state.fetching and (state not in self._backlog.needed or is_held_up()))
            if state in self._backlog.needed:
                self._backlog.needed.remove(state)
                self._change.notify_all()
                raise self._fetcher.gate(state.name).held_up()
            if state.failure:
                raise type(state.failure)(str(state.failure))

    def _wake(self) -> None:
        """Tells waiting threads of a change, and starts workers if there is work for more."""
        self._change.notify_all()
        while self._workers < min(self.settings.pull_workers, self._jobs + self._backlog.queued):
            self._workers += 1
            start_thread(self._work)

    def _work(self) -> None:
        with about_trial(""):  # it serves all trials, whichever started it
            while job := self._take_job():
                if job.evicts:
                    self._evict(job.state)
                else:
                    self._fetch(job.state)

    def _take_job(self) -> _Job | None:
        """Waits for a job, and begins it. None if this worker is no longer wanted."""
        with self._change:
            while not self._stopped():
                if job := self._next_job():
                    self._begin(job)
                    return job
                if not (self._backlog.queued or self._backlog.awaits_quota):
                    break
                self._change.wait(_POLL_SECONDS)
            self._workers -= 1
            return None

    def _next_job(self) -> _Job | None:
        """The fetch that is most pressing or, if the budget has no room for it, an eviction."""
        ahead, needed = self._backlog.next_ahead(), self._backlog.next_needed()
        state = needed or ahead
        if not state:
            return None
        if not self._budget.has_room():
            victim = self._budget.victim(needed)
            return _Job(victim, evicts=True) if victim else None
        # The containers that run now need the rest of the disk more than a later trial needs its image.
        if needed or self._fetching_all or has_ample_room(self._images):
            return _Job(state, evicts=False)
        return None

    def _begin(self, job: _Job) -> None:
        state = job.state
        if job.evicts:
            state.evicting = True
        else:
            state.fetching = True
            state.fetches += 1
            self._backlog.begin(state)
        self._jobs += 1
        self._budget.count(state)

    def _end(self, state: ImageState) -> None:
        with self._change:
            self._jobs -= 1
            if state.fetching:
                self._backlog.end(state)
            state.fetching = state.evicting = False
            state.idle_since = time.monotonic()
            self._budget.count(state)
            self._wake()

    def _fetch(self, state: ImageState) -> None:
        assert state.task
        remember = 0
        try:
            if not self.present(state.task):
                remember = _REMEMBER_FAILURE_SECONDS
                state.own_id, state.size = self._fetcher.fetch(state.name, state.task)
            state.failure = None
        except QuotaSpent:
            with self._change:
                state.failure = None
                self._backlog.put_back(state)
        except Exception as error:  # noqa: BLE001 - whatever it is, it belongs to the threads that wait for the image
            state.failure = error if isinstance(error, HarnessError) else InfraError(f"{state.name}: {error!r}")
            _log.debug("could not get %s: %s", state.name, state.failure)
            state.failed_until = time.monotonic() + remember
        finally:
            self._end(state)
        if self.settings.disk_budget and state.size > self.settings.disk_budget:
            self._warn("budget", f"{state.name} alone takes {human_size(state.size)}, more than the disk budget")
        self._trim()

    def _evict(self, state: ImageState) -> None:
        try:
            self._fetcher.evict(state)
            with self._change:
                self._forget(state)
        except (InfraError, OSError) as error:
            state.unremovable_until = time.monotonic() + _UNREMOVABLE_SECONDS
            self._warn(state.name, f"{state.name} stays, and still counts against the disk budget: {error}")
        finally:
            self._end(state)

    def _forget(self, state: ImageState) -> None:
        state.own_id, state.size, state.warm_sizes = None, 0, {}
        self._budget.count(state)
        self._wake()

    def _trim(self) -> None:
        """Evicts finished images while the budget is exceeded: an image or a layer may be larger than foreseen."""
        while not self._stopped():
            with self._change:
                victim = self._budget.victim() if self._budget.exceeded else None
                if not victim:
                    return
                self._begin(_Job(victim, evicts=True))
            self._evict(victim)

    def _warn_if_emulated(self, image: str) -> bool:
        found = self._images.inspect(image)
        if not (found and found.architecture):
            return False
        made_for = image_architecture(found.architecture)
        host = image_architecture(self.backend.capabilities.architecture)
        if made_for != host:
            self._warn(
                "emulation",
                f"{image} is for {made_for} and this engine is {host}, so it runs emulated, if at all: "
                f"tests are slower and may time out. An image built here from a recipe is {host}",
            )
        return made_for != host

    def _warn(self, topic: str, warning: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            _log.warning(warning)
