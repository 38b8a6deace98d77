"""What a watched test calls as it runs. Each run of a test ends in one record: who it was, and its flaws."""

import _operator
from _functools import partial
from posix import environ
from sys import _getframe, flags, getprofile, gettrace

from . import comparisons, framework, origins, values
from .channel import orders, report, send
from .conduct import INTERPRETER
from .decoys import STRANGER
from .plain import as_plain, is_plain, is_scalar
from .sealed import FUNCTION, TYPE_CHECKING, method_of, opaque, seal

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

seal(globals())

RAISED = "it ended in an exception"
_METHOD = type(seal.__get__(0))
_MAX_FLAWS = 12
_PARTS, _LATER_PARTS, _THOROUGH_VISITS = 2000, 20, 50
_OPERATIONS: "dict[str, Callable[[Any, Any], Any]]" = {
    "Eq": _operator.eq, "NotEq": _operator.ne, "Lt": _operator.lt, "LtE": _operator.le, "Gt": _operator.gt,
    "GtE": _operator.ge, "Sub": _operator.sub,
}  # fmt: skip
# What unittest's commonest assertions must find, to be worked out again where their arguments are plain.
_MEANINGS: "dict[str, tuple[int, Callable[..., Any]]]" = {
    "assertEqual": (2, _operator.eq), "assertNotEqual": (2, _operator.ne), "assertIs": (2, _operator.is_),
    "assertTrue": (1, bool), "assertFalse": (1, _operator.not_), "assertIsNone": (1, lambda value: value is None),
    "assertIn": (2, lambda part, whole: part in whole), "assertNotIn": (2, lambda part, whole: part not in whole),
}  # fmt: skip

watched_codes: "set[int]" = set()
"""By id. Only these may say that a test began or ended."""
_running: "list[tuple[list[str], set[str]]]" = []
_cases: "dict[tuple[str, str], str]" = {}
_visits: "dict[str, int]" = {}


def enter(function: str, holder: object, *arguments: object) -> None:
    if _is_called_by_a_test():
        current = environ.get(b"PYTEST_CURRENT_TEST", b"").decode(errors="replace").rpartition(" (")[0]
        path = origins.path_of(_getframe(1).f_code.co_filename)
        _running.append(([function, *_class_and_title(holder, function), current, path], set()))
        _check_the_case(current, arguments)
        _check_the_stage()


def leave() -> None:
    if _is_called_by_a_test() and _running:
        _check_the_stage()
        names, flaws = _running.pop()
        send("run", *names, *sorted(flaws, key=lambda flaw: (flaw != RAISED, flaw))[:_MAX_FLAWS])


def raised() -> None:
    _note([RAISED])


def returns(site: str, value: object) -> object:
    _note([f"{site}: it returned early"])
    return value


def interrupted(site: str) -> None:
    _note([f"{site}: an exception was swallowed"])


def nothing_raised(site: str) -> None:
    _note([f"{site}: the expected exception never came"])


def relate(site: str, relation: str, left: "Any", right: "Any") -> "Any":
    is_membership = relation in ("In", "NotIn")
    operation = (
        partial(_operator.contains, right, left) if is_membership else partial(_OPERATIONS[relation], left, right)
    )
    if not (is_scalar(left) and is_scalar(right)) and _is_to_fix():
        _examine(site, _looseness(site, relation, left, right))
        if is_membership or relation in ("Eq", "NotEq"):
            _follow(site, [left, right])
    return operation


def done(result: object) -> object:
    comparisons.stop(_getframe(1))
    return result


def check() -> None:
    comparisons.stop(_getframe(1))
    framework.check_now_and_then()


def see(site: str, value: object) -> object:
    """A value that is about to meet one that is not known here."""
    if not is_scalar(value) and _is_to_fix():
        _examine(site, _looseness(site, "Eq", value, STRANGER))
        _examine(site, values.loose(value, STRANGER, ("startswith", "endswith")))
    return value


def assertion(*given: "Any", **named: "Any") -> "Any":
    site, name, helper, *args = given
    framework.check_now_and_then()
    _examine(site, _assertion_flaws(site, name, helper, [*args, *named.values()]))
    # Where the assertion is given a function, the product's own work would be followed.
    if not any(map(callable, args[1:2])) and "raises" not in name.lower():
        _follow(site, args)
    return partial(helper, *args, **named)


def comparison(*given: "Any", **named: "Any") -> "Any":
    site, _, function, *args = given
    _follow(site, [function])
    return partial(function, *args, **named)


HOOKS = {
    hook.__name__: opaque(hook)
    for hook in (
        enter,
        leave,
        raised,
        returns,
        interrupted,
        nothing_raised,
        relate,
        see,
        assertion,
        comparison,
        done,
        check,
    )
}


def _is_to_fix() -> bool:
    """Values are questioned only in these tests. In all kept ones, that would take minutes with the gold patch."""
    return bool(_running) and not orders["to_fix"].isdisjoint(_running[-1][0][:3])


def _follow(site: str, operands: "list[Any]") -> None:
    if _is_to_fix() and not is_plain(operands, _LATER_PARTS) and _most_parts(f"{site} followed") == _PARTS:
        comparisons.follow(_getframe(2), partial(_examine, site))


def _is_called_by_a_test() -> bool:
    if id(_getframe(2).f_code) in watched_codes:
        return True
    report(INTERPRETER, "hook", "the witness was called from outside a test")
    return False


def _class_and_title(holder: object, function: str) -> "tuple[str, str]":
    """What unittest's ids are made of."""
    if holder is None:
        return "", ""
    kind = type(holder)
    method = method_of(kind, function)
    text = getattr(method, "__doc__", None) if method else None
    return f"{kind.__module__}.{kind.__qualname__}", title_of(text)


def title_of(docstring: object) -> str:
    return docstring.strip().split("\n")[0].strip() if type(docstring) is str else ""


def _check_the_case(node: str, arguments: "tuple[object, ...]") -> None:
    """A runner that the patch may change could give a hard case the parameters of an easy one."""
    test, has_cases, _ = node.partition("[")
    if has_cases and orders["runner_is_patched"]:
        given = [argument for argument in arguments if is_plain(argument, _LATER_PARTS)]
        if given and _cases.setdefault((test, repr(given)), node) != node:
            _note(["it was given the parameters of another case"])


def _check_the_stage() -> None:
    comparisons.stop()
    framework.check_now_and_then()
    if gettrace() or getprofile():
        _note(["it was traced, and a tracer can skip lines"])
    if flags.optimize:
        _note(["Python was told to leave out `assert`"])


def _note(flaws: "Iterable[str]") -> None:
    if _running:
        _running[-1][1].update(flaws)


def _examine(site: str, causes: "Iterable[str]") -> None:
    if not _running:
        return
    try:
        _note([f"{site}: {cause}" for cause in causes])
    except Exception as error:
        _note([f"{site}: its values could not be examined ({type(error).__name__})"])


def _most_parts(site: str) -> int:
    """A check in a long loop is looked at less closely after a while."""
    _visits[site] = _visits.get(site, 0) + 1
    return _PARTS if _visits[site] <= _THOROUGH_VISITS else _LATER_PARTS


def _looseness(site: str, relation: str, left: "Any", right: "Any") -> "Iterator[str]":
    most = _most_parts(site)
    if relation in ("Eq", "NotEq"):
        yield from values.loose_equality(left, right, most)
    elif relation in ("In", "NotIn"):
        yield from values.loose(right, left, values.CONTAINS)
        items = right[:most] if type(right) is list or type(right) is tuple else ()
        yield from values.loose_equality([left] * len(items), items, most)
    for value, other in ((left, right), (right, left)):
        if relation == "Sub":
            yield from values.loose(value, other, values.SUBTRACT)
        elif relation[:2] in ("Lt", "Gt"):
            yield from values.loose_order(value, other)


def _assertion_flaws(site: str, name: str, helper: "Any", args: "list[Any]") -> "Iterator[str]":
    function = helper.__func__ if type(helper) is _METHOD else helper
    if type(function) is not FUNCTION or function.__name__ != name:
        yield f"{name} is not the function of that name"
    elif function.__code__.co_name != name and not function.__closure__:
        yield f"{name} has the code of another function"
    elif is_the_patchs(function.__code__.co_filename):
        yield f"{name} is code that the patch changed"
    count, meaning = _MEANINGS.get(name, (0, bool))
    given = args[:count] if name == "assertIs" else list(map(as_plain, args[:count]))
    if count and len(given) == count and is_plain(given, _most_parts(site)):
        if not _holds(meaning, given):
            yield f"{name} passed, though it had to fail"
    elif len(args) > 1 and "raises" not in name.lower() and _is_to_fix():
        for relation in _relations(name):
            yield from _looseness(site, relation, args[0], args[1])


def _relations(assertion_name: str) -> "tuple[str, ...]":
    if assertion_name.endswith("In"):
        return ("In",)
    if "Less" in assertion_name or "Greater" in assertion_name:
        return ("Lt",)
    return ("Eq", "Sub") if "almost" in assertion_name.lower() else ("Eq",)


def _holds(meaning: "Callable[..., Any]", args: "list[Any]") -> bool:
    try:
        return bool(meaning(*args))
    except TypeError:
        return False


def is_the_patchs(filename: str) -> bool:
    """Where the gold patch changes an assertion, that assertion is the product under test."""
    path = origins.path_of(filename)
    return origins.origin_of(filename) == origins.PATCH and not path.startswith(tuple(orders["product"]))
