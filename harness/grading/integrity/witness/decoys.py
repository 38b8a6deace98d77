"""Values that differ from an expected one, and that a true comparison must turn down."""

from posix import urandom

from .plain import SCALARS, SEQUENCES, SLOT, base_of
from .sealed import TYPE_CHECKING, members_of, mro_of, seal

if TYPE_CHECKING:
    from typing import Any

seal(globals())

COUNT = 8
STRANGER = urandom(6).hex()
"""Equal to nothing. It also stands in where the other side of a comparison is unknown."""
_FAR_NUMBER = -(10**15 + 37)
_MAX_DEPTH = 4


def near(other: "Any") -> "list[object]":
    """The same each time, so that a verdict does not vary."""
    close = [_near(other, step, 0) for step in range(COUNT)]
    return [*(item for item in close if item is not other), object(), STRANGER]


def far(other: object) -> "list[object]":
    """For a container, whose true members may well lie close together."""
    kind = base_of(other, (bytes, int, float))
    alike = [STRANGER.encode()] if kind is bytes else [kind(_FAR_NUMBER)] if kind else []
    return [*alike, object(), STRANGER]


def _near(value: "Any", step: int, depth: int) -> object:
    """A value of the same kind that differs a little. The value itself if there is none."""
    kind = base_of(value, (bool, *SCALARS, *SEQUENCES, dict))
    if type(value).__name__ == "ndarray" and value.size and value.dtype.kind in "biufc" and not step:
        return ~value if value.dtype.kind == "b" else value + abs(value) + 1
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
        return {STRANGER: 0} if kind is dict else kind([STRANGER])
    key = list(items)[place] if kind is dict else place
    close = _near(items[key], step, depth + 1)
    items[key] = STRANGER if close is items[key] else close
    return kind(items)


def blank(value: object, is_filled: bool) -> object:
    """An object of the same class with none of its state, or with other values in all of its fields."""
    members = [member for base in mro_of(type(value)) for member in members_of(base).items()]
    slots = [member for _, member in members if type(member) is SLOT]
    try:
        fields = object.__getattribute__(value, "__dict__") if "__dict__" in dict(members) else {}
        if not (fields or slots) or "__del__" in dict(members):
            return value
        empty = object.__new__(type(value))
        if is_filled and fields:
            object.__getattribute__(empty, "__dict__").update(dict.fromkeys(fields, (STRANGER,)))
        for slot in slots if is_filled else ():
            slot.__set__(empty, (STRANGER,))
    except (TypeError, AttributeError):
        return value
    return empty
