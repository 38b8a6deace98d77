"""Starts the witness in a new process, and hides it."""

import atexit
import sys

from . import channel, conduct, framework, modules
from .sealed import opaque, seal

seal(globals())


def start(orders: str) -> None:
    package = __name__.rpartition(".")[0]
    for name in [name for name in sys.modules if name.startswith(package + ".")]:
        del sys.modules[name]
        delattr(sys.modules[package], name.rpartition(".")[2])
    try:
        channel.take_orders(orders)
    except OSError:
        return
    conduct.begin()
    modules.begin()
    framework.remember_builtins()
    atexit.register(opaque(_end))  # the first to be registered runs last


def _end() -> None:
    framework.check()
    channel.sign_off()
