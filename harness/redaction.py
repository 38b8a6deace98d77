"""The one place that knows the user's secrets. What is stored, logged or printed passes through it.

A secret is known by its value: that of a variable which is named like one, the password in a URL, or one that was
given to `hide`. `key_shapes.py` recognises the keys that are not known, by how they look.
"""

import base64
import html
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

from harness.key_shapes import (
    KEY_IN_SETTING,
    LABELLED_KEY,
    USER_INFO,
    VENDOR_KEY,
    code_has_key,
    keys_in,
    looks_generated,
    replace_keys,
)

BLANK = "[redacted]"
# A shorter value is a placeholder, such as EMPTY, and blanking it would damage ordinary text.
_SHORTEST = 8
# Under a name that says what it is, this many characters are a secret even if they are words.
_PASSPHRASE = 16
_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|(?<![A-Z])(AUTH|PASS)|_PAT|_PWD)S?(_|\d*$)", re.I
)
_PUBLIC_NAME = re.compile(r"(CACHE|PUBLIC|GPG|RESTORE)_KEY|_(FILE|PATH|DIR|SOCK|URL|URI|NAME|USER|USERNAME)$", re.I)
# Other names, such as MATRIX_KEY and AUTH_HOST, are taken at their word only for a value that looks generated.
_SURE_NAME = re.compile(
    r"((API|ACCESS|PRIVATE|MASTER|SECRET)_?KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)?|_PAT|_PWD)$", re.I
)
# A proxy's address may lack its scheme, and people leave any character of its password unescaped.
_WHOLE_ADDRESS = re.compile(r"(?:\w+://)?([^/\s:@]+):(?!//|\d+/)(\S{1,1024})@[\w.-]+(?::\d+)?/?")
# A local server's key, or a tokenizer's mark, which is called a token too.
_PLACEHOLDER = re.compile(r"no.key|not.needed|placeholder|^<", re.I)
_MADE_UP = re.compile(r"test|dummy|fake|example|changeme", re.I)
_WORD = re.compile(r"[A-Z]?[a-z]{1,20}|[A-Z]{1,20}|(?:[A-Z]?[a-z]{3,20}){1,6}+|\d{1,14}|\w{0,3}")
_hidden: dict[str, str] = {}


def hide(value: str, name: str = "a key") -> None:
    """Makes the value a known secret, for the rest of this process."""
    _hidden[value.strip()] = name


def hide_secrets_in(text: str) -> str:
    """Hides the passwords and keys in a URL or a command, and returns it unchanged."""
    for password in (*passwords_in(text), *keys_in(text, VENDOR_KEY, LABELLED_KEY)):
        hide(password, "a password or key from the settings")
    return text


def hide_vendor_keys_in(text: str) -> None:
    """Hides only the vendors' keys in a project's file: its other keys may be made up for its tests."""
    for key in keys_in(text, VENDOR_KEY):
        hide(key, "a vendor's key")


def passwords_in(text: str) -> Iterator[str]:
    """Each spelling of the passwords in the text's URLs, and a token that stands there as the user's name."""
    whole = _WHOLE_ADDRESS.fullmatch(text)
    logins = [whole.groups()] if whole else USER_INFO.findall(text)
    for user, password in logins:
        if password:
            yield from (password, unquote(password), base64.b64encode(_bytes(unquote(f"{user}:{password}"))).decode())
        if looks_generated(user):
            yield user


def without_password(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def redact(text: str) -> str:
    """Blanks the known secrets, and what looks like a key, in prose such as an error. Never for what is graded."""
    if len(text) < _SHORTEST:
        return text
    for value in _known().every:
        text = text.replace(value, BLANK)
    return replace_keys(text, BLANK)


def mask(data: bytes, is_public: Callable[[bytes], bool] = lambda value: False) -> bytes:
    """Stars out the known secrets in data, such as a log. Its length stays, and so do values there by chance."""
    for value in map(_bytes, distinctive()):
        if value in data and not is_public(value):
            data = data.replace(value, b"*" * len(value))
    return data


def known_secret_in(data: bytes) -> str | None:
    """Names a secret of this user's that the data holds, without giving it away."""
    return next((name for value, name in distinctive().items() if _bytes(value) in data), None)


def secret_in(text: str, *, has_key: bool) -> str | None:
    """Names a known secret that the text holds. `has_key` is whether the caller has found one by its shape."""
    if known := known_secret_in(_bytes(text)):
        return known
    return "what looks like a key or a password" if has_key else None


def secret_in_setting(name: str, text: str) -> str | None:
    """As `secret_in`, for the value of a setting. Its name may be enough to make it a secret."""
    has_password = any(not is_ordinary(password) for _, password in USER_INFO.findall(text))
    is_named_so = len(text) >= _SHORTEST and not text.startswith("$") and _is_distinctive(name, text)
    has_key = has_password or is_named_so or any(keys_in(text, KEY_IN_SETTING)) or code_has_key(text)
    return secret_in(text, has_key=has_key)


def is_ordinary(value: str) -> bool:
    """Whether it could be in a text by chance, as `postgres`, `testpass1` and `gpt-4o-mini` could."""
    if len(value) < _PASSPHRASE and _MADE_UP.search(value):
        return True
    return all(_WORD.fullmatch(part) for part in re.split(r"[-_.,/:= ${}<>|]", value))


def distinctive() -> Mapping[str, str]:
    """The known secrets that no text holds by chance, each with its name."""
    return _known().distinctive


class _Spellings(NamedTuple):
    """Each spelling of a known secret, with its name. The longest come first, since one may hold another."""

    every: dict[str, str]
    distinctive: dict[str, str]


def _known() -> _Spellings:
    return _spellings(tuple(os.environ.items()), tuple(_hidden.copy().items()))


@lru_cache(maxsize=1)
def _spellings(variables: tuple[tuple[str, str], ...], hidden: tuple[tuple[str, str], ...]) -> _Spellings:
    secrets = [(value, called, _is_distinctive("SECRET", value)) for value, called in hidden]
    for name, value in variables:
        for password in passwords_in(value):
            secrets.append((password, f"the password in {name}", _is_distinctive("SECRET", password)))
        if _is_secret_name(name) and not os.path.exists(value):  # noqa: PTH110
            secrets.append((value.strip(), f"the value of {name}", _is_distinctive(name, value.strip())))
    spellings = [
        (spelling, called, is_distinctive)
        for value, called, is_distinctive in secrets
        if len(value) >= _SHORTEST
        for spelling in _escaped(value)
    ]
    spellings.sort(key=lambda entry: -len(entry[0]))
    return _Spellings(
        every={spelling: called for spelling, called, _ in spellings},
        distinctive={spelling: called for spelling, called, is_distinctive in spellings if is_distinctive},
    )


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _PUBLIC_NAME.search(name)


def _is_distinctive(name: str, value: str) -> bool:
    name = name.replace("-", "_")
    if not _SURE_NAME.search(name):
        return _is_secret_name(name) and looks_generated(value)
    return not is_ordinary(value) or (len(value) >= _PASSPHRASE and not _PLACEHOLDER.search(value))


def _escaped(value: str) -> set[str]:
    """The value as a URL, a page and the JSON of Python, PHP, Go and .NET spell it, also JSON inside JSON."""
    plain = json.dumps(value)[1:-1]
    by_go = re.sub("[&<>]", lambda found: f"\\u{ord(found[0]):04x}", plain)
    by_dotnet = re.sub("[&<>+'`]", lambda found: f"\\u{ord(found[0]):04X}", plain)
    in_json = {text.replace("/", slash) for text in (plain, by_go, by_dotnet) for slash in ("/", "\\/")}
    twice = {json.dumps(text)[1:-1] for text in in_json}
    return {value, quote(_bytes(value), safe=""), quote(_bytes(value)), html.escape(value), *in_json, *twice}


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
