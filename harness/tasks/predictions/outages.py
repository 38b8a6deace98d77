"""Whether another tool's account of how its agent ended names an outage, or the agent's own failure."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

MAX_CHARACTERS = 2000

# These come first, as some arrive inside a provider's error: "BadRequestError: prompt is too long".
_SURE_LIMIT = re.compile(
    r"max(imum)?.?(iter|step|turn|budget)|\blimitsexceeded|timeexceeded|context.?(window|length)|prompt is too long"
    r"|formaterror|malformedaction|content.?policy|stuck.?in.?(a.)?loop"
    r"|exit_(cost|context|format|forfeit|command|total_execution_time)|early_exit",
    re.IGNORECASE,
)
# These words also occur in outages: "429 API call limit reached".
_LIMIT = re.compile(
    _SURE_LIMIT.pattern + r"|(step|turn|iteration|cost|call|time).?limit|stuck"
    r"|^timeout after|^timed.?out$|(?-i:^(timeout|TIMEOUT)$)|(agent|eval|command)\W?time(d.?)?out",
    re.IGNORECASE,
)
# A bare `Timeout` is the name of litellm's exception.
_OUTAGE = re.compile(
    r"litellm\.|\bapi.?(\w{1,12})?(error|timeout)|rate.?limit|too many requests|overloaded|quota|billing"
    r"|credit.?(balance|limit)|credits"
    r"|authenticat|unauthori[sz]ed|api.key|unavailable|internal.?server|bad.?gateway|gateway.?time"
    r"|(http|status|code)\W{1,3}(40[1-3]|429|5\d\d)\b|error_llm|retryerror|max(imum)?.retries"
    r"|connect(ion)?.?(error|refused|reset|aborted|timeout)|disconnected|readtimeout|name resolution"
    r"|agentruntime|docker|no space left|keyboardinterrupt|exit_(api|environment)|infra|(?-i:^Timeout$)|'choices'",
    re.IGNORECASE,
)
_CRASH = re.compile(r"\b(Assertion|Attribute|Index|Key|Name|Recursion|Type|Value|ZeroDivision)Error\b")
_NOTHING = ("", "none", "null", "nan", "false", "0", "no error")
_FAILURE = re.compile(r"error|exception|expired", re.IGNORECASE)


def ending_of(row: Mapping[str, Any]) -> tuple[str, str]:
    """The row's error and its exit status, each empty where it has none."""
    columns = {key.lower(): value for key, value in row.items()}
    for name in ("test_result", "info"):
        if isinstance(columns.get(name), dict):
            columns |= {f"{name}.{key}": value for key, value in columns[name].items()}
    error = _first_text(map(columns.get, ("error", "error_message", "exception", "test_result.error")))
    return error, _first_text(map(columns.get, ("exit_status", "info.exit_status", "exit_reason", "status")))


def outage(error: str, exit_status: str, *, left_work: bool) -> str:
    """The outage's cause, or nothing if the trial is the agent's to answer for.

    A patch that an outage cut short is not the agent's answer. With no patch, an error is held against the agent only
    if it is known to be its own: a limit, or a crash in its code.
    """
    accounts = [_short(text) for text in (exit_status, error) if text.strip()]
    cause = ": ".join(accounts)[:300]
    if any(_OUTAGE.search(account) and not _SURE_LIMIT.search(account) for account in accounts):
        return cause
    if left_work or any(_LIMIT.search(account) or _CRASH.search(account) for account in accounts):
        return ""
    return cause if error.strip() or _FAILURE.search(exit_status) else ""


def _first_text(values: Iterable[Any]) -> str:
    """The first value that says something. Tables write a missing one as NaN, false or a word."""
    for value in values:
        if value and isinstance(value, str | dict | list | bool) and str(value).strip().lower() not in _NOTHING:
            return str(value).encode(errors="replace").decode()
    return ""


def _short(account: str) -> str:
    """The account on one line. Of a traceback only the cause stays, since its paths would match anything."""
    account = account.strip()
    if "Traceback (most recent call last)" in account:
        unindented = [line for line in account.rpartition("Traceback (")[2].splitlines()[1:] if line[:1].strip()]
        account = " ".join(unindented) or account
    return " ".join(account[:MAX_CHARACTERS].split())
