"""The one place that knows the user's secrets. What is stored, logged or printed passes through it.

A secret is known by its value: that of a variable which is named like one, the password in a URL, or one that was
given to `hide`. Text that has the shape of a key counts too, wherever it came from.
"""

import base64
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from urllib.parse import quote, unquote

BLANK = "[redacted]"
# A shorter value is a placeholder, such as EMPTY, and blanking it would damage ordinary text.
_SHORTEST = 8
# Under a name that says what it is, this many characters are a secret even if they are words.
_PASSPHRASE = 16
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)?|CREDENTIALS?|AUTH|(_PAT|_PWD))S?(_|\d*$)", re.I)
_PUBLIC_NAME = re.compile(r"(CACHE|PUBLIC|GPG|RESTORE)_KEY|_(FILE|PATH|DIR|SOCK|URL|URI|NAME|USER|USERNAME)$", re.I)
# Such as MATRIX_KEY, which may hold a run's own name.
_VAGUE_NAME = re.compile(r"(?!.*(API|ACCESS|PRIVATE|MASTER|TOKEN|SECRET|PASS|CREDENTIAL|AUTH)).*KEY", re.I)
_USER_INFO = re.compile(r"(?<=://)([^/\s:@\"']{0,256})(?::([^/\s\"']{1,1024}))?@")
# A proxy's address may lack its scheme, and people leave any character of its password unescaped.
_WHOLE_ADDRESS = re.compile(r"(?:\w+://)?([^/\s:@]+):(?!//|\d+/)(\S{1,1024})@[\w.-]+(?::\d+)?/?")
_VENDOR_KEY = re.compile(
    r"(?<![\w-])((?:sk-|sk_live_|gh[pousr]_|github_pat_|glpat-|hf_|xox[abp]-|xai-|gsk_|AIza|pypi-AgE)[\w-]{16,1024})",
    re.A,
)
_LABELLED_KEY = re.compile(
    r"(?:(?:api|access|secret)[_-]?key|token|secret|password|bearer)\\?[\"']?[ =:]{1,4}\\?[\"']?([\w+/.=~-]{16,1024})",
    re.I | re.A,
)
_WORD = re.compile(r"[A-Z]?[a-z]{1,20}|[A-Z]{1,20}|(?:[A-Z]?[a-z]{3,20}){1,6}+|\d{1,14}|\w{0,3}")
_EXAMPLE = re.compile(r"example|your|xxxxx|123456|abcdef", re.I)
_hidden: dict[str, str] = {}


def hide(value: str, name: str = "a key") -> None:
    """From now on, and in this whole process, the value is a secret."""
    _hidden[value.strip()] = name


def hide_secrets_in(text: str) -> str:
    """Takes note of the passwords and keys in a URL or a command, and gives it back."""
    for password in (*passwords_in(text), *_keys_in(text, _VENDOR_KEY, _LABELLED_KEY)):
        hide(password, "a password or key from the settings")
    return text


def passwords_in(text: str) -> Iterator[str]:
    """A token often stands in a URL as the user's name."""
    whole = _WHOLE_ADDRESS.fullmatch(text)
    for user, password in [whole.groups()] if whole else _USER_INFO.findall(text):
        if password:
            yield from (password, unquote(password), base64.b64encode(_bytes(unquote(f"{user}:{password}"))).decode())
        if _is_random(user):
            yield user


def without_password(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def redact(text: str) -> str:
    """For prose, such as an error or a trajectory. Never for what is graded."""
    if len(text) < _SHORTEST:
        return text
    for value in _known():
        text = text.replace(value, BLANK)
    for shape in (_VENDOR_KEY, _LABELLED_KEY):
        text = shape.sub(lambda found: found[0].replace(found[1], BLANK) if _is_random(found[1]) else found[0], text)
    return _USER_INFO.sub(lambda found: f"{found[1]}:{BLANK}@" if found[2] else found[0], text)


def mask(data: bytes, is_public: Callable[[bytes], bool] = lambda value: False) -> bytes:
    """For data, such as a log or a table. Its length stays, and so do values that could be there by chance."""
    for value in map(_bytes, distinctive()):
        if value in data and not is_public(value):
            data = data.replace(value, b"*" * len(value))
    return data


def known_secret_in(data: bytes) -> str | None:
    """Names a secret of this user's that the data holds, without giving it away."""
    return next((name for value, name in distinctive().items() if _bytes(value) in data), None)


def secret_in(text: str) -> str | None:
    """The same for a setting, where whatever looks like a key is one."""
    if any(_keys_in(text, _LABELLED_KEY)) or any(not is_ordinary(found[1]) for found in _USER_INFO.findall(text)):
        return known_secret_in(_bytes(text)) or "what looks like a key or a password"
    return secret_in_file(_bytes(text))


def secret_in_file(data: bytes) -> str | None:
    """The same for code or a manual, whose examples may look like passwords but not like a vendor's key."""
    has_key = any(_keys_in(data.decode("latin-1"), _VENDOR_KEY))
    return known_secret_in(data) or ("what looks like a key" if has_key else None)


def is_ordinary(value: str) -> bool:
    """Whether it could be in a text by chance, as `postgres`, `not-needed` and `gpt-4o-mini` could."""
    return all(_WORD.fullmatch(part) for part in re.split(r"[-_.,/:= ${}<>|]", value))


def distinctive() -> Mapping[str, str]:
    """The known secrets that no text holds by chance, each with its name."""
    return _spellings(*_sources())[1]


def _known() -> Mapping[str, str]:
    return _spellings(*_sources())[0]


def _sources() -> tuple[tuple[tuple[str, str], ...], tuple[tuple[str, str], ...]]:
    return tuple(os.environ.items()), tuple(_hidden.copy().items())


@lru_cache(maxsize=1)
def _spellings(
    variables: tuple[tuple[str, str], ...], hidden: tuple[tuple[str, str], ...]
) -> tuple[dict[str, str], dict[str, str]]:
    """All of them, and the distinctive ones. The longest come first, since one may hold another."""
    names, vague = dict(hidden), set()
    for name, value in variables:
        names |= dict.fromkeys(passwords_in(value), f"the password in {name}")
        if _SECRET_NAME.search(name) and not _PUBLIC_NAME.search(name) and not os.path.exists(value):  # noqa: PTH110
            names[value.strip()] = f"the value of {name}"
            if _VAGUE_NAME.match(name):
                vague.add(value.strip())
    spellings = [
        (spelling, name, is_ordinary(value) and (len(value) < _PASSPHRASE or value in vague))
        for value, name in names.items()
        if len(value) >= _SHORTEST
        for spelling in (value, json.dumps(value)[1:-1], quote(_bytes(value), safe=""))
    ]
    spellings.sort(key=lambda entry: -len(entry[0]))
    every = {spelling: name for spelling, name, _ in spellings}
    return every, {spelling: name for spelling, name, ordinary in spellings if not ordinary}


def _keys_in(text: str, *shapes: re.Pattern[str]) -> Iterator[str]:
    return (found[1] for shape in shapes for found in shape.finditer(text) if _is_random(found[1]))


def _is_random(value: str) -> bool:
    """As a generated key is, and a name or an example in a manual is not."""
    longest = max(re.split(r"[\W_]", value), key=len)
    changes = len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", value))
    is_mixed = changes >= 2 or len(re.findall(r"[a-z][A-Z]{2}", value)) >= 2
    return len(longest) >= 12 and is_mixed and not _EXAMPLE.search(value)


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
