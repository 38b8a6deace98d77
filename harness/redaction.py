"""The one place that knows the user's secrets. What is stored, logged or printed passes through it.

A secret is known by its value: that of a variable which is named like one, the password in a URL, or one that was
given to `hide`. Text that has the shape of a key counts too, wherever it came from.
"""

import base64
import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from urllib.parse import quote, unquote

BLANK = "[redacted]"
# A shorter value is a placeholder, such as EMPTY, and blanking it would damage ordinary text.
_SHORTEST = 8
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)?|CREDENTIALS?|AUTH|(_PAT|_PWD))S?(_|\d*$)", re.I)
_PUBLIC_NAME = re.compile(r"(CACHE|PUBLIC|GPG|RESTORE)_KEY|_(FILE|PATH|DIR|SOCK|URL|URI|NAME|USER|USERNAME)$", re.I)
_USER_INFO = re.compile(r"(?<=://)([^/\s:@\"']{0,256})(?::([^/\s\"']{1,1024}))?@")
_BARE_USER_INFO = re.compile(r"[^/\s:@]+:[^/\s]+@[\w.-]+(:\d+)?/?")
_VENDOR_KEY = re.compile(
    r"(?<![\w-])(?:sk-|sk_live_|gh[pousr]_|github_pat_|glpat-|hf_|xox[abp]-|xai-|gsk_|AIza|pypi-AgE)[\w-]{16,1024}",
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


def hide_passwords(url: str) -> str:
    """Takes note of the password in a URL, and gives the URL back."""
    for password in passwords_in(url):
        hide(password, "a URL's password")
    return url


def passwords_in(text: str) -> Iterator[str]:
    """A token often stands in a URL as the user's name, and a proxy's address may lack its scheme."""
    for user, password in _USER_INFO.findall(f"://{text}" if _BARE_USER_INFO.fullmatch(text) else text):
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
    for value in set(_shaped_like_keys(text)):
        text = text.replace(value, BLANK)
    return _USER_INFO.sub(lambda found: f"{found[1]}:{BLANK}@" if found[2] else found[0], text)


def mask(data: bytes, public: str = "") -> bytes:
    """For data, such as a log or a table. Its length stays, as do ordinary words and whatever is in `public`."""
    for value in distinctive():
        if (spelled := _bytes(value)) in data and value not in public:
            data = data.replace(spelled, b"*" * len(spelled))
    return data


def secret_in(text: str) -> str | None:
    """Names a secret that the text holds, without giving it away."""
    for value, name in distinctive().items():
        if value in text:
            return name
    if any(_shaped_like_keys(text)):
        return "what looks like a key"
    is_real = (password and not is_ordinary(password) for _, password in _USER_INFO.findall(text))
    return "a URL's password" if any(is_real) else None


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
    names = dict(hidden)
    for name, value in variables:
        names |= dict.fromkeys(passwords_in(value), f"the password in {name}")
        if _SECRET_NAME.search(name) and not _PUBLIC_NAME.search(name) and not os.path.exists(value):  # noqa: PTH110
            names[value.strip()] = f"the value of {name}"
    spellings = [
        (spelling, name, is_ordinary(value))
        for value, name in names.items()
        if len(value) >= _SHORTEST
        for spelling in (value, json.dumps(value)[1:-1], quote(_bytes(value), safe=""))
    ]
    spellings.sort(key=lambda entry: -len(entry[0]))
    every = {spelling: name for spelling, name, _ in spellings}
    return every, {spelling: name for spelling, name, ordinary in spellings if not ordinary}


def _shaped_like_keys(text: str) -> Iterator[str]:
    return filter(_is_random, (*_VENDOR_KEY.findall(text), *_LABELLED_KEY.findall(text)))


def _is_random(value: str) -> bool:
    """As a generated key is, and a name or an example in a manual is not."""
    longest = max(re.split(r"[\W_]", value), key=len)
    changes = len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", value))
    is_mixed = changes >= 2 or len(re.findall(r"[a-z][A-Z]{2}", value)) >= 2
    return len(longest) >= 12 and is_mixed and not _EXAMPLE.search(value)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
