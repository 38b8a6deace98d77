"""Keeps the witness apart from the code that it watches: it hides, and it looks at objects without running them."""

import builtins
import sys
from _functools import _lru_cache_wrapper
from gc import disable, enable, get_referents, isenabled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from types import FunctionType
    from typing import Any

FUNCTION: "type[FunctionType]" = type(lambda: None)  # type: ignore[assignment]
CODE = type((lambda: None).__code__)
MODULE = type(builtins)
SCALARS = (str, bytes, int, float)
SEQUENCES = (list, tuple)
SLOT = type(vars(FUNCTION)["__globals__"])
_PLAIN = frozenset({*SCALARS, bool, complex, type(None)})
_COMPARISONS = frozenset({"__eq__", "__ne__", "__contains__", "__bool__", "__len__"})
_BUILTINS = dict(vars(builtins))
# A metaclass can answer for its classes, so these are read through `type` itself.
mro_of: "Callable[[type], tuple[type, ...]]" = vars(type)["__mro__"].__get__
members_of: "Callable[[type], Mapping[str, Any]]" = vars(type)["__dict__"].__get__


def pin_builtins(namespace: "dict[str, Any]") -> None:
    """Gives the functions that a module goes on to define the builtins as Python started with them."""
    namespace["__builtins__"] = _BUILTINS


pin_builtins(globals())


def opaque(function: "Callable[..., Any]") -> "Callable[..., Any]":
    """The same function, with no attribute that leads to its code or globals. A cache of size 0 stores nothing."""
    wrapper: Callable[..., Any] = _lru_cache_wrapper(function, 0, False, tuple)
    return wrapper


def quietly(work: "Callable[..., Any]", *args: object) -> "Any":
    """Does work of the witness's own, with no warning for a test to count, and no collection of garbage."""
    warnings = vars(sys.modules.get("warnings", MODULE("none")))
    filters, collects = warnings.get("filters"), isenabled()
    warnings["filters"] = [("ignore", None, Warning, None, 0)]
    disable()
    try:
        return work(*args)
    finally:
        warnings["filters"] = filters
        if collects:
            enable()


def method_of(kind: type, name: str) -> "Any":
    return next((members_of(base)[name] for base in mro_of(kind) if name in members_of(base)), None)


def is_scalar(value: object) -> bool:
    return type(type(value)) is type and type(value) in _PLAIN


def is_plain(value: "Any", most: int) -> bool:
    """Whether it is made of Python's own values alone, so that comparing it runs no other code."""
    pending = [value]
    while pending and most > 0:
        value, most = pending.pop(), most - 1
        if any(type(value) is kind for kind in (list, tuple, dict, set, frozenset)):
            pending += get_referents(value)[: most + 1]
        elif not is_scalar(value):
            return False
    return not pending


def as_plain(value: "Any") -> object:
    """The plain string of a subclass that compares as one, such as Django's SafeString. Any other value as it is."""
    kind = base_of(value, (str, bytes))
    bases = mro_of(type(value))
    if not kind or any(not _COMPARISONS.isdisjoint(members_of(base)) for base in bases[: bases.index(kind)]):
        return value
    return kind.__getitem__(value, slice(None))


def base_of(value: object, kinds: "tuple[type, ...]") -> "Any":
    """The first of these types that the value has, or None. `isinstance` would ask the value for its class."""
    return next((kind for kind in kinds if issubclass(type(value), kind)), None)
