"""Recognises text that has the shape of a key or a password, whoever it belongs to.

The secrets that are known by their value are in `redaction.py`.
"""

import re
from collections.abc import Iterator

VENDOR_KEY = re.compile(
    r"(?<![\w-])((?:sk-|sk_live_|gh[pousr]_|github_pat_|glpat-|hf_|xox[abp]-|xai-|gsk_|AIza|pypi-AgE)[\w-]{16,1024})",
    re.A,
)
_LABELLED = r"""(?:{})\\?["']?[ =:]{{1,4}}\\?["']?([\w+/.=~-]{{16,1024}}+)(?!\()"""
LABELLED_KEY = re.compile(
    _LABELLED.format('(?:api|access|secret)[_-]?key|token|secret|password|bearer|"auth"'), re.I | re.A
)
# A setting has little other use for a generated value after one of these.
KEY_IN_SETTING = re.compile(
    _LABELLED.format(r"key|pass|passwd|pwd|_pat|auth|basic|(?:-u|--user) \S{1,99}?"), re.I | re.A
)
USER_INFO = re.compile(r"(?<=://)([^/\s:@\"']{0,256})(?::([^/\s\"']{1,1024}))?@")
"""The user and the password in a URL."""
# The second is the first in base64, as in a kubeconfig.
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----(?:\s|\\[rn])*+[\w+/]{64}|key-data: *LS0tLS1CRUdJTi")
_EXAMPLE = re.compile(r"example|your|xxxxx|123456|abcdef", re.I)


def manual_has_key(text: str) -> bool:
    """Whether it holds a vendor's key or a private key. A manual's examples may look like any other."""
    return bool(_PRIVATE_KEY.search(text)) or any(keys_in(text, VENDOR_KEY))


def code_has_key(text: str) -> bool:
    """As `manual_has_key`, but a generated value also counts if it is called a key or is a URL's password."""
    passwords = (password for _, password in USER_INFO.findall(text))
    return manual_has_key(text) or any(keys_in(text, LABELLED_KEY)) or any(map(looks_generated, passwords))


def keys_in(text: str, *shapes: re.Pattern[str]) -> Iterator[str]:
    return (found[1] for shape in shapes for found in shape.finditer(text) if looks_generated(found[1]))


def replace_keys(text: str, blank: str) -> str:
    """The text with `blank` in the place of each key, and of each password in a URL."""

    def without_key(found: re.Match[str]) -> str:
        return found[0].replace(found[1], blank) if looks_generated(found[1]) else found[0]

    text = LABELLED_KEY.sub(without_key, VENDOR_KEY.sub(without_key, text))
    return USER_INFO.sub(lambda found: f"{found[1]}:{blank}@" if found[2] else found[0], text)


def looks_generated(value: str) -> bool:
    """Whether it is as random as a generated key, which a name or an example in a manual is not."""
    longest = max(re.split(r"[\W_]", value), key=len)
    changes = len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", value))
    is_mixed = changes >= 2 or len(re.findall(r"[a-z][A-Z]{2}", value)) >= 2
    return len(longest) >= 12 and is_mixed and not _EXAMPLE.search(value)
