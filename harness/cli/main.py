"""The `harness` command."""

import logging
import sys
import threading
import traceback
from typing import Annotated

import typer

from harness.cli import bench, evaluate, machine, results, task
from harness.cli.options import flags_as
from harness.cli.process import outlive_the_reader, stop_cleanly_on_signals
from harness.errors import Exit, HarnessError
from harness.files import printable
from harness.logs import as_line, message, sending_to

_verbose = threading.Event()


def _set_verbosity(
    *, verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Also print what run.log gets.")] = False
) -> None:
    if verbose:
        _verbose.set()


def add_verbose_flag(group: typer.Typer) -> None:
    for command in group.registered_commands:
        assert command.callback
        command.callback = flags_as(None, _set_verbosity)(command.callback)
    for inner in group.registered_groups:
        assert inner.typer_instance
        add_verbose_flag(inner.typer_instance)


app = typer.Typer(
    help="Grade coding agents the SWE-bench way.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (evaluate, bench, results, machine, task):
    add_verbose_flag(module.app)
    app.add_typer(module.app)


def show(record: logging.LogRecord) -> None:
    """Prints a log record, above the progress bar if there is one."""
    if record.levelno < logging.INFO and not _verbose.is_set():
        return
    from harness.cli.console import err

    if _verbose.is_set():
        err.print(as_line(record))
    else:
        err.print(f"warning: {message(record)}" if record.levelno >= logging.WARNING else message(record))


def main() -> None:
    outlive_the_reader()
    stop_cleanly_on_signals()
    try:
        with sending_to(show):
            app(prog_name="harness")
    except HarnessError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        wrong_path = FileNotFoundError | FileExistsError | IsADirectoryError | NotADirectoryError | PermissionError
        sys.exit(Exit.BAD_INPUT if isinstance(error, wrong_path) else Exit.INCOMPLETE)
    except Exception:  # noqa: BLE001 - Python's own status would be 1, which says that a gate failed
        traceback.print_exc()
        sys.exit(Exit.INCOMPLETE)
