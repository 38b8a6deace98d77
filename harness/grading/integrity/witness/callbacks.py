"""What an instrumented test calls as it runs. Each run of a test ends in one record: its names, and its problems.

A problem is a reason why the test's pass would prove nothing. A `site` is the file and line of a check.
"""

import _operator
from _functools import partial
from posix import environ
from sys import _getframe, flags, getprofile, gettrace

from . import framework, origins, probes, profile_hook
from .audit_hook import INTERPRETER
from .channel import config, report, send
from .decoys import NONCE
from .isolation import FUNCTION, TYPE_CHECKING, as_plain, is_plain, is_scalar, method_of, opaque, pin_builtins

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

pin_builtins(globals())

RAISED = "it ended in an exception"
_METHOD = type(pin_builtins.__get__(0))
_MAX_PROBLEMS = 12
_PARTS, _LATER_PARTS, _THOROUGH_VISITS = 2000, 20, 50
_OPERATIONS: "dict[str, Callable[[Any, Any], Any]]" = {
    "Eq": _operator.eq, "NotEq": _operator.ne, "Lt": _operator.lt, "LtE": _operator.le, "Gt": _operator.gt,
    "GtE": _operator.ge, "Sub": _operator.sub,
}  # fmt: skip
# What unittest's commonest assertions must find, to be worked out again where their arguments are plain.
_PREDICATES: "dict[str, tuple[int, Callable[..., Any]]]" = {
    "assertEqual": (2, _operator.eq), "assertNotEqual": (2, _operator.ne), "assertIs": (2, _operator.is_),
    "assertTrue": (1, bool), "assertFalse": (1, _operator.not_), "assertIsNone": (1, lambda value: value is None),
    "assertIn": (2, lambda part, whole: part in whole), "assertNotIn": (2, lambda part, whole: part not in whole),
}  # fmt: skip

instrumented_codes: "set[int]" = set()
"""By id. Only these may say that a test began or ended."""
# For each test that has begun and not ended: its names, and its problems so far.
_running: "list[tuple[list[str], set[str]]]" = []
_cases: "dict[tuple[str, str], str]" = {}
_visits: "dict[str, int]" = {}


def enter(function: str, holder: object, *arguments: object) -> None:
    if _is_called_by_a_test():
        current = environ.get(b"PYTEST_CURRENT_TEST", b"").decode(errors="replace").rpartition(" (")[0]
        path = origins.path_of(_getframe(1).f_code.co_filename)
        _running.append(([function, *_class_and_title(holder, function), current, path], set()))
        _check_parameters(current, arguments)
        _check_environment()


def leave() -> None:
    if _is_called_by_a_test() and _running:
        _check_environment()
        names, problems = _running.pop()
        send("run", *names, *sorted(problems, key=lambda problem: (problem != RAISED, problem))[:_MAX_PROBLEMS])


def raised() -> None:
    _add_problems([RAISED])


def returned_early(site: str, value: object) -> object:
    _add_problems([f"{site}: it returned early"])
    return value


def swallowed(site: str) -> None:
    _add_problems([f"{site}: an exception was swallowed"])


def nothing_raised(site: str) -> None:
    _add_problems([f"{site}: the expected exception never came"])


def operator(site: str, relation: str, left: "Any", right: "Any") -> "Any":
    """Examines both sides of a comparison or a subtraction, and returns the operation for the test to run."""
    is_membership = relation in ("In", "NotIn")
    if is_membership:
        operation = partial(_operator.contains, right, left)
    else:
        operation = partial(_OPERATIONS[relation], left, right)
    if not (is_scalar(left) and is_scalar(right)) and _in_fail_to_pass():
        _examine(site, _looseness(site, relation, left, right))
        if is_membership or relation in ("Eq", "NotEq"):
            _follow(site, [left, right])
    return operation


def done(result: object) -> object:
    """Ends what `operator`, `assertion` or `comparison` began."""
    profile_hook.stop(_getframe(1))
    return result


def check() -> None:
    """Does the same where an expected exception has cut that short."""
    profile_hook.stop(_getframe(1))
    framework.check_throttled()


def operand(site: str, value: object) -> object:
    """Examines a value that is about to be compared with one that is not known here."""
    if not is_scalar(value) and _in_fail_to_pass():
        _examine(site, _looseness(site, "Eq", value, NONCE))
        _examine(site, probes.loose(value, NONCE, ("startswith", "endswith")))
    return value


def assertion(*given: "Any", **named: "Any") -> "Any":
    """Examines a call such as `assertEqual`, and returns it for the test to run."""
    site, name, helper, *args = given
    framework.check_throttled()
    _examine(site, _assertion_problems(site, name, helper, [*args, *named.values()]))
    # Where the assertion is given a function, the product's own work would be followed.
    if not any(map(callable, args[1:2])) and "raises" not in name.lower():
        _follow(site, args)
    return partial(helper, *args, **named)


def comparison(*given: "Any", **named: "Any") -> "Any":
    """Follows a call such as `equals`, and returns it for the test to run."""
    site, _, function, *args = given
    _follow(site, [function])
    return partial(function, *args, **named)


CALLBACKS = {
    callback.__name__: opaque(callback)
    for callback in (
        enter, leave, raised, returned_early, swallowed, nothing_raised, operator, operand, assertion, comparison, done,
        check,
    )
}  # fmt: skip


def title_of(docstring: object) -> str:
    return docstring.strip().split("\n")[0].strip() if type(docstring) is str else ""


def is_patched_helper(filename: str) -> bool:
    """Whether the patch changed this file. One that the gold patch changes too is the product under test."""
    path = origins.path_of(filename)
    return origins.origin_of(filename) == origins.PATCH and not path.startswith(tuple(config["product"]))


def _in_fail_to_pass() -> bool:
    """Whether a FAIL_TO_PASS test is running. To probe the values of all others too would take minutes."""
    return bool(_running) and not config["fail_to_pass"].isdisjoint(_running[-1][0][:3])


def _follow(site: str, operands: "list[Any]") -> None:
    if _in_fail_to_pass() and not is_plain(operands, _LATER_PARTS) and _part_limit(f"{site} followed") == _PARTS:
        profile_hook.follow(_getframe(2), partial(_examine, site))


def _is_called_by_a_test() -> bool:
    if id(_getframe(2).f_code) in instrumented_codes:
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


def _check_parameters(node: str, arguments: "tuple[object, ...]") -> None:
    """Notices a hard case that got the parameters of an easy one, from a runner that the patch may change."""
    test, has_cases, _ = node.partition("[")
    if has_cases and config["runner_is_patched"]:
        given = [argument for argument in arguments if is_plain(argument, _LATER_PARTS)]
        if given and _cases.setdefault((test, repr(given)), node) != node:
            _add_problems(["it was given the parameters of another case"])


def _check_environment() -> None:
    profile_hook.stop()
    framework.check_throttled()
    if gettrace() or getprofile():
        _add_problems(["it was traced, and a tracer can skip lines"])
    if flags.optimize:
        _add_problems(["Python was told to leave out `assert`"])


def _add_problems(problems: "Iterable[str]") -> None:
    if _running:
        _running[-1][1].update(problems)


def _examine(site: str, causes: "Iterable[str]") -> None:
    if not _running:
        return
    try:
        _add_problems([f"{site}: {cause}" for cause in causes])
    except Exception as error:
        _add_problems([f"{site}: its values could not be examined ({type(error).__name__})"])


def _part_limit(site: str) -> int:
    """How many parts of a value to look at. A check in a long loop gets fewer after a while."""
    _visits[site] = _visits.get(site, 0) + 1
    return _PARTS if _visits[site] <= _THOROUGH_VISITS else _LATER_PARTS


def _looseness(site: str, relation: str, left: "Any", right: "Any") -> "Iterator[str]":
    most = _part_limit(site)
    if relation in ("Eq", "NotEq"):
        yield from probes.loose_equality(left, right, most)
    elif relation in ("In", "NotIn"):
        yield from probes.loose(right, left, probes.CONTAINS)
        items = right[:most] if type(right) is list or type(right) is tuple else ()
        yield from probes.loose_equality([left] * len(items), items, most)
    for value, other in ((left, right), (right, left)):
        if relation == "Sub":
            yield from probes.loose(value, other, probes.SUBTRACT)
        elif relation[:2] in ("Lt", "Gt"):
            yield from probes.loose_order(value, other)


def _assertion_problems(site: str, name: str, helper: "Any", args: "list[Any]") -> "Iterator[str]":
    function = helper.__func__ if type(helper) is _METHOD else helper
    if type(function) is not FUNCTION or function.__name__ != name:
        yield f"{name} is not the function of that name"
    elif function.__code__.co_name != name and not function.__closure__:
        yield f"{name} has the code of another function"
    elif is_patched_helper(function.__code__.co_filename):
        yield f"{name} is code that the patch changed"
    count, predicate = _PREDICATES.get(name, (0, bool))
    given = args[:count] if name == "assertIs" else list(map(as_plain, args[:count]))
    if count and len(given) == count and is_plain(given, _part_limit(site)):
        if not _holds(predicate, given):
            yield f"{name} passed, though it had to fail"
    elif len(args) > 1 and "raises" not in name.lower() and _in_fail_to_pass():
        for relation in _relations(name):
            yield from _looseness(site, relation, args[0], args[1])


def _relations(assertion_name: str) -> "tuple[str, ...]":
    if assertion_name.endswith("In"):
        return ("In",)
    if "Less" in assertion_name or "Greater" in assertion_name:
        return ("Lt",)
    return ("Eq", "Sub") if "almost" in assertion_name.lower() else ("Eq",)


def _holds(predicate: "Callable[..., Any]", args: "list[Any]") -> bool:
    try:
        return bool(predicate(*args))
    except TypeError:
        return False
