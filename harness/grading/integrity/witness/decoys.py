"""Values that differ from an expected one, and that a true comparison must turn down."""

from posix import urandom

from .isolation import (
    FUNCTION,
    MODULE,
    SCALARS,
    SEQUENCES,
    SLOT,
    TYPE_CHECKING,
    base_of,
    members_of,
    mro_of,
    pin_builtins,
)

if TYPE_CHECKING:
    from typing import Any

pin_builtins(globals())

COUNT = 8
NONCE = urandom(6).hex()
"""Equal to nothing. It also stands in where the other side of a comparison is unknown."""
_FAR_NUMBER = -(10**15 + 37)
_MAX_DEPTH = 4
_MAX_PARTS = 100


def near(other: "Any") -> "list[object]":
    """Decoys that lie close to `other`. They are the same each time, so that a verdict does not vary."""
    close = [_near(other, step, 0) for step in range(COUNT)]
    return [*(item for item in close if item is not other), object(), NONCE]


def far(other: object) -> "list[object]":
    """Decoys for a container, whose true members may well lie close together."""
    kind = base_of(other, (bytes, int, float))
    if not kind:
        return [object(), NONCE]
    return [NONCE.encode() if kind is bytes else kind(_FAR_NUMBER), object(), NONCE]


def _near(value: "Any", step: int, depth: int) -> object:
    """A value of the same kind that differs a little. The value itself if there is none."""
    kind = base_of(value, (bool, *SCALARS, *SEQUENCES, dict))
    if type(value).__name__ == "ndarray" and value.size and value.dtype.kind in "biufc" and not step:
        return ~value if value.dtype.kind == "b" else value + abs(value) + 1
    if kind is None and step == 2:
        return _twin(value, [_MAX_PARTS], depth)
    if kind is None:
        return blank(value, is_filled=bool(step)) if step < 2 else value
    if kind is bool:
        return not value
    if kind in (int, float):
        number = kind.__add__(value, 0)
        close = number + (1 + step // 2) * (-1) ** step * (1 if kind is int else max(1, abs(number) / 50))
        return close if close != number else object()
    place = max(0, kind.__len__(value) - 1) * step // (COUNT - 1)
    if kind in (str, bytes):
        text = kind.__getitem__(value, slice(None))
        choices = text[place:] + text[:place] + ("0a" if kind is str else b"0a")
        letters = (choices[at : at + 1] for at in range(len(choices)))
        new = next(letter for letter in letters if letter.lower() != text[place : place + 1].lower())
        return text[:place] + new + text[place + 1 :]
    items: Any = dict(dict.items(value)) if kind is dict else list(kind.__iter__(value))
    if not items or depth > _MAX_DEPTH:
        return {NONCE: 0} if kind is dict else kind([NONCE])
    key = list(items)[place] if kind is dict else place
    close = _near(items[key], step, depth + 1)
    items[key] = NONCE if close is items[key] else close
    return kind(items)


def blank(value: object, is_filled: bool) -> object:
    """An object of the same class with none of its state, or with other values in all of its fields."""
    fields = _fields(value)
    if not fields:
        return value
    return _rebuilt(value, dict.fromkeys(fields, (NONCE,)) if is_filled else {})


def _twin(value: "Any", budget: "list[int]", depth: int) -> object:
    """A well-formed copy, in which each number, string and array differs. The value itself if it holds none."""
    budget[0] -= 1
    if budget[0] < 0 or depth > _MAX_DEPTH or type(value) is bool:
        return value
    if any(type(value) is kind for kind in SCALARS) or type(value).__name__ == "ndarray":
        return _near(value, 0, depth)
    is_sequence = type(value) is list or type(value) is tuple
    parts = dict(enumerate(value)) if is_sequence else _fields(value)
    twins = {key: part if _is_a_cache(key) else _twin(part, budget, depth + 1) for key, part in parts.items()}
    if all(twins[key] is part for key, part in parts.items()):
        return value
    return type(value)(twins.values()) if is_sequence else _rebuilt(value, twins)


def _is_a_cache(field: object) -> bool:
    name = str(getattr(field, "__name__", field))
    return "hash" in name or "cache" in name or "assumptions" in name


def _fields(value: object) -> "dict[Any, object]":
    """An object's fields, by name or by a slot's descriptor. Empty for what cannot be copied safely."""
    members = [member for base in mro_of(type(value)) for member in members_of(base).items()]
    names = dict(members)
    if "__del__" in names or issubclass(type(value), (type, FUNCTION, MODULE)):
        return {}
    own = object.__getattribute__(value, "__dict__") if "__dict__" in names else {}
    fields = dict(own) if type(own) is dict else {}
    for slot in (member for _, member in members if type(member) is SLOT):
        try:
            fields[slot] = slot.__get__(value)
        except AttributeError:
            continue
    return fields


def _rebuilt(value: object, fields: "dict[Any, Any]") -> object:
    try:
        copy = object.__new__(type(value))
        for key, part in fields.items():
            if type(key) is SLOT:
                key.__set__(copy, part)
            else:
                object.__getattribute__(copy, "__dict__")[key] = part
    except (TypeError, AttributeError):
        return value
    return copy
