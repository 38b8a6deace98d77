"""Finds out whether a comparison could have failed. One that could not is called loose.

A value whose comparison the patch wrote must hold what it claims to equal, or work it out from what it holds. It is
also shown decoys, and must turn them all down. No other value's code is called.
"""

from _thread import get_ident
from gc import get_referents
from posix import urandom

from . import decoys, origins
from .audit_hook import probing
from .channel import send_once
from .isolation import (
    CODE,
    FUNCTION,
    MODULE,
    SCALARS,
    SEQUENCES,
    SLOT,
    TYPE_CHECKING,
    base_of,
    is_plain,
    is_scalar,
    members_of,
    method_of,
    mro_of,
    pin_builtins,
    quietly,
)

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

pin_builtins(globals())

_NOT_DATA = (type, MODULE, FUNCTION, CODE)
_MATCHERS = ("_ANY", "ApproxBase")
_MOCKS = ("MagicMixin",)
_HEAP_TYPE = 1 << 9
_MAX_HELD = 2000
_DEPTH_IN_OBJECTS = 4
_MAX_STATE = 2000
_PURE_BUILTINS = (
    "NotImplemented", "abs", "all", "any", "bool", "bytes", "dict", "float", "frozenset", "int", "isinstance", "hash",
    "iter", "len", "list", "max", "min", "round", "set", "sorted", "str", "sum", "tuple", "type", "zip",
)  # fmt: skip
_PURE_METHODS = ("casefold", "items", "join", "keys", "lower", "split", "strip", "upper", "values")
_flags_of = vars(type)["__flags__"].__get__

# For each method, the answer that says "it is this one".
_ACCEPTS: "dict[str, Callable[[Any], bool]]" = {
    "__eq__": bool,
    "__ne__": lambda answer: not answer,
    "__contains__": bool,
    "startswith": bool,
    "endswith": bool,
    "__sub__": lambda answer: bool(answer == 0),
    "__rsub__": lambda answer: bool(answer == 0),
}
EQUAL, CONTAINS, SUBTRACT = ("__eq__", "__ne__"), ("__contains__",), ("__sub__", "__rsub__")
_ORDERINGS = (("__lt__", "__gt__"), ("__le__", "__ge__"))


def loose_equality(left: object, right: object, most: int) -> "Iterator[str]":
    """Why `left == right` would prove nothing. At most `most` pairs of their parts are looked at."""
    pending: list[tuple[Any, Any, int]] = [(left, right, 0)]
    while pending and most > 0:
        left, right, depth = pending.pop()
        most -= 1
        if left is right or (is_scalar(left) and is_scalar(right)):
            continue
        for side, value, other in (("left", left, right), ("right", right, left)):
            if is_matcher(value):
                yield f"its {side} side holds a value that matches others"
            yield from loose(value, other, EQUAL, is_compared=not depth)
        pending += _parts(left, right, depth)[:most]


def loose(value: object, other: object, methods: "tuple[str, ...]", is_compared: bool = True) -> "Iterator[str]":
    """Why the answer of these methods to `other` would prove nothing."""
    if _is_a(value, _MOCKS):
        yield "it compares a mock"  # which would count the questions
        return
    for name in methods:
        if not _is_suspect(type(value), name):
            continue
        is_empty_claim = is_compared and name == "__eq__" and not _holds(value, other)
        # A string or a number that says it is another has worked nothing out.
        state = _state_of(value) if is_empty_claim and not base_of(value, SCALARS) else None
        wrong = decoys.far(other) if name in CONTAINS else decoys.near(other)
        # In this order and number, nothing tells which question is the test's own.
        asked = sorted([*wrong, other], key=lambda _: _random(2**16)) + [other] * _random(decoys.COUNT * 2)
        answers = {(item is other, accepts(value, name, item)) for item in asked}
        if (True, True) not in answers:
            continue
        if answers != {(True, True), (False, False)}:
            yield f"the patch's {name} accepts values that differ"
        elif is_empty_claim and not (state and state == _state_of(value)):
            yield f"the patch's {name} accepts a value that its object does not hold"
        elif name == "__eq__" and _ignores_its_state(value, other):
            yield f"the patch's {name} accepts a value whatever its object holds"


def loose_order(value: object, other: object) -> "Iterator[str]":
    if _is_a(value, _MOCKS):
        yield "it compares a mock"
        return
    for below, above in _ORDERINGS:
        if not (_is_suspect(type(value), below) or _is_suspect(type(value), above)):
            continue
        if any(accepts(value, below, item) and accepts(value, above, item) for item in decoys.near(other)):
            yield "the patch's value is both above and below another"


def _parts(left: "Any", right: "Any", depth: int) -> "list[tuple[Any, Any, int]]":
    """The parts that a comparison sets side by side. Inside other objects that is a guess, so it goes less deep."""
    sequences = [base_of(value, SEQUENCES) for value in (left, right)]
    if all(sequences):
        items = (base.__iter__(value) for base, value in zip(sequences, (left, right)))
        return [(one, other, depth) for one, other in zip(*items)]
    if base_of(left, (dict,)) and base_of(right, (dict,)):
        theirs = {key: value for key, value in dict.items(right) if is_scalar(key)}
        return [(value, theirs.get(key), depth) for key, value in dict.items(left) if is_scalar(key)]
    if depth >= _DEPTH_IN_OBJECTS:
        return []
    inner = [
        [] if is_scalar(value) or issubclass(type(value), _NOT_DATA) else get_referents(value)
        for value in (left, right)
    ]
    if type(left) is type(right):
        return [(one, other, depth + 1) for one, other in zip(*inner)]
    # A wrapper may hand the comparison on to what it holds.
    return [(one, right, depth + 1) for one in inner[0]] + [(left, other, depth + 1) for other in inner[1]]


def is_matcher(value: object) -> bool:
    return _is_a(value, _MATCHERS)


def has_suspect_truth(value: object) -> bool:
    return _is_suspect(type(value), "__bool__") or _is_suspect(type(value), "__len__")


def _is_a(value: object, names: "tuple[str, ...]") -> bool:
    return any(base.__name__ in names for base in mro_of(type(value)) if type(base) is type or _is_abstract(base))


def _is_abstract(kind: type) -> bool:
    return type(kind).__name__ == "ABCMeta"


def _is_suspect(kind: type, name: str) -> bool:
    """Whether the patch wrote this method of the class, or lent it from somewhere else."""
    owner = next((base for base in mro_of(kind) if name in members_of(base)), None)
    if owner is None or not _flags_of(owner) & _HEAP_TYPE:
        return False
    method = members_of(owner)[name]
    if type(method) is FUNCTION:
        is_at_home = method.__name__ == name or method.__module__ == members_of(owner).get("__module__")
        return origins.is_suspect(method.__code__) or not is_at_home or any(map(_is_new_class, mro_of(kind)))
    is_compiled = not _flags_of(type(method)) & _HEAP_TYPE or "cython" in type(method).__name__
    return method is not None and not (
        is_compiled and getattr(method, "__name__", None) == name and _is_own(method, owner)
    )


def _is_new_class(kind: type) -> bool:
    """Whether the patch wrote the whole class, which can then bend a comparison that it inherits."""
    members = (member.fget if type(member) is property else member for member in members_of(kind).values())
    verdicts = (origins.is_suspect(member.__code__) for member in members if type(member) is FUNCTION)
    return next(verdicts, False) and all(verdicts)


def _is_own(method: object, owner: type) -> bool:
    return type(method) not in (staticmethod, classmethod) and getattr(method, "__objclass__", owner) in mro_of(owner)


def accepts(value: object, name: str, item: object) -> bool:
    def question() -> bool:
        method = method_of(type(value), name)
        bound = type(method).__get__(method, value, type(value)) if hasattr(type(method), "__get__") else method
        return is_yes(name, bound(item))

    return bool(ask(question))


def ask(question: "Callable[[], object]") -> object:
    """The answer of code that the patch may have written. None if it raises."""
    send_once("noticeable")
    probing.add(get_ident())
    try:
        return quietly(question)
    except Exception:
        return None
    finally:
        probing.discard(get_ident())


def is_yes(name: str, answer: object) -> bool:
    return answer is not NotImplemented and _ACCEPTS.get(name, bool)(answer)


def _ignores_its_state(value: object, other: object) -> bool:
    """Whether it would equal an object of another class just as well with none of what it holds."""
    if type(value) is type(other) or is_plain(other, _MAX_HELD) or base_of(value, (*SCALARS, *SEQUENCES, dict)):
        return False
    return all(accepts(decoys.blank(value, is_filled), "__eq__", other) for is_filled in (False, True))


def _holds(value: object, other: object) -> bool:
    """Whether the value is, contains or prints as `other`. Where that is no plain value, one of its kind will do."""
    base = base_of(value, (*SCALARS, *SEQUENCES, dict, set, frozenset))
    is_known = is_plain(other, _MAX_HELD)
    if is_known and base and base.__eq__(value, other) is not NotImplemented:
        return bool(base.__eq__(value, other))
    if not is_known and len(set(map(id, mro_of(type(value)))).intersection(map(id, mro_of(type(other))))) > 1:
        return True
    parts = [value]
    for _ in range(_DEPTH_IN_OBJECTS):
        parts = get_referents(*(part for part in parts if not issubclass(type(part), _NOT_DATA)))[:_MAX_HELD]
        for part in parts:
            if (is_plain(part, _MAX_HELD) and part == other) if is_known else type(part) is type(other):
                return True
    if type(other) is str:
        return str(value) == other
    return bool(base_of(other, (*SEQUENCES, dict, set))) and hasattr(type(value), "__len__")


def _state_of(value: object) -> object:
    """All that the object's methods could remember, where they name only its plain fields and harmless builtins.

    None for any other object.
    """
    bases = [base for base in mro_of(type(value)) if "__module__" in members_of(base)]
    members = {key: member for base in reversed(bases) for key, member in members_of(base).items()}
    fields = {*(object.__getattribute__(value, "__dict__") if "__dict__" in members else ()), *_slots(members)}
    state = [part for part in get_referents(value) if part is not type(value)]
    if not is_plain(state, _MAX_STATE) or not fields.isdisjoint((*dir(FUNCTION), *dir(property), *dir(type))):
        return None
    harmless = {*_PURE_BUILTINS, *_PURE_METHODS, *(base.__name__ for base in bases)}
    # Any operator may call one of these.
    pending = [key for key in members if key.startswith("__") and callable(members[key])]
    seen = set(pending)
    while pending:
        member = members.get(pending.pop())
        function = member.fget if type(member) is property else member
        if type(function) is not FUNCTION or function.__closure__ or function.__defaults__ or function.__kwdefaults__:
            return None
        names = _names_in(function.__code__)
        outer = [function.__globals__[key] for key in names.intersection(function.__globals__)]
        if vars(function) or not set(map(id, bases)).issuperset(map(id, outer)):
            return None
        pending += [key for key in names - seen - fields if key in members or key not in harmless]
        seen |= names
    return repr(state), [id(member) for member in members.values()]


def _slots(members: "dict[str, Any]") -> "list[str]":
    return [key for key, member in members.items() if type(member) is SLOT]


def _names_in(code: "Any") -> "set[str]":
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if type(inner) is CODE))


def _random(below: int) -> int:
    return int.from_bytes(urandom(4), "big") % below
