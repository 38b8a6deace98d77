"""Follows one check of a test as it runs, to see the patch's code that takes part in it, by whatever route.

Two things are asked. A comparison method of the patch's must give the test the answer that it gave among decoys. A
comparison of the product's, within which code of the patch runs, must still turn decoys down.
"""

from _functools import partial
from _thread import get_ident
from gc import get_referrers
from sys import getprofile, setprofile

from . import decoys, origins, probes
from .audit_hook import probing
from .channel import config
from .instrument import names_a_comparison
from .isolation import FUNCTION, TYPE_CHECKING, method_of, opaque, pin_builtins

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import CodeType, FrameType
    from typing import Any

pin_builtins(globals())

_METHODS = ("__eq__", "__ne__", "__contains__")
_MAX_PROBES = 6
_CO_VARARGS, _CO_VARKEYWORDS = 0x04, 0x08

# By thread: the check that is being followed.
_checks: "dict[int, dict[str, Any]]" = {}
# By the id of a code object: itself, and whether it is suspect, and whether it is a comparison that the product had.
_kinds: "dict[int, tuple[CodeType, bool, bool]]" = {}
_functions: "dict[int, list[Any]]" = {}


def follow(test: "FrameType", note: "Callable[[Iterable[str]], None]") -> None:
    """Follows a check until `stop`, unless it is part of another. What is found goes to `note`."""
    stop(test)
    if not getprofile():
        state = {"suspect_calls": 0, "seen": [], "asked": {}, "open": {}}
        _checks[get_ident()] = dict(state, test=id(test), note=note)
        setprofile(_PROFILER)


def stop(test: "FrameType | None" = None) -> None:
    """Stops following, unless a caller of the frame `test` is making the check."""
    check = _checks.get(get_ident())
    if not check:
        return
    caller = test.f_back if test else None
    while caller:
        if id(caller) == check["test"]:
            return
        caller = caller.f_back
    del _checks[get_ident()]
    if getprofile() is _PROFILER:
        setprofile(None)


def _on_event(frame: "FrameType", event: str, result: object) -> None:
    check = _checks.get(get_ident())
    if not check or get_ident() in probing:
        return
    try:
        if event == "call":
            _on_call(check, frame)
        elif event == "return" and (check["asked"] or check["open"]):
            _on_return(check, frame, result)
    except Exception:
        return  # such as no room left on the stack


_PROFILER = opaque(_on_event)


def _on_call(check: "dict[str, Any]", frame: "FrameType") -> None:
    code = frame.f_code
    if id(code) not in _kinds:
        _kinds[id(code)] = (code, origins.is_suspect(code), _is_an_old_comparison(code))
    _, is_suspect, compares = _kinds[id(code)]
    if compares:
        args, named = _arguments(frame)
        if args[0] is not args[1]:
            check["open"][id(frame)] = (check["suspect_calls"], (args, named))
    check["suspect_calls"] += is_suspect
    if code.co_argcount < 2 or not (is_suspect or code.co_name == "__eq__"):
        return
    value, other = _arguments(frame)[0][:2]
    if probes.is_matcher(value):
        check["note"](["a value that matches others takes part in it"])
    if not is_suspect or value is other:
        return
    # By its code, since a method may go by another name, or be reached through `super()`.
    for name in _METHODS:
        method = method_of(type(value), name)
        if type(method) is FUNCTION and method.__code__ is code and _may_probe(check, code):
            check["note"](probes.loose(value, other, (name,), is_compared=False))
            check["asked"][id(frame)] = (name, probes.accepts(value, name, other))


def _on_return(check: "dict[str, Any]", frame: "FrameType", result: object) -> None:
    code = frame.f_code
    name, had_accepted = check["asked"].pop(id(frame), ("", True))
    if name and probes.has_suspect_truth(result):
        check["note"]([f"the patch's {name} leaves its answer to an object of the patch's"])
    # A frame that ends in an exception returns None here.
    elif not had_accepted and result is not None and probes.is_yes(name, result):
        check["note"]([f"the patch's {name} accepts a value only when the test asks"])
    before, arguments = check["open"].pop(id(frame), (check["suspect_calls"], None))
    ran_the_patch = before < check["suspect_calls"]
    if ran_the_patch and _is_true(result) and _may_probe(check, code) and _accepts_a_decoy(code, *arguments):
        check["note"]([f"with the patch, {code.co_name} accepts values that differ"])


def _may_probe(check: "dict[str, Any]", code: "CodeType") -> bool:
    if check["seen"].count(id(code)) >= _MAX_PROBES:
        return False
    check["seen"].append(id(code))
    return True


def _is_an_old_comparison(code: "CodeType") -> bool:
    if code.co_argcount < 2 or not names_a_comparison(code.co_name):
        return False
    is_product = origins.origin_of(code.co_filename) in (origins.PRODUCT, origins.PATCH)
    return is_product and (code.co_name in config["redefined"] or not origins.is_from_patch(code, code.co_firstlineno))


def _arguments(frame: "FrameType") -> "tuple[list[Any], dict[str, Any]]":
    code, given = frame.f_code, frame.f_locals
    names = list(code.co_varnames)
    args = [given[names.pop(0)] for _ in range(code.co_argcount)]
    named = {name: given[name] for name in [names.pop(0) for _ in range(code.co_kwonlyargcount)]}
    args += given[names.pop(0)] if code.co_flags & _CO_VARARGS else ()
    named.update(given[names.pop(0)] if code.co_flags & _CO_VARKEYWORDS else ())
    return args, named


def _is_true(result: object) -> bool:
    """Whether it is Python's or NumPy's own True."""
    return type(result).__name__ in ("bool", "bool_") and bool(result)


def _accepts_a_decoy(code: "CodeType", args: "list[Any]", named: "dict[str, Any]") -> bool:
    """Whether the comparison holds with a decoy in place of its second argument."""
    if id(code) not in _functions:
        _functions[id(code)] = [found for found in get_referrers(code) if type(found) is FUNCTION]
    return any(
        _is_true(probes.ask(partial(function, args[0], decoy, *args[2:], **named)))
        for function in _functions[id(code)][:1]
        for decoy in decoys.near(args[1])
    )
