"""Where commands print. Markup is off, so ids, names and logs stay text."""

from rich.console import Console

from harness.files import printable

out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def say(message: str) -> None:
    err.print(printable(message))
