"""Values and methods that can be judged without running any code of the patch."""

from gc import get_referents

from .sealed import CODE, FUNCTION, TYPE_CHECKING, members_of, mro_of, seal

if TYPE_CHECKING:
    from typing import Any

seal(globals())

SCALARS = (str, bytes, int, float)
SEQUENCES = (list, tuple)
SLOT = type(vars(FUNCTION)["__globals__"])
_PLAIN = frozenset({*SCALARS, bool, complex, type(None)})
_COMPARISONS = frozenset({"__eq__", "__ne__", "__contains__", "__bool__", "__len__"})
_MOST_STATE = 2000
_PURE_BUILTINS = (
    "NotImplemented", "abs", "all", "any", "bool", "bytes", "dict", "float", "frozenset", "int", "isinstance", "hash",
    "iter", "len", "list", "max", "min", "round", "set", "sorted", "str", "sum", "tuple", "type", "zip",
)  # fmt: skip
_PURE_METHODS = ("casefold", "items", "join", "keys", "lower", "split", "strip", "upper", "values")


def is_scalar(value: object) -> bool:
    return type(type(value)) is type and type(value) in _PLAIN


def is_plain(value: "Any", most: int) -> bool:
    """Made of Python's own values alone, so that comparing it runs no other code."""
    pending = [value]
    while pending and most > 0:
        value, most = pending.pop(), most - 1
        if any(type(value) is kind for kind in (list, tuple, dict, set, frozenset)):
            pending += get_referents(value)[: most + 1]
        elif not is_scalar(value):
            return False
    return not pending


def as_plain(value: "Any") -> object:
    """The string that an object of a subclass, such as Django's SafeString, is, if it compares as one."""
    kind = base_of(value, (str, bytes))
    bases = mro_of(type(value))
    if not kind or any(not _COMPARISONS.isdisjoint(members_of(base)) for base in bases[: bases.index(kind)]):
        return value
    return kind.__getitem__(value, slice(None))


def base_of(value: object, kinds: "tuple[type, ...]") -> "Any":
    return next((kind for kind in kinds if issubclass(type(value), kind)), None)


def memory_of(value: object) -> object:
    """All that the object's methods could remember, where they name only its plain fields and harmless builtins.

    None for any other object.
    """
    bases = [base for base in mro_of(type(value)) if "__module__" in members_of(base)]
    members = {key: member for base in reversed(bases) for key, member in members_of(base).items()}
    fields = {*(object.__getattribute__(value, "__dict__") if "__dict__" in members else ()), *_slots(members)}
    state = [part for part in get_referents(value) if part is not type(value)]
    if not is_plain(state, _MOST_STATE) or not fields.isdisjoint((*dir(FUNCTION), *dir(property), *dir(type))):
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
