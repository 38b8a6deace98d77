"""Builds, pulls, pins and removes a set's images."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.errors import HarnessError, InfraError, InputError
from harness.images.fetcher import ImageFetcher
from harness.images.ledger import removable
from harness.images.names import ImageNames
from harness.images.settings import ImageSettings, Pin, read_lock, write_lock
from harness.images.supply import ImageSupply
from harness.logs import Logger
from harness.sandbox.registry import connect
from harness.tasks.task import Task

_log = Logger(__name__)


def fetch_images(tasks: Sequence[Task], settings: ImageSettings, *, build: bool) -> tuple[int, int, list[HarnessError]]:
    """Builds or pulls the missing images. Returns how many were asked for, how many are here now, and the failures."""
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
    """Pins the images that are here as they are, and the others as the registry has them. Returns how many."""
    pins = read_lock(out) if out.exists() else {}
    settings = settings.model_copy(update={"lock": None})
    names = ImageNames(settings)
    images = {names.listed(task): task for task in _pulled(tasks)}
    with (
        ThreadPoolExecutor(settings.pull_workers) as pool,
        connect() as backend,
        ImageSupply(backend, settings) as supply,
    ):
        fetcher = ImageFetcher(backend.images, settings, backend.cancellation.closed.is_set)

        def pin(task: Task) -> Pin:
            digest = None if supply.present(task) else fetcher.remote_digest(supply.name(task))
            if digest:
                return Pin(digest=digest)
            with supply.use(task) as image:
                return supply.pin(task, image)

        write_lock(out, pins | dict(zip(images, pool.map(pin, images.values()), strict=True)))
    return len(images)


def prune_images(
    tasks: Sequence[Task] | None, settings: ImageSettings, say: Callable[[str], None], *, dry_run: bool
) -> tuple[int, int]:
    """Removes this tool's images, or those of `tasks` among them. Returns how many went and how many stay."""
    with connect() as backend, ImageSupply(backend, settings) as supply:
        only = None if tasks is None else set(filter(None, map(supply.present, tasks)))
        if not dry_run:
            backend.sweep()
        found, kept = removable(backend.images, only), 0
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
