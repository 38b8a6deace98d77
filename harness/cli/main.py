"""The `harness` command."""

import sys
import traceback

import typer

from harness.cli import (
    aggregate,
    audit,
    bench,
    compare,
    doctor,
    evaluate,
    gate,
    images,
    importing,
    report,
    task,
    validate,
)
from harness.cli.process import outlive_the_reader, stop_cleanly_on_signals
from harness.errors import Exit, HarnessError
from harness.files import printable

app = typer.Typer(
    help="Grade coding agents the SWE-bench way.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (evaluate, validate, bench, report, compare, gate, aggregate, importing, audit, images, task, doctor):
    app.add_typer(module.app)


def main() -> None:
    outlive_the_reader()
    stop_cleanly_on_signals()
    try:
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
