"""Keeps the witness's code apart from the code that it watches."""

import builtins
import sys
from _functools import _lru_cache_wrapper
from gc import disable, enable, isenabled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from types import FunctionType
    from typing import Any

FUNCTION: "type[FunctionType]" = type(lambda: None)  # type: ignore[assignment]
CODE = type((lambda: None).__code__)
MODULE = type(builtins)
_BUILTINS = dict(vars(builtins))
# A metaclass can answer for its classes, so these are read through `type` itself.
mro_of: "Callable[[type], tuple[type, ...]]" = vars(type)["__mro__"].__get__
members_of: "Callable[[type], Mapping[str, Any]]" = vars(type)["__dict__"].__get__


def seal(namespace: "dict[str, Any]") -> None:
    """Gives the functions that a module goes on to define the builtins as Python started with them."""
    namespace["__builtins__"] = _BUILTINS


seal(globals())


def method_of(kind: type, name: str) -> "Any":
    return next((members_of(base)[name] for base in mro_of(kind) if name in members_of(base)), None)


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
