"""Checks that the test runner, its assertions and the tests' own modules stay as they were when they were imported."""

import sys
from _operator import attrgetter, is_
from gc import get_referents
from time import perf_counter

from . import origins
from .channel import config, report
from .isolation import FUNCTION, TYPE_CHECKING, members_of, method_of, mro_of, pin_builtins

if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

pin_builtins(globals())

ALTERED = "alters_framework"
_PACKAGES = ("unittest", "pytest", "_pytest", "pluggy")
_HELPER_MODULES = ("sympy.utilities.pytest", "sympy.utilities.runtests", "numpy.testing", "pandas._testing")
# Django's runner, pytest's own plug-ins and Cython set these. Each would cost a run of the gold patch to clear.
_SET_BY_RUNNERS = (
    "process_setup", "init_worker", "_getini_unknown_type", "_", "showwarning", "formatwarning", "isgenerator",
)  # fmt: skip
_FREE_CHECKS = 20
_STANDARD_LIBRARY = str(sys.modules["os"].__file__).rpartition("/")[0] + "/"
_REST_FACTOR = 50
_code_of = attrgetter("__code__")

# Each entry: its name, the live namespace, a copy as last seen, one as first seen, and its class, if it has one.
_namespaces: "list[list[Any]]" = []
_classes: "list[type]" = []
_ancestries: "list[tuple[type, ...]]" = []
_standard: "set[str]" = set()
_functions: "list[Any]" = []
_codes: "list[Any]" = []
_checks = 0
_rests_until = 0.0


def is_framework(name: str) -> bool:
    return name.partition(".")[0] in _PACKAGES or name.startswith(_HELPER_MODULES)


def remember(name: str, namespace: "dict[str, Any]", filename: str) -> None:
    """Takes a snapshot of a module that has just been loaded, for `check`."""
    path, origin = origins.path_of(filename), origins.origin_of(filename)
    if path in config["patched"]:
        return  # it is product, which may do with itself as it likes
    count = len(_functions)
    _remember(name, namespace, None)
    for key, value in list(namespace.items()):
        if issubclass(type(value), type) and members_of(value).get("__module__") == name:
            _remember(f"{name}.{key}", members_of(value), value)
            _classes.append(value)
            _ancestries.append(mro_of(value))
    if origin == origins.PATCH and len(_functions) > count:
        report(ALTERED, path, f"{path} is not as the image had it")
    if origin == origins.LIBRARY:
        for code in _codes[count:]:
            if origins.path_of(code.co_filename) in config["patched"]:
                report(ALTERED, name, f"{name} was imported with code of the patch in it")


def remember_if_standard(name: str, namespace: "dict[str, Any]", filename: str) -> None:
    """The same for the standard library. Much else alters it, so only the patch's own functions count there."""
    if filename.startswith(_STANDARD_LIBRARY) and "-packages/" not in filename and name not in _standard:
        _standard.add(name)
        known = dict(namespace)
        _namespaces.append([name, namespace, known, known, None])


def check_imports(namespace: "dict[str, Any]", imported: "Mapping[str, tuple[str, str]]") -> None:
    """Reports a name that a test module took from a library, and that the product rebound during the import."""
    for name, (source, name_there) in imported.items():
        module = getattr(sys.modules.get(source), "__dict__", {})
        is_from_a_library = origins.origin_of(module.get("__file__") or "<frozen >") == origins.LIBRARY
        if is_from_a_library and _is_code(module.get(name_there)) and namespace.get(name) is not module[name_there]:
            subject = f"{namespace.get('__name__', '')}.{name}"
            report(ALTERED, subject, f"{subject} is not what the tests import")


def remember_builtins() -> None:
    _remember("builtins", vars(sys.modules["builtins"]), None)


def check_throttled() -> None:
    """Checks every time at first, and later for a small share of the time, at moments that no patch can foresee."""
    global _checks, _rests_until
    _checks += 1
    began = perf_counter()
    if _checks <= _FREE_CHECKS or began >= _rests_until or config["calibrating"]:
        check()
        _rests_until = began + _REST_FACTOR * (perf_counter() - began)


def check() -> None:
    """Reports what has changed since the snapshots, and output that passes through the patch."""
    for entry in list(_namespaces):
        name, live, last, first, owner = entry
        if len(live) != len(last) or not all(map(is_, live.values(), last.values())):
            entry[2] = dict(live)
            _compare(name, entry[2], first, owner)
    if not all(map(is_, map(_code_of, _functions), _codes)):
        for place, function in enumerate(_functions):
            if function.__code__ is not _codes[place]:
                _codes[place] = function.__code__
                report(ALTERED, function.__qualname__, f"the code of {function.__qualname__} was replaced")
    if not all(map(is_, map(mro_of, _classes), _ancestries)):
        for place, kind in enumerate(_classes):
            if mro_of(kind) is not _ancestries[place]:
                _ancestries[place] = mro_of(kind)
                report(ALTERED, kind.__qualname__, f"{kind.__qualname__} was given other base classes")
    for stream in (sys.stdout, sys.stderr):
        writer = method_of(type(stream), "write")
        if type(writer) is FUNCTION and origins.is_suspect(writer.__code__):
            report("prints_results", "", "the runner's output passes through code of the patch")


def replace_codes(codes: "Mapping[Any, Any]") -> None:
    """Gives each function its new code, and takes that for no alteration."""
    for function, code in codes.items():
        function.__code__ = code
    _codes[:] = [codes.get(function, code) for function, code in zip(_functions, _codes)]


def _remember(name: str, live: "Mapping[str, Any]", owner: "type | None") -> None:
    known = dict(live)
    _namespaces.append([name, live, known, known, owner])
    functions = [value for value in known.values() if type(value) is FUNCTION]
    if owner is None:
        functions = [function for function in functions if function.__globals__ is live or is_framework(name)]
    _functions.extend(functions)
    _codes.extend(map(_code_of, functions))


def _compare(name: str, now: "dict[str, Any]", known: "dict[str, Any]", owner: "type | None") -> None:
    above = [members_of(base) for base in mro_of(owner)[1:]] if owner else [vars(sys.modules["builtins"])]
    # A test module's data holds expected values. Elsewhere, data is the runner's own state.
    guards_data = owner is None and name.rpartition(".")[2].startswith("test_")
    for key in {*now, *known}:
        if name in _standard:
            new = now.get(key)
            altered = new is not known.get(key) and _leads_to_the_patch(new)
        elif key in known:
            was = known[key]
            altered = now.get(key) is not was and (_is_code(was) or (guards_data and not key.startswith("__")))
        else:
            altered = name != "builtins" and _is_code(now[key]) and any(_is_code(outer.get(key)) for outer in above)
        if altered and key not in _SET_BY_RUNNERS:
            report(ALTERED, f"{name}.{key}", f"{name}.{key} was replaced")


def _is_code(value: object) -> bool:
    is_descriptor = any("__get__" in members_of(base) for base in mro_of(type(value)))
    return callable(value) or is_descriptor or type(value) is type(sys)


def _leads_to_the_patch(value: "Any") -> bool:
    """Whether it is a function of the patch's, or a method, a partial or an object that calls one."""
    if issubclass(type(value), type) or not callable(value):
        return False
    parts: list[Any] = [value, *get_referents(value), members_of(type(value)).get("__call__")]
    return any(type(part) is FUNCTION and origins.is_suspect(part.__code__) for part in parts)
