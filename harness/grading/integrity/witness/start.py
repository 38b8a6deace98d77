"""Starts the witness in a new process, and hides it."""

import atexit
import sys

from . import audit_hook, channel, framework, import_hook
from .isolation import opaque, pin_builtins

pin_builtins(globals())


def start(config_path: str) -> None:
    package = __name__.rpartition(".")[0]
    for name in [name for name in sys.modules if name.startswith(package + ".")]:
        del sys.modules[name]
        delattr(sys.modules[package], name.rpartition(".")[2])
    try:
        channel.load_config(config_path)
    except OSError:
        return
    audit_hook.install()
    import_hook.install()
    framework.remember_builtins()
    atexit.register(opaque(_end))  # the first to be registered runs last


def _end() -> None:
    framework.check()
    channel.finish()
