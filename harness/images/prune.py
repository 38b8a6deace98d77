"""Finds the images that this tool brought, built or warmed."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from harness.images.layer import BUILT_LABEL
from harness.images.ledger import WARM_LABEL, Ledger, own_images, remove_image
from harness.sandbox.engine import Engine

_CHILDREN_FIRST = ("swe-harness/task", "swe-harness/environment", "swe-harness/base")


@dataclass(frozen=True)
class Removable:
    name: str
    remove: Callable[[], None]


def removable(engine: Engine, only: Collection[str] | None = None) -> Sequence[Removable]:
    """In an order that the engine accepts. With `only`, the images of those ids and their warm layers."""
    ledger = Ledger(engine)
    warm = own_images(engine, WARM_LABEL)
    built = own_images(engine, BUILT_LABEL)
    parents = {entry.name: entry.id for entry in ledger.entries()}
    parents |= {name: built[name]["Id"] for name in sorted(built.keys() - warm.keys(), key=_depth)}
    layers = [name for name, image in warm.items() if only is None or image["Labels"][WARM_LABEL] in only]
    return [
        *(Removable(name, partial(remove_image, engine, name)) for name in layers),
        *(
            Removable(name, partial(ledger.remove, name, image))
            for name, image in parents.items()
            if only is None or image in only
        ),
    ]


def _depth(name: str) -> tuple[int, str]:
    kind = name.partition(":")[0]
    return _CHILDREN_FIRST.index(kind) if kind in _CHILDREN_FIRST else len(_CHILDREN_FIRST), name
