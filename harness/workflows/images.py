"""Builds, pulls, pins and removes a set's images."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from time import monotonic, time

from harness.errors import HarnessError, InfraError, InputError
from harness.images.fetcher import ImageFetcher
from harness.images.ledger import removable
from harness.images.names import ImageNames, with_verifier_images
from harness.images.settings import ImageSettings, Pin, read_lock, write_lock
from harness.images.supply import ImageSupply
from harness.logs import Logger
from harness.sandbox.registry import connect
from harness.tasks.task import Task
from harness.threads import start_thread

_log = Logger(__name__)

_SECONDS_BETWEEN_SAVES = 2
# Tags move, so older pins are asked for again.
_PARTIAL_SECONDS = 24 * 3600


def fetch_images(tasks: Sequence[Task], settings: ImageSettings, *, build: bool) -> tuple[int, int, list[HarnessError]]:
    """Builds or pulls the missing images. Returns how many were asked for, how many are here now, and the failures."""
    tasks = with_verifier_images(tasks)
    tasks = [task for task in tasks if task.recipe] if build else _pulled(tasks)
    if not tasks:
        raise InputError("no task of this set has a recipe to build from: use `harness images pull`")
    with connect() as backend, ImageSupply(backend, settings) as supply:
        images = list({supply.name(task): task for task in tasks}.values())
        supply.expect(images)
        failures = supply.fetch_expected()
        if any(task.hosts for task in tasks):
            try:
                supply.relay_image()
            except InfraError as error:
                _log.warning(error)
        return len(images), sum(bool(supply.present(task)) for task in images), list(failures.values())


def lock_images(tasks: Sequence[Task], settings: ImageSettings, out: Path) -> int:
    """Pins the images that are here as they are, and the others as the registry has them. Returns how many.

    Until it has them all they are kept beside `out`, from where the next call goes on.
    """
    earlier = read_lock(out) if out.exists() else {}
    unfinished = out.with_name(f"{out.name}.partial")
    is_recent = unfinished.exists() and time() - unfinished.stat().st_mtime < _PARTIAL_SECONDS
    got = read_lock(unfinished) if is_recent else {}
    settings = settings.model_copy(update={"lock": None})
    names = ImageNames(settings)
    images = {names.listed(task): task for task in _pulled(with_verifier_images(tasks))}
    lacking = {name: task for name, task in images.items() if name not in got}
    if len(lacking) < len(images):
        _log.info(f"Going on from {unfinished}: {len(images) - len(lacking)} of {len(images)} images are pinned")

    failures, saved = [], monotonic()
    try:
        with closing(_pins(lacking, settings)) as found:
            for name, pin in found:
                if isinstance(pin, Exception):
                    failures.append(pin)
                    continue
                got[name] = pin
                if monotonic() - saved > _SECONDS_BETWEEN_SAVES:
                    _keep_partial(unfinished, got)
                    saved = monotonic()
    finally:
        _keep_partial(unfinished, got)
    if failures:
        raise InfraError(
            f"{len(failures)} of {len(images)} images could not be pinned, so {out} is not written. "
            f"The same command goes on with those. The first: {failures[0]}"
        )
    write_lock(out, earlier | {name: got.pop(name) for name in images})
    _keep_partial(unfinished, got)  # what is left belongs to another set
    return len(images)


def _pins(images: Mapping[str, Task], settings: ImageSettings) -> Generator[tuple[str, Pin | Exception], None, None]:
    """Each name with its pin, or with why it has none, as they come."""
    waiting, answers = SimpleQueue[str](), SimpleQueue[tuple[str, Pin | Exception]]()
    for name in images:
        waiting.put(name)
    with connect() as backend, ImageSupply(backend, settings) as supply:
        fetcher = ImageFetcher(backend.images, settings, backend.cancellation.raise_if_closed)

        def pin(task: Task) -> Pin:
            digest = None if supply.present(task) else fetcher.remote_digest(supply.name(task))
            if digest:
                return Pin(digest=digest)
            with supply.use(task) as image:
                return supply.pins.of(task, image)

        def work() -> None:
            with suppress(Empty):
                while not backend.cancellation.closed.is_set():
                    name = waiting.get_nowait()
                    try:
                        answers.put((name, pin(images[name])))
                    except Exception as error:  # noqa: BLE001 - the caller waits for an answer to each name
                        answers.put((name, error))

        # An executor's threads would keep the process alive after Ctrl-C, for as long as a registry stalls.
        for _ in range(settings.pull_workers):
            start_thread(work)
        for _ in images:
            yield answers.get()


def _keep_partial(path: Path, pins: dict[str, Pin]) -> None:
    if pins:
        write_lock(path, pins)
    else:
        path.unlink(missing_ok=True)


def prune_images(
    tasks: Sequence[Task] | None, settings: ImageSettings, say: Callable[[str], None], *, dry_run: bool
) -> tuple[int, int]:
    """Removes this tool's images and agents' tools, or the images of `tasks`. Returns how many went and stay."""
    with connect() as backend, ImageSupply(backend, settings) as supply:
        only = None if tasks is None else set(filter(None, map(supply.present, with_verifier_images(tasks))))
        if not dry_run:
            backend.sweep()
        found, kept = removable(backend.images, only), 0
        if tasks is None and backend.capabilities.tools:
            found |= {tools: partial(backend.tools.remove, tools) for tools in backend.tools.ids()}
        for name, remove in found.items():
            try:
                if not dry_run:
                    remove()
                say(f"{'Would remove' if dry_run else 'Removed'} {name}")
            except InfraError as error:
                kept += 1
                say(f"Kept {name}: {error}")
    return len(found) - kept, kept


def _pulled(tasks: Sequence[Task]) -> list[Task]:
    pulled = [task for task in tasks if not task.recipe]
    if not pulled:
        raise InputError("every task of this set is built from a recipe: use `harness images build`")
    return pulled
