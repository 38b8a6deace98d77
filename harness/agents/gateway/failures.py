"""Whose fault a failed model call is, whether its status says that it failed or only its body does."""

import json
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

_BAD_REQUEST = {400, 413, 422}
_TOO_LARGE = 413
_BAD_REQUEST_CODES = {"invalid_request_error", "invalid_prompt", "invalid_argument", *map(str, _BAD_REQUEST)}
_PROVIDERS_CODE = re.compile(r"^\d+$|server|internal|limit|overload|timeout|unavailable|auth|permission")
# Providers send these with status 400, though no request of the agent's could have succeeded.
# They are phrases, since an error may also quote the request.
_ACCOUNT_TROUBLE = re.compile(
    r"credit balance|billing.(hard.limit|not.active|details|account|error)|(enable|check|plans? (and|&)) billing"
    r"|usage limits|insufficient.(quota|funds|credits?|balance)|exceeded [\w ]{0,30}(quota|budget)\b"
    r"|\b(quota|budget)[\w ]{0,30}(exceeded|exhausted|reached)|rate.limit.(exceeded|reached|error)"
    r"|api.key.(not valid|invalid|(has )?expired)|(invalid|incorrect|expired).api.key"
    r"|(organi[sz]ation|account|project|key) (has been|is|was) (disabled|deactivated|suspended|revoked)"
    r"|model_not_found|not a valid model|(invalid|unknown) model",
    re.IGNORECASE,
)
_OVERFLOW = re.compile(
    r"context.(length|window|size|limit)|(prompt|input).is.too.long|maximum prompt length|request_too_large"
    r"|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
# MALFORMED_FUNCTION_CALL and the content filters are not among them: those are about what the model wrote.
_FAILED_FINISH = re.compile(
    r"(\w+[_-])?error(_finish)?|abort(ed)?|failed|timeout|overloaded|insufficient_system_resource", re.IGNORECASE
)
_FINISH_FIELDS = ("finish_reason", "native_finish_reason", "stop_reason")
_FAILED_STATUSES = ("failed", "cancelled")


class Cause(Enum):
    """Why a model call failed."""

    OUTAGE = auto()
    """The provider's or the account's doing."""
    BAD_REQUEST = auto()
    OVERFLOW = auto()
    """The request was too large for the model, which shows that the model is there."""


class Failure(NamedTuple):
    cause: Cause
    text: str


def outage(text: str) -> Failure:
    return Failure(Cause.OUTAGE, text)


def refusal(status: int, text: str) -> Failure:
    """The failure that an answer with a status other than 200 stands for."""
    if status not in _BAD_REQUEST or _ACCOUNT_TROUBLE.search(text):
        return outage(text)
    if status == _TOO_LARGE or _OVERFLOW.search(text):
        return Failure(Cause.OVERFLOW, text)
    return Failure(Cause.BAD_REQUEST, text)


def reported_failure(body: dict[str, Any]) -> Failure | None:
    """What an answer with status 200, or one event of its stream, says went wrong."""
    parts = list(_parts(body))
    for part in parts:
        error = part.get("error")
        # Some servers send an error with empty fields along with every good answer.
        is_set = any(error.values()) if isinstance(error, dict) else bool(error)
        if is_set:
            return _from_error(error)
    if "error" in (body.get("type"), body.get("object")):
        return _from_error(body)
    if body.get("status") in _FAILED_STATUSES:
        return outage(f"the response has the status {body['status']}")
    for part in parts:
        for field in _FINISH_FIELDS:
            if _FAILED_FINISH.fullmatch(str(part.get(field))):
                return outage(f"the answer ended with the {field} {part[field]}")
    return None


def _parts(body: dict[str, Any]) -> Iterator[dict[str, Any]]:
    choices = body.get("choices")
    for part in [body, *(choices if isinstance(choices, list) else [])]:
        if isinstance(part, dict):
            yield part
            # litellm keeps what it does not know under `provider_specific_fields`.
            inner = (part.get(name) for name in ("delta", "message", "provider_specific_fields"))
            yield from (one for one in inner if isinstance(one, dict))


def _from_error(error: object) -> Failure:
    """The failure that an error in a body stands for. It is the request's fault only if it says so."""
    text = error if isinstance(error, str) else json.dumps(error, default=str)
    if _OVERFLOW.search(text) or (isinstance(error, dict) and _blames_the_request(error)):
        return refusal(400, text)
    return outage(text)


def _blames_the_request(error: dict[str, Any]) -> bool:
    code, kind = str(error.get("code")).lower(), str(error.get("type")).lower()
    if code in _BAD_REQUEST_CODES:
        return True
    return kind in _BAD_REQUEST_CODES and not _PROVIDERS_CODE.search(code)
